/* The cluster key, and the cryptography done with it. The file holds one random secret, from
 * which a key for each purpose is derived. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/base/error.h"
#include "smwarden/base/text.h"

#define PUBLIC_KEY_DEFAULT_PATH "/etc/smwarden/cluster.key.pub"

enum {
    KEY_SIZE = 32,
    DIGEST_SIZE = 32,
    SIGNATURE_SIZE = 64
};

struct cluster_key {
    uint8_t sealing[KEY_SIZE]; /* for messages between members */
    uint8_t signing[KEY_SIZE]; /* the Ed25519 seed */
    uint8_t public[KEY_SIZE];
    uint8_t tokens[KEY_SIZE];
    uint8_t browsers[KEY_SIZE]; /* the private key of their certificate */
};

struct digest {
    uint8_t bytes[DIGEST_SIZE];
};

/* Writes a new key to `path` (mode 0600) and its public half to `path`.pub. Never overwrites. */
bool key_generate(const char *path, struct error *error);
/* Refuses a file that everybody may read or write. */
bool key_load(const char *path, struct cluster_key *key, struct error *error);
bool key_load_public(const char *path, uint8_t public[KEY_SIZE], struct error *error);
/* Reads a secret such as a token, without the white space around it, under key_load's rule.
 * The caller frees it. */
char *secret_load(const char *path, struct error *error);
/* Compares in a time that does not depend on where they differ. */
bool secret_equal(const char *a, const char *b);

void key_sign(const struct cluster_key *key, const void *data, size_t size,
              uint8_t signature[SIGNATURE_SIZE]);
bool key_verify(const uint8_t public[KEY_SIZE], const void *data, size_t size,
                const uint8_t signature[SIGNATURE_SIZE]);

/* What only a holder of the key can add to `text`, to make a token of it. */
struct digest key_endorse(const struct cluster_key *key, const char *text);
/* Names a key in eight digits. It proves nothing. */
struct short_text key_id(const uint8_t public[KEY_SIZE]);

/* Appends `data`, encrypted and authenticated. It opens only with the same key and `purpose`. */
void key_seal(const struct cluster_key *key, const char *purpose, const void *data, size_t size,
              struct buf *out);
bool key_open(const struct cluster_key *key, const char *purpose, const void *data, size_t size,
              struct buf *out);

struct digest digest_of(const void *data, size_t size); /* SHA-256 */
uint64_t random_u64(void);
