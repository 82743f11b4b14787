#include "smwarden/kube/options.h"

#include "parts.h"
#include "smwarden/base/file.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/kube/kinds.h"
#include "smwarden/kube/object.h"
#include "smwarden/net/http_client.h"
#include "smwarden/net/key.h"

#include <getopt.h>

enum {
    LONGEST_NAME = 40,
    MOST_TIERS = 16
};

#define AT(member) offsetof(struct kube_options, member)

enum flag_type {
    SWITCH,
    TEXT,
    WORDS,
    DURATION,
    PERCENT,
    OBJECT
};

static const struct flag {
    const char *name, *argument;
    enum flag_type type;
    size_t offset;
    const char *help;
} flags[] = {
    {"member", "URL", WORDS, AT(members), "A member's HTTP API; repeat it for each"},
    {"token-file", "FILE", TEXT, AT(token_file),
     "From `smwarden token jobs NAME`, with our --name"},
    {"public-key", "FILE", TEXT, AT(public_key_file), "cluster.key.pub, to verify the members by"},
    {"ca-file", "FILE", TEXT, AT(ca_file), "Or certificates to verify them by"},
    {"name", "NAME", TEXT, AT(name), "Marks our objects and jobs (kubernetes)"},
    {"interval", "TIME", DURATION, AT(interval_ms), "How often to ask the members (30s)"},
    {"listen", "ADDRESS", TEXT, AT(listen), "For /healthz, /readyz and /metrics (:9472)"},
    {"api-server", "URL", TEXT, AT(api_server), "Kubernetes' API (as a Pod is told)"},
    {"account-dir", "DIR", TEXT, AT(account_dir), "Has its token and ca.crt (a Pod's)"},
    {"labels", NULL, SWITCH, AT(labels), "Label Nodes with their place in the fabric"},
    {"fabric-label", "KEY", WORDS, AT(fabric_labels), "The key of each tier, nearest first"},
    {"domain-label", "KEY", TEXT, AT(domain_label), "The key of the NVLink domain"},
    {"node-selector", "SELECTOR", TEXT, AT(node_selector), "Leave other Nodes alone"},
    {"adapters", "LIST", TEXT, AT(adapters), "Place hosts by these only, such as mlx5_[0-3]"},
    {"domains", NULL, SWITCH, AT(domains), "Report nvidia.com/gpu.clique as the NVLink domain"},
    {"nfd", "NAMESPACE", TEXT, AT(nfd_namespace), "Keep Node Feature Discovery's objects"},
    {"slinky", "JSON", OBJECT, AT(slinky), "Keep Slinky's ConfigMap, by Topograph's parameters"},
    {"taint", "EFFECT", TEXT, AT(taint_effect), "Taint a Node whose link is bad"},
    {"taint-percent", "N", PERCENT, AT(taint_percent), "But no more of the Nodes than this (10)"},
    {"jobs", NULL, SWITCH, AT(jobs), "Report the jobs of GPU Pods"},
    {"gpu-resource", "NAME", WORDS, AT(gpu_resources),
     "A resource or DRA class that is a GPU (NVIDIA's, AMD's)"},
    {"kinds", "JSON", OBJECT, AT(kinds), "Where further kinds keep their replicas and templates"},
    {"undersized-after", "TIME", DURATION, AT(undersized_ms),
     "Report a job that has under half its GPUs for so long (10m)"},
    {"webhook", "ADDRESS", TEXT, AT(webhook_listen), "Serve the admission webhook"},
    {"tls-dir", "DIR", TEXT, AT(tls_dir), "Has the webhook's tls.crt and tls.key"},
    {"webhook-config", "NAME", TEXT, AT(webhook_config),
     "Or make a certificate, and list it there"},
    {"webhook-host", "HOST", TEXT, AT(webhook_host), "The name or address in that certificate"},
    {"preload-image", "IMAGE", TEXT, AT(preload_image), "Brings the preload library into Pods"},
    {"preload-all", NULL, SWITCH, AT(preload_all), "Also into those that do not ask for it"},
};

static void print_help(void)
{
    puts("usage: smwarden-kube --member URL... OPTION...\n\n"
         "Keeps Kubernetes and smwarden's members informed of each other. Defaults are in "
         "brackets.\n");
    for (const struct flag *flag = flags; flag < flags + ARRAY_LEN(flags); flag++)
        printf("  --%s %-*s %s\n", flag->name, 22 - (int)strlen(flag->name), flag->argument ?: "",
               flag->help);
}

static bool take(const struct flag *flag, void *place, struct error *error)
{
    switch (flag->type) {
    case SWITCH:
        return *(bool *)place = true;
    case TEXT:
        *(const char **)place = optarg;
        return *optarg || FAIL(error, "it is empty");
    case WORDS:
        *LIST_ADD((word_list *)place) = optarg;
        return true;
    case DURATION:
        return (text_to_duration(optarg, place) && *(int64_t *)place >= 100 &&
                *(int64_t *)place <= 3600 * 1000) ||
               FAIL(error, "expected a time from 100ms to 1h, such as 30s");
    case PERCENT:
        return (text_to_u64(optarg, place) && *(uint64_t *)place <= 100) ||
               FAIL(error, "expected a number from 0 to 100");
    case OBJECT:
        return (*(json_t **)place = json_read(optarg, strlen(optarg), error));
    }
    return false;
}

/* Also drops its final slashes. */
static bool check_url(const char *flag, const char **url, bool may_be_plain, struct error *error)
{
    const char *rest = text_after(*url, "https://");
    if (!rest && may_be_plain)
        rest = text_after(*url, "http://");
    if (!rest || !*rest || *rest == '/' || strpbrk(rest, " ,?#"))
        return FAIL(error, "--%s takes one URL such as https://host:port, not \"%s\"", flag, *url);
    while (text_ends_with(*url, "/"))
        *url = xmemdup(*url, strlen(*url) - 1);
    return true;
}

