/* The routes for NVLink domains. */
#include "smwarden/topology/domains.h"

#include "smwarden/api/api.h"
#include "smwarden/net/lookup.h"
#include "smwarden/topology/service.h"

#define HOST_PATH DOMAINS_PATH "/"

enum {
    LOOKUP_MS = 3000
};

static void reply_recorded(const char *failure, bool replicated, void *request)
{
    if (failure)
        http_reply_error(request, 503, "%s", failure);
    else
        http_reply_json(request, 200, json_pack("{sb}", "replicated", replicated));
}

static bool check(struct http_request *request, json_t *hosts)
{
    struct error error;
    if (topo_domains_check(hosts, &error))
        return true;
    http_reply_error(request, 400, "%s", error.text);
    return false;
}

static void put_many(const struct backend *backend, struct http_request *request)
{
    json_auto_t *body = api_body(request);
    json_t *hosts = json_object_get(body, "hosts");
    if (body && !hosts)
        http_reply_error(request, 400, "give \"hosts\", with a domain or null for each");
    else if (body && check(request, hosts))
        domains_report(topology_domains(backend->topology), hosts, reply_recorded, request);
}

/* A report without a token, while the host's addresses are looked up. */
struct claim {
    const struct backend *backend;
    struct http_request *request;
    json_t *hosts;
    char *name;
    struct short_text sender;
};

static void judge_claim(const char *addresses, void *context)
{
    AUTO_FREE struct claim *claim = context;
    AUTO_FREE char *name = claim->name;
    json_auto_t *hosts = claim->hosts;
    AUTO_FREE char *all = xasprintf(",%s,", addresses ?: "");
    AUTO_FREE char *one = xasprintf(",%s,", claim->sender.text);
    if (claim->backend->node->stopping)
        return;
    if (addresses && strstr(all, one))
        domains_report(topology_domains(claim->backend->topology), hosts, reply_recorded,
                       claim->request);
    else
        http_reply_error(claim->request, 403,
                         "a host may speak only for itself: this came from %s, and %s has %.200s",
                         claim->sender.text, name, addresses ?: "no address that can be found");
}

/* The name under which the leader reaches the host's agent. The caller frees it. */
static char *network_name(const struct config *config, const char *host)
{
    const char *start = strstr(config->qos.agent_url, "://") + strlen("://");
    AUTO_FREE char *pattern = xmemdup(start, strcspn(start, ":/"));
    return strstr(pattern, "{host}") ? text_replace(pattern, "{host}", host) : xstrdup(host);
}

static void put_own(const struct backend *backend, struct http_request *request, const char *name,
                    json_t *domain)
{
    const struct config *config = backend->node->config;
    if (!config->topology.domains_from_hosts) {
        http_reply_error(request, 403, "topology.domains_from_hosts is off, so this needs a token");
        return;
    }
    const char *host = topology_host_called(backend->topology, name);
    if (!host) {
        http_reply_error(request, 404, "the fabric's last discovery has no host %s", name);
        return;
    }
    struct claim claim = {backend, request, json_pack("{sO}", host, domain),
                          network_name(config, host), http_sender(request)};
    lookup_start(backend->node->loop, claim.name, LOOKUP_MS, judge_claim,
                 xmemdup(&claim, sizeof claim));
}

static void put_one(const struct backend *backend, struct http_request *request)
{
    const char *host = text_after(http_path(request), HOST_PATH);
    json_auto_t *body = api_body(request);
    json_t *domain = json_object_get(body, "domain");
    json_auto_t *hosts = json_pack("{sO}", host, domain);
    if (body && !hosts)
        http_reply_error(request, 400, "give a host's name in the path, and its \"domain\"");
    if (!hosts || !check(request, hosts))
        return;
    if (!http_header(request, "Authorization") && *http_sender(request).text)
        put_own(backend, request, host, domain);
    else if (api_admit(request, ACCESS_JOBS))
        domains_report(topology_domains(backend->topology), hosts, reply_recorded, request);
}

static json_t *list_domains(void *inputs)
{
    AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
    struct error error;
    bool ok = topology_inputs_read(inputs, true, &options, &error);
    return json_pack("{so so so*}", "hosts", json_incref(options.reported) ?: json_object(), "map",
                     json_incref(options.domains) ?: json_object(), "map_error",
                     ok ? NULL : json_text(error.text));
}

static void release_inputs(void *inputs)
{
    topology_inputs_free(inputs);
    free(inputs);
}

static void get_all(const struct backend *backend, struct http_request *request)
{
    struct topology_inputs inputs = topology_inputs(backend->topology);
    api_reply_made(request, list_domains, release_inputs, xmemdup(&inputs, sizeof inputs));
}

ROUTE(list_route, "GET", DOMAINS_PATH, ACCESS_OPEN, get_all,
      "NVLink domains: as reported, in {hosts}, and by topology.domains_file, in {map}.");
ROUTE(many_route, "PUT", DOMAINS_PATH, ACCESS_JOBS, put_many,
      "Reports NVLink domains: {hosts}, with a domain or null for each. Other hosts keep theirs.");
ROUTE(one_route, "PUT", HOST_PATH, ACCESS_HOST, put_one,
      "Reports this host's NVLink {domain}. Needs a token, unless it comes from the host itself.");
