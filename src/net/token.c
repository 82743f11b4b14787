#include "smwarden/net/token.h"

#include <stdio.h>

enum {
    PROOF_SIZE = 16
};

static const char *const role_names[TOKEN_ROLES] = {"read", "jobs", "admin"};

enum token_role token_role_called(const char *name)
{
    enum token_role role = 0;
    while (role < TOKEN_ROLES && !text_equal(role_names[role], name))
        role++;
    return role;
}

static char *render(const struct cluster_key *key, const struct token *token)
{
    struct buf text = {0};
    buf_printf(&text, "smw1~%s~%s~%s~", role_names[token->role], token->source, token->id);
    hex_encode(&text, key_endorse(key, text.data).bytes, PROOF_SIZE);
    return buf_take(&text);
}

char *token_make(const struct cluster_key *key, struct token *token)
{
    snprintf(token->id, sizeof token->id, "%08" PRIx32, (uint32_t)random_u64());
    return render(key, token);
}

bool token_read(const struct cluster_key *key, const char *text, struct token *token)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *rest = copy;
    strsep(&rest, "~");
    token->role = token_role_called(strsep(&rest, "~") ?: "");
    const char *source = strsep(&rest, "~"), *id = strsep(&rest, "~");
    if (!rest || token->role == TOKEN_ROLES)
        return false;
    TEXT_COPY(token->source, source);
    TEXT_COPY(token->id, id);
    AUTO_FREE char *genuine = render(key, token);
    return secret_equal(text, genuine);
}