static bool check_peers(struct kube_options *options, struct error *error)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!options->members.count)
        return FAIL(error, "give each member's URL with --member, such as https://sm1:9470");
    LIST_EACH(url, &options->members)
        if (!check_url("member", url, true, error))
            return false;
    if (!options->token_file && (options->jobs || options->domains))
        return FAIL(error, "--jobs and --domains need --token-file");
    if (options->public_key_file &&
        !key_load_public(options->public_key_file, (uint8_t[KEY_SIZE]){0}, error))
        return false;
    if (options->token_file || options->public_key_file || options->ca_file)
        LIST_EACH(url, &options->members)
            *url = http_url_secured(*url);
    if (options->ca_file && !file_exists(options->ca_file))
        return FAIL(error, "--ca-file: there is no %s", options->ca_file);
    if (!options->api_server && !(host && port))
        return FAIL(error, "outside a Pod, give --api-server and --account-dir");
    if (!options->api_server)
        options->api_server =
            xasprintf(strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port);
    return check_url("api-server", &options->api_server, false, error);
}

static bool check_keys(const struct kube_options *options, struct error *error)
{
    json_auto_t *seen = json_object();
    const word_list *tiers = &options->fabric_labels;
    if (tiers->count > MOST_TIERS)
        return FAIL(error, "more than %d of --fabric-label", MOST_TIERS);
    for (size_t i = 0; i <= tiers->count; i++) {
        const char *key = i < tiers->count ? tiers->items[i] : options->domain_label;
        if (!is_label_key(key))
            return FAIL(error, "\"%s\" is not the key of a label", key);
        if (json_object_get(seen, key))
            return FAIL(error, "the label %s is given twice", key);
        json_object_set(seen, key, json_true());
    }
    LIST_EACH(name, &options->gpu_resources)
        if (!is_label_key(*name))
            return FAIL(error, "--gpu-resource: \"%s\" is not the name of a resource", *name);
    return true;
}

static bool check_parts(const struct kube_options *options, struct error *error)
{
    const char *effect = options->taint_effect;
    if (!is_dns_label(options->name) || strlen(options->name) > LONGEST_NAME)
        return FAIL(error, "--name takes up to %d lower-case letters, digits and '-'",
                    LONGEST_NAME);
    if (options->nfd_namespace && !is_dns_label(options->nfd_namespace))
        return FAIL(error, "--nfd: \"%s\" is not a namespace", options->nfd_namespace);
    if (effect && !text_equal(effect, "NoSchedule") && !text_equal(effect, "PreferNoSchedule"))
        return FAIL(error, "--taint takes NoSchedule or PreferNoSchedule");
    if (options->slinky && !slinky_check(options->slinky, error))
        return FAIL(error, "--slinky: %s", error->text);
    if (options->webhook_listen && !options->tls_dir &&
        !(options->webhook_host &&
          text_is_name(options->webhook_config ?: "", HOSTLIST_LONGEST_NAME)))
        return FAIL(error, "--webhook needs --tls-dir, or --webhook-config and --webhook-host");
    if (options->preload_all && !options->preload_image)
        return FAIL(error, "--preload-all needs --preload-image");
    return options->labels || options->domains || options->nfd_namespace || options->slinky ||
           effect || options->jobs || options->webhook_listen ||
           FAIL(error, "give at least one of --labels, --domains, --nfd, --slinky, --taint, --jobs "
                       "and --webhook");
}

static bool complete_jobs(struct kube_options *options, struct error *error)
{
    static const char *const usual[] = {"nvidia.com/gpu", "amd.com/gpu", "gpu.nvidia.com",
                                        "gpu.amd.com"};
    bool has_own = options->gpu_resources.count;
    for (size_t i = 0; !has_own && i < ARRAY_LEN(usual); i++)
        *LIST_ADD(&options->gpu_resources) = usual[i];
    json_auto_t *of_site = options->kinds;
    options->kinds = kinds_table(of_site, error);
    return options->kinds || FAIL(error, "--kinds: %s", error->text);
}

bool kube_options_parse(int argc, char **argv, struct kube_options *options, struct error *error)
{
    struct option known[ARRAY_LEN(flags) + 3] = {{"help", no_argument, NULL, 'h'},
                                                 {"version", no_argument, NULL, 'V'}};
    for (size_t i = 0; i < ARRAY_LEN(flags); i++)
        known[i + 2] = (struct option){flags[i].name, flags[i].argument != NULL, NULL, (int)i};
    *options = (struct kube_options){.name = "kubernetes",
                                     .listen = ":9472",
                                     .interval_ms = 30000,
                                     .undersized_ms = 600000,
                                     .account_dir = "/var/run/secrets/kubernetes.io/serviceaccount",
                                     .domain_label = "accelerator.topograph.run/domain",
                                     .taint_percent = 10};
    for (int found; (found = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (found == 'h')
            print_help();
        if (found == 'V')
            puts("smwarden-kube " SMWARDEN_VERSION);
        if (found == 'h' || found == 'V')
            exit(EXIT_SUCCESS);
        if (found == '?')
            return FAIL(error, "try --help");
        if (!take(&flags[found], (char *)options + flags[found].offset, error))
            return FAIL(error, "--%s: %s", flags[found].name, error->text);
    }
    if (!complete_jobs(options, error))
        return false;
    return (optind == argc || FAIL(error, "unexpected \"%s\"; try --help", argv[optind])) &&
           check_peers(options, error) && check_keys(options, error) && check_parts(options, error);
}
