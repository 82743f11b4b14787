/* The webhook's certificate: the site's, or else one that this process makes and lists in the
 * webhook's configuration. A chart cannot make one, since `helm template` would make another each
 * time, and Pods would pass unseen until the kubelet had brought it. */
#include "parts.h"
#include "pass.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/kube/object.h"
#include "smwarden/net/tls.h"

#define CONFIGURATIONS "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
#define PEM_BEGIN "-----BEGIN"

enum {
    LOOK_MS = 5000,
    LARGEST_PEM = 1 << 20,
    /* Of other replicas, living or not. A living one that is dropped lists itself again. */
    MOST_LISTED = 32
};

struct certificate {
    struct kube *kube;
    struct timer *timer;
    struct digest digest; /* of the site's */
    char *pem;            /* our own */
    struct mirror *configuration;
    struct pass pass;
};

static bool read_pem(const struct kube *kube, const char *name, struct buf *out,
                     struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/%s", kube->options.tls_dir, name);
    return file_read_text(path, LARGEST_PEM, out, error);
}

static bool read_files(struct certificate *certificate, struct error *error)
{
    struct kube *kube = certificate->kube;
    AUTO_BUF struct buf chain = {0}, key = {0};
    timer_start(certificate->timer, MIN(kube->options.interval_ms, LOOK_MS));
    if (!read_pem(kube, "tls.crt", &chain, error) || !read_pem(kube, "tls.key", &key, error))
        return false;
    struct digest digest = digest_of(chain.data, chain.size);
    if (memcmp(&digest, &certificate->digest, sizeof digest) == 0)
        return true;
    struct tls_identity *identity = tls_identity_new();
    if (!tls_identity_add_pem(identity, buf_text(&chain), buf_text(&key), error)) {
        tls_identity_unref(identity);
        return FAIL(error, "tls.crt and tls.key are not a certificate and its key: %s",
                    error->text);
    }
    if (kube->identity)
        log_info("webhook: took up a new certificate");
    tls_identity_unref(kube->identity);
    kube->identity = identity;
    certificate->digest = digest;
    return true;
}

static void follow_files(void *context)
{
    struct certificate *certificate = context;
    struct error error;
    if (read_files(certificate, &error))
        kube_working(certificate->kube, "certificate");
    else
        kube_failing(certificate->kube, "certificate", "keeping the old one: %s", error.text);
}

static json_t *reduce(const json_t *configuration, void *unused)
{
    const json_t *webhook = json_array_get(json_object_get(configuration, "webhooks"), 0);
    return json_pack("{ss}", "bundle", object_text(webhook, "clientConfig.caBundle"));
}

/* The newest come first. */
static void list_ours(void *context)
{
    struct certificate *certificate = context;
    struct kube *kube = certificate->kube;
    const json_t *known =
        json_object_get(mirror_items(certificate->configuration), kube->options.webhook_config);
    AUTO_FREE char *bundle = object_to_bytes(json_get_text(known, "bundle"));
    if (!known)
        return;
    if (strstr(bundle, certificate->pem)) {
        kube->is_untrusted = false;
        return;
    }
    char *end = strstr(bundle, PEM_BEGIN);
    for (int count = 1; end && count < MOST_LISTED; count++)
        end = strstr(end + 1, PEM_BEGIN);
    if (end)
        *end = '\0';
    AUTO_FREE char *text = xasprintf("%s%s", certificate->pem, bundle);
    AUTO_FREE char *path = xasprintf(CONFIGURATIONS "/%s", kube->options.webhook_config);
    json_auto_t *patch =
        json_pack("[{ss ss so} {ss ss so}]", "op", "replace", "path", "/metadata/resourceVersion",
                  "value", json_textf("%" PRId64, json_get_int(known, "version")), "op", "add",
                  "path", "/webhooks/0/clientConfig/caBundle", "value", object_from_bytes(text));
    pass_write(&certificate->pass, &(struct api_request){"PATCH", path, JSON_PATCH, patch},
               certificate->configuration);
    pass_request(&certificate->pass);
}

static void on_configuration(void *context)
{
    struct certificate *certificate = context;
    pass_request(&certificate->pass);
}

bool certificate_start(struct kube *kube, struct error *error)
{
    struct certificate *certificate = xcalloc(1, sizeof *certificate);
    certificate->kube = kube;
    certificate->timer = timer_new(kube->loop, follow_files, certificate);
    if (kube->options.tls_dir)
        return read_files(certificate, error);
    AUTO_FREE char *named = xasprintf("metadata.name=%s", kube->options.webhook_config);
    kube->is_untrusted = true;
    kube->identity = tls_identity_new();
    certificate->pem = tls_identity_add_new(kube->identity, kube->options.webhook_host);
    certificate->pass = (struct pass){kube, "certificate", list_ours, certificate};
    pass_start(&certificate->pass);
    certificate->configuration =
        mirror_start(kube, &(struct mirror_options){"webhook-watch", CONFIGURATIONS, NULL, named,
                                                    reduce, on_configuration, certificate});
    return true;
}
