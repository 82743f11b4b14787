/* The certificates that a TLS server can show. A client gets the one whose name it asks for, or
 * else the first that it can use. */
#pragma once

#include "smwarden/net/key.h"

/* Its references belong to one thread at a time. */
struct tls_identity;

struct tls_identity *tls_identity_new(void);
struct tls_identity *tls_identity_ref(struct tls_identity *identity);
/* Takes NULL too. */
void tls_identity_unref(struct tls_identity *identity);

/* A certificate chain and its key, as PEM text. */
bool tls_identity_add_pem(struct tls_identity *identity, const char *chain, const char *key,
                          struct error *error);
/* A certificate for the public half of the cluster key itself, under tls_name_of. */
void tls_identity_add_cluster_key(struct tls_identity *identity, const struct cluster_key *key);
/* Browsers take no Ed25519. Theirs is the same on every member, and at every start. */
void tls_identity_add_browsers(struct tls_identity *identity, const struct cluster_key *key);
/* The SHA-256 digest of that certificate. */
struct digest tls_browsers_fingerprint(const struct cluster_key *key);
/* Makes a key, and its certificate for a name or an address. Returns that as PEM, which the caller
 * frees. */
char *tls_identity_add_new(struct tls_identity *identity, const char *host);

/* The server name that asks for this key's certificate. */
struct short_text tls_name_of(const uint8_t public[KEY_SIZE]);
/* "sha256//...", as curl's --pinnedpubkey takes it. The caller frees it. */
char *tls_pin_of(const uint8_t public[KEY_SIZE]);
