#include "smwarden/net/tls.h"

#include "must.h"
#include "serving.h"

#include <arpa/inet.h>
#include <gnutls/abstract.h>
#include <gnutls/x509.h>
#include <nettle/bignum.h>
#include <nettle/ecc-curve.h>
#include <nettle/ecc.h>
#include <stdio.h>

struct tls_identity {
    gnutls_certificate_credentials_t credentials;
    int references;
};

struct tls_identity *tls_identity_new(void)
{
    struct tls_identity *identity = xcalloc(1, sizeof *identity);
    must(gnutls_certificate_allocate_credentials(&identity->credentials));
    return tls_identity_ref(identity);
}

struct tls_identity *tls_identity_ref(struct tls_identity *identity)
{
    identity->references++;
    return identity;
}

void tls_identity_unref(struct tls_identity *identity)
{
    if (!identity || --identity->references)
        return;
    gnutls_certificate_free_credentials(identity->credentials);
    free(identity);
}

void tls_identity_show(const struct tls_identity *identity, void *session)
{
    must(gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, identity->credentials));
}

static gnutls_datum_t datum(const void *data, size_t size)
{
    return (gnutls_datum_t){(unsigned char *)data, size};
}

bool tls_identity_add_pem(struct tls_identity *identity, const char *chain, const char *key,
                          struct error *error)
{
    gnutls_datum_t chain_text = datum(chain, strlen(chain)), key_text = datum(key, strlen(key));
    int result = gnutls_certificate_set_x509_key_mem(identity->credentials, &chain_text, &key_text,
                                                     GNUTLS_X509_FMT_PEM);
    return result >= 0 || FAIL(error, "%s", gnutls_strerror(result));
}

static void set_host(gnutls_x509_crt_t certificate, const char *host)
{
    struct in6_addr address;
    size_t size = inet_pton(AF_INET, host, &address) == 1    ? sizeof(struct in_addr)
                  : inet_pton(AF_INET6, host, &address) == 1 ? sizeof address
                                                             : 0;
    must(gnutls_x509_crt_set_subject_alt_name(
        certificate, size ? GNUTLS_SAN_IPADDRESS : GNUTLS_SAN_DNSNAME,
        size ? (const void *)&address : host, size ?: strlen(host), GNUTLS_FSAN_SET));
}

/* Nothing in it varies, and it never expires: trust rests on the key alone. */
static gnutls_x509_crt_t certify(gnutls_x509_privkey_t key, const char *name)
{
    gnutls_x509_crt_t certificate;
    gnutls_privkey_t signer;
    must(gnutls_x509_crt_init(&certificate));
    must(gnutls_x509_crt_set_version(certificate, 3));
    must(gnutls_x509_crt_set_serial(certificate, "\1", 1));
    must(gnutls_x509_crt_set_key(certificate, key));
    must(gnutls_x509_crt_set_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, name,
                                       strlen(name)));
    set_host(certificate, name);
    must(gnutls_x509_crt_set_activation_time(certificate, 0));
    must(gnutls_x509_crt_set_expiration_time(certificate, (time_t)-1));
    must(gnutls_privkey_init(&signer));
    must(gnutls_privkey_import_x509(signer, key, 0));
    must(gnutls_x509_crt_privkey_sign(certificate, certificate, signer, GNUTLS_DIG_UNKNOWN,
                                      GNUTLS_PRIVKEY_FLAG_REPRODUCIBLE));
    gnutls_privkey_deinit(signer);
    return certificate;
}

/* Takes over `key`. */
static void add_self_signed(struct tls_identity *identity, gnutls_x509_privkey_t key,
                            const char *name)
{
    gnutls_x509_crt_t certificate = certify(key, name);
    must(gnutls_certificate_set_x509_key(identity->credentials, &certificate, 1, key));
    gnutls_x509_crt_deinit(certificate);
    gnutls_x509_privkey_deinit(key);
}

/* The key also signs QoS documents. A client cannot have a handshake sign one, since what that
 * signs is never JSON. */
void tls_identity_add_cluster_key(struct tls_identity *identity, const struct cluster_key *key)
{
    gnutls_x509_privkey_t pair;
    gnutls_datum_t public = datum(key->public, KEY_SIZE), seed = datum(key->signing, KEY_SIZE);
    must(gnutls_x509_privkey_init(&pair));
    must(gnutls_x509_privkey_import_ecc_raw(pair, GNUTLS_ECC_CURVE_ED25519, &public, NULL, &seed));
    add_self_signed(identity, pair, tls_name_of(key->public).text);
}

