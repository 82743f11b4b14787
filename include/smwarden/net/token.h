/* Bearer tokens made from the cluster key: smw1~ROLE~SOURCE~ID~PROOF. Every member can check one,
 * and none has to store it. */
#pragma once

#include "smwarden/net/key.h"

enum {
    TOKEN_SOURCE_LONGEST = 64,
    TOKEN_ID_DIGITS = 8
};

enum token_role {
    TOKEN_READ,
    TOKEN_JOBS,
    TOKEN_ADMIN,
    TOKEN_ROLES
};

struct token {
    enum token_role role;
    char source[TOKEN_SOURCE_LONGEST + 1]; /* whose jobs it speaks for; passes text_is_name */
    char id[TOKEN_ID_DIGITS + 1];
};

/* TOKEN_ROLES if there is none of that name. */
enum token_role token_role_called(const char *name);
/* Gives it a random ID. The caller frees the text. */
char *token_make(const struct cluster_key *key, struct token *token);
/* False unless `key` made it. */
bool token_read(const struct cluster_key *key, const char *text, struct token *token);
