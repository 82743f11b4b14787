#include "smwarden/net/key.h"

#include "must.h"
#include "smwarden/base/file.h"
#include "smwarden/base/text.h"

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <nettle/eddsa.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#define SECRET_LABEL "smwarden-key-1"
#define PUBLIC_LABEL "smwarden-public-key-1"

enum {
    SECRET_FILE_LIMIT = 4096,
    SALT_SIZE = 16,
    TAG_SIZE = 16
};

static void derive(const uint8_t secret[KEY_SIZE], const void *label, size_t size,
                   uint8_t out[KEY_SIZE])
{
    must(gnutls_hmac_fast(GNUTLS_MAC_SHA256, secret, KEY_SIZE, label, size, out));
}

static void expand(const uint8_t secret[KEY_SIZE], struct cluster_key *key)
{
    derive(secret, "sealing", strlen("sealing"), key->sealing);
    derive(secret, "signing", strlen("signing"), key->signing);
    derive(secret, "tokens", strlen("tokens"), key->tokens);
    derive(secret, "browsers", strlen("browsers"), key->browsers);
    ed25519_sha512_public_key(key->public, key->signing);
}

static bool write_key(const char *path, const char *label, const uint8_t bytes[KEY_SIZE],
                      mode_t mode, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, "%s ", label);
    hex_encode(&text, bytes, KEY_SIZE);
    buf_puts(&text, "\n");
    return file_write(path, text.data, text.size, mode, error);
}

bool key_generate(const char *path, struct error *error)
{
    AUTO_FREE char *public_path = xasprintf("%s.pub", path);
    if (file_exists(path))
        return FAIL(error, "%s exists; remove it first if you mean to replace the key", path);
    uint8_t secret[KEY_SIZE];
    must(gnutls_rnd(GNUTLS_RND_KEY, secret, sizeof secret));
    struct cluster_key key;
    expand(secret, &key);
    return write_key(public_path, PUBLIC_LABEL, key.public, 0644, error) &&
           write_key(path, SECRET_LABEL, secret, 0600, error);
}

static char *read_first_line(const char *path, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    if (!file_read_text(path, SECRET_FILE_LIMIT, &text, error))
        return NULL;
    char *rest = text.data;
    for (char *line; (line = text_next_line(&rest));)
        if (*text_trim(line))
            return xstrdup(text_trim(line));
    return FAIL_NULL(error, "%s is empty", path);
}

char *secret_load(const char *path, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && (status.st_mode & (S_IROTH | S_IWOTH)))
        return FAIL_NULL(error, "%s is world-%s; run: chmod 600 %s", path,
                         status.st_mode & S_IROTH ? "readable" : "writable", path);
    return read_first_line(path, error);
}

static bool parse_key(const char *line, const char *label, uint8_t bytes[KEY_SIZE])
{
    if (strncasecmp(line, label, strlen(label)) != 0)
        return false;
    line += strlen(label);
    return hex_decode(line + strspn(line, " \t\u00a0"), bytes, KEY_SIZE);
}

bool key_load(const char *path, struct cluster_key *key, struct error *error)
{
    AUTO_FREE char *line = secret_load(path, error);
    uint8_t secret[KEY_SIZE];
    if (!line)
        return false;
    if (!parse_key(line, SECRET_LABEL, secret))
        return FAIL(error, "%s is not a cluster key%s; make one with: smwarden keygen FILE", path,
                    text_after(line, PUBLIC_LABEL) ? " but its public half" : "");
    expand(secret, key);
    return true;
}

bool key_load_public(const char *path, uint8_t public[KEY_SIZE], struct error *error)
{
    AUTO_FREE char *line = read_first_line(path, error);
    if (!line)
        return false;
    return parse_key(line, PUBLIC_LABEL, public) ||
           FAIL(error, "%s is not a public key%s; use the .pub file from smwarden keygen", path,
                text_after(line, SECRET_LABEL) ? " but the secret one" : "");
}

bool secret_equal(const char *a, const char *b)
{
    struct digest first = digest_of(a, strlen(a)), second = digest_of(b, strlen(b));
    return gnutls_memcmp(&first, &second, sizeof first) == 0;
}

void key_sign(const struct cluster_key *key, const void *data, size_t size,
              uint8_t signature[SIGNATURE_SIZE])
{
    ed25519_sha512_sign(key->public, key->signing, size, data, signature);
}

bool key_verify(const uint8_t public[KEY_SIZE], const void *data, size_t size,
                const uint8_t signature[SIGNATURE_SIZE])
{
    return ed25519_sha512_verify(public, size, data, signature);
}

struct digest key_endorse(const struct cluster_key *key, const char *text)
{
    struct digest digest;
    derive(key->tokens, text, strlen(text), digest.bytes);
    return digest;
}

struct short_text key_id(const uint8_t public[KEY_SIZE])
{
    struct short_text id;
    snprintf(id.text, sizeof id.text, "%02x%02x%02x%02x", public[0], public[1], public[2],
             public[3]);
    return id;
}

/* Each message has a key of its own, derived from a random salt. So the nonce can be constant,
 * and years of heartbeats come nowhere near AES-GCM's limit per key. */
static const uint8_t nonce[12];

static gnutls_aead_cipher_hd_t message_cipher(const struct cluster_key *key, const uint8_t *salt)
{
    uint8_t bytes[KEY_SIZE];
    derive(key->sealing, salt, SALT_SIZE, bytes);
    gnutls_aead_cipher_hd_t cipher;
    must(gnutls_aead_cipher_init(&cipher, GNUTLS_CIPHER_AES_256_GCM,
                                 &(gnutls_datum_t){bytes, sizeof bytes}));
    return cipher;
}

void key_seal(const struct cluster_key *key, const char *purpose, const void *data, size_t size,
              struct buf *out)
{
    size_t sealed_size = size + TAG_SIZE;
    uint8_t *salt = buf_extend(out, SALT_SIZE + sealed_size);
    must(gnutls_rnd(GNUTLS_RND_NONCE, salt, SALT_SIZE));
    gnutls_aead_cipher_hd_t cipher = message_cipher(key, salt);
    must(gnutls_aead_cipher_encrypt(cipher, nonce, sizeof nonce, purpose, strlen(purpose), TAG_SIZE,
                                    data, size, salt + SALT_SIZE, &sealed_size));
    gnutls_aead_cipher_deinit(cipher);
}

bool key_open(const struct cluster_key *key, const char *purpose, const void *data, size_t size,
              struct buf *out)
{
    if (size < SALT_SIZE + TAG_SIZE)
        return false;
    size_t before = out->size, plain_size = size - SALT_SIZE - TAG_SIZE;
    void *plain = buf_extend(out, plain_size);
    gnutls_aead_cipher_hd_t cipher = message_cipher(key, data);
    int result = gnutls_aead_cipher_decrypt(cipher, nonce, sizeof nonce, purpose, strlen(purpose),
                                            TAG_SIZE, (const uint8_t *)data + SALT_SIZE,
                                            size - SALT_SIZE, plain, &plain_size);
    gnutls_aead_cipher_deinit(cipher);
    if (result < 0)
        buf_truncate(out, before);
    return result >= 0;
}

struct digest digest_of(const void *data, size_t size)
{
    struct digest digest;
    must(gnutls_hash_fast(GNUTLS_DIG_SHA256, data ? data : "", size, digest.bytes));
    return digest;
}

uint64_t random_u64(void)
{
    uint64_t value;
    must(gnutls_rnd(GNUTLS_RND_NONCE, &value, sizeof value));
    return value;
}