/* GnuTLS imports a P-256 key only together with its public point. */
static void find_point(const uint8_t private[KEY_SIZE], uint8_t x[KEY_SIZE], uint8_t y[KEY_SIZE])
{
    struct ecc_scalar scalar;
    struct ecc_point point;
    mpz_t a, b;
    ecc_scalar_init(&scalar, nettle_get_secp_256r1());
    ecc_point_init(&point, nettle_get_secp_256r1());
    nettle_mpz_init_set_str_256_u(a, KEY_SIZE, private);
    mpz_init(b);
    must(ecc_scalar_set(&scalar, a) - 1);
    ecc_point_mul_g(&point, &scalar);
    ecc_point_get(&point, a, b);
    nettle_mpz_get_str_256(KEY_SIZE, x, a);
    nettle_mpz_get_str_256(KEY_SIZE, y, b);
    mpz_clears(a, b, NULL);
    ecc_point_clear(&point);
    ecc_scalar_clear(&scalar);
}

void tls_identity_add_browsers(struct tls_identity *identity, const struct cluster_key *key)
{
    uint8_t private[KEY_SIZE], x[KEY_SIZE], y[KEY_SIZE];
    memcpy(private, key->browsers, KEY_SIZE);
    private[0] &= 0x7f; /* below the curve's order */
    find_point(private, x, y);
    gnutls_x509_privkey_t pair;
    gnutls_datum_t parts[] = {datum(x, KEY_SIZE), datum(y, KEY_SIZE), datum(private, KEY_SIZE)};
    must(gnutls_x509_privkey_init(&pair));
    must(gnutls_x509_privkey_import_ecc_raw(pair, GNUTLS_ECC_CURVE_SECP256R1, &parts[0], &parts[1],
                                            &parts[2]));
    AUTO_FREE char *name = xasprintf("browsers.%s", tls_name_of(key->public).text);
    add_self_signed(identity, pair, name);
}

struct digest tls_browsers_fingerprint(const struct cluster_key *key)
{
    struct tls_identity *identity = tls_identity_new();
    gnutls_datum_t certificate;
    tls_identity_add_browsers(identity, key);
    must(gnutls_certificate_get_crt_raw(identity->credentials, 0, 0, &certificate));
    struct digest fingerprint = digest_of(certificate.data, certificate.size);
    tls_identity_unref(identity);
    return fingerprint;
}

char *tls_identity_add_new(struct tls_identity *identity, const char *host)
{
    gnutls_x509_privkey_t pair;
    gnutls_datum_t pem;
    must(gnutls_x509_privkey_init(&pair));
    must(gnutls_x509_privkey_generate(pair, GNUTLS_PK_ECDSA,
                                      GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
    gnutls_x509_crt_t certificate = certify(pair, host);
    must(gnutls_x509_crt_export2(certificate, GNUTLS_X509_FMT_PEM, &pem));
    gnutls_x509_crt_deinit(certificate);
    add_self_signed(identity, pair, host);
    char *text = xmemdup(pem.data, pem.size);
    gnutls_free(pem.data);
    return text;
}

struct short_text tls_name_of(const uint8_t public[KEY_SIZE])
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "key-%s.smwarden.invalid", key_id(public).text);
    return name;
}

char *tls_pin_of(const uint8_t public[KEY_SIZE])
{
    gnutls_pubkey_t key;
    gnutls_datum_t raw = datum(public, KEY_SIZE), der, text;
    must(gnutls_pubkey_init(&key));
    must(gnutls_pubkey_import_ecc_raw(key, GNUTLS_ECC_CURVE_ED25519, &raw, NULL));
    must(gnutls_pubkey_export2(key, GNUTLS_X509_FMT_DER, &der));
    struct digest digest = digest_of(der.data, der.size);
    must(gnutls_base64_encode2(&(gnutls_datum_t){digest.bytes, DIGEST_SIZE}, &text));
    char *pin = xasprintf("sha256//%.*s", (int)text.size, text.data);
    gnutls_free(text.data);
    gnutls_free(der.data);
    gnutls_pubkey_deinit(key);
    return pin;
}
