/* A member's keys, from their files. */
#include "smwarden/base/file.h"
#include "smwarden/cluster/peers.h"

enum {
    PEM_LIMIT = 1 << 20
};

bool keyring_load(struct keyring *keyring, const struct config *config, struct error *error)
{
    keyring->count = config->second_key_file ? 2 : 1;
    return key_load(config->key_file, &keyring->keys[0], error) &&
           (!config->second_key_file ||
            key_load(config->second_key_file, &keyring->keys[1], error));
}

static bool add_sites(struct tls_identity *identity, const struct config *config,
                      struct error *error)
{
    AUTO_BUF struct buf chain = {0}, key = {0};
    AUTO_FREE char *permitted = secret_load(config->api.tls_key, error);
    if (!permitted || !file_read_text(config->api.tls_certificate, PEM_LIMIT, &chain, error) ||
        !file_read_text(config->api.tls_key, PEM_LIMIT, &key, error))
        return false;
    return tls_identity_add_pem(identity, buf_text(&chain), buf_text(&key), error) ||
           FAIL(error, "%s and %s are not a certificate and its key, in PEM: %s",
                config->api.tls_certificate, config->api.tls_key, error->text);
}

struct tls_identity *keyring_identity(const struct keyring *keyring, const struct config *config,
                                      struct error *error)
{
    struct tls_identity *identity = tls_identity_new();
    if (config->api.tls_certificate && !add_sites(identity, config, error)) {
        tls_identity_unref(identity);
        return NULL;
    }
    for (int i = 0; i < keyring->count; i++)
        tls_identity_add_cluster_key(identity, &keyring->keys[i]);
    tls_identity_add_browsers(identity, &keyring->keys[0]);
    return identity;
}
