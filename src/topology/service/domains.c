/* The NVLink domains that hosts and operators report. The acting leader records them, a batch at a
 * time, in a replica that is one JSON object with sorted keys. */
#include "smwarden/net/domains.h"
#include "parts.h"
#include "smwarden/net/http_client.h"
#include "smwarden/net/lookup.h"
#include "smwarden/topology/domains.h"
#include "smwarden/topology/names.h"

enum {
    MOST_WAITING = 4096,
    BATCH_GAP_MS = 100,
    LOOKUP_MS = 3000,
    AGENT_TIMEOUT_MS = 3000,
    REPLICATION_TIMEOUT_MS = 2000,
    CALL_TIMEOUT_MS = 8000,
};

typedef LIST(struct request *) requests_t;

struct domains {
    const struct node *node;
    struct replica *replica;
    struct runner runner;
    struct timer *gap;
    struct http_client *client;
    requests_t waiting, recording;
};

struct batch {
    struct run run;
    requests_t reports;
    struct blob *result; /* NULL if there would be too many hosts */
};

static bool decode(struct blob *blob, struct error *error)
{
    return blob_decode_json(blob, error) && topo_domains_check(blob->value, error);
}

static void apply(void *context)
{
    struct batch *batch = context;
    json_auto_t *domains =
        json_copy(blob_value(copies_find(&batch->run.in.copies, DOMAINS_REPLICA))) ?: json_object();
    struct buf text = {0};
    LIST_EACH(report, &batch->reports)
        topo_domains_update(domains, json_object_get((*report)->body, "hosts"));
    if (json_object_size(domains) > TOPO_MOST_NODES)
        return;
    AUTO_FREE char *sorted = json_dumps(domains, JSON_COMPACT | JSON_SORT_KEYS);
    buf_puts(&text, sorted);
    blob_decode_json(batch->result = blob_new(&text), NULL);
}

static void end_batch(struct domains *domains, const char *failure, bool replicated)
{
    LIST_EACH(report, &domains->recording) {
        if (failure)
            refuse(*report, 503, "%s", failure);
        else
            reply_json(*report, json_pack("{sb}", "replicated", replicated));
    }
    free(domains->recording.items);
    domains->recording = (requests_t){0};
    timer_start(domains->gap, BATCH_GAP_MS);
}

static void stored(struct write_outcome outcome, void *domains)
{
    end_batch(domains, outcome.end == WRITE_SUPERSEDED ? "the leader has changed; try again" : NULL,
              outcome.replicated);
}

static void applied(void *context)
{
    const struct batch *batch = context;
    struct domains *domains = batch->run.owner;
    const struct node *node = domains->node;
    AUTO_BLOB struct blob *result = batch->result;
    if (!result) {
        end_batch(domains, "that would be domains for over 200,000 hosts", false);
    } else if (node_acting_leader(node) != node->self || replica_is_behind(domains->replica) ||
               run_is_stale(&batch->run, DOMAINS_REPLICA)) {
        end_batch(domains, "the subnet has no settled leader just now; try again", false);
    } else {
        replica_publish(domains->replica, node->state->epoch, blob_ref(result));
        replica_await(domains->replica, REPLICATION_TIMEOUT_MS, stored, domains);
    }
}

static void start_batch(void *context)
{
    struct domains *domains = context;
    if (!domains->waiting.count || domains->recording.count || timer_running(domains->gap) ||
        domains->node->stopping)
        return;
    struct batch batch = {.reports = domains->recording = domains->waiting};
    domains->waiting = (requests_t){0};
    RUN(domains, runner, apply, applied, batch);
}

static void put_many(void *state, struct request *request)
{
    struct domains *domains = state;
    json_t *hosts = json_object_get(request->body, "hosts");
    struct error error = {"give \"hosts\", with a domain or null for each"};
    if (!hosts || !topo_domains_check(hosts, &error)) {
        refuse(request, 400, "%s", error.text);
    } else if (domains->waiting.count >= MOST_WAITING) {
        refuse(request, 503, "too many reports are waiting; try again");
    } else {
        *LIST_ADD(&domains->waiting) = request;
        start_batch(domains);
    }
}

/* Every host repeats itself now and then, which must cost next to nothing. */
static bool is_no_news(const struct request *request, const char *host)
{
    const struct domains *domains = node_state_of(request->node, &domains_service);
    AUTO_FREE char *name = text_lower(host);
    return !domains->waiting.count && !domains->recording.count &&
           replica_is_everywhere(domains->replica) &&
           json_equal(json_object_get(request->body, "domain"),
                      json_object_get(blob_value(replica_blob(domains->replica)), name));
}

static void pass_on(struct request *request, const char *host)
{
    const struct node *node = request->node;
    json_auto_t *body =
        json_pack("{s{sO}}", "hosts", host, json_object_get(request->body, "domain"));
    if (is_no_news(request, host))
        reply_json(request, json_pack("{sb}", "replicated", node->config->members.count > 1));
    else
        ask_member(node, node_acting_leader(node) == NOBODY ? node->self : node_acting_leader(node),
                   (struct question){"PUT", DOMAINS_PATH, body, CALL_TIMEOUT_MS}, reply_alike,
                   request);
}

/* A report without a token. It must come from the host's address, and from a port that its users
 * cannot bind. A container can have both through the host's NAT, so the agent is also asked back.
 */
struct claim {
    struct request *request;
    char *host, *network_name;
};

static void claim_free(struct claim *claim)
{
    free(claim->host);
    free(claim->network_name);
    free(claim);
}

static void judge_agents_word(struct http_result *result, void *context)
{
    struct claim *claim = context;
    struct request *request = claim->request;
    json_auto_t *said = json_read_bounded(buf_text(&result->body), result->body.size, 64, NULL);
    if (json_equal(json_object_get(said, "domain"), json_object_get(request->body, "domain")))
        pass_on(request, claim->host);
    else
        refuse(request, 403, "the agent of %s, asked at qos.agent_url, does not confirm this%s%s",
               claim->host, result->status ? "" : ": ", result->error.text);
    claim_free(claim);
}

static void ask_agent(struct claim *claim)
{
    const struct node *node = claim->request->node;
    const struct domains *domains = node_state_of(node, &domains_service);
    AUTO_FREE char *agent = text_replace(node->config->qos.agent_url, "{host}", claim->host);
    AUTO_FREE char *url = xasprintf("%s%sv1/status", agent, text_ends_with(agent, "/") ? "" : "/");
    struct http_call call = {.url = url,
                             .ca_file = node->config->qos.agent_ca_file,
                             .timeout_ms = AGENT_TIMEOUT_MS,
                             .reply_limit = 64 * 1024,
                             .close = true};
    http_client_send(domains->client, &call, judge_agents_word, claim);
}

static void judge_address(const char *addresses, void *context)
{
    struct claim *claim = context;
    struct short_text sender = http_sender(claim->request->http);
    AUTO_FREE char *all = xasprintf(",%s,", addresses ?: ""), *one = xasprintf(",%s,", sender.text);
    if (!addresses || !strstr(all, one)) {
        refuse(claim->request, 403,
               "a host may speak only for itself: this came from %s, and %s has %.200s",
               sender.text, claim->network_name, addresses ?: "no address that can be found");
    } else if (is_no_news(claim->request, claim->host)) {
        pass_on(claim->request, claim->host);
    } else {
        ask_agent(claim);
        return;
    }
    claim_free(claim);
}

/* The name under which the leader reaches the host's agent. The caller frees it. */
static char *network_name(const struct config *config, const char *host)
{
    const char *start = strstr(config->qos.agent_url, "://") + strlen("://");
    AUTO_FREE char *pattern = xmemdup(start, strcspn(start, ":/"));
    return strstr(pattern, "{host}") ? text_replace(pattern, "{host}", host) : xstrdup(host);
}

static void check_claim(struct request *request, const char *name)
{
    const struct node *node = request->node;
    const char *host = node->inventory
                           ? topo_host_called(inventory_view(node->inventory, VIEW_PRESENT), name)
                           : NULL;
    if (!node->config->topology.domains_from_hosts) {
        refuse(request, 403, "topology.domains_from_hosts is off, so this needs a token");
    } else if (!http_sender_is_privileged(request->http)) {
        refuse(request, 403,
               "without a token this must come from the host's agent, from a port below 1024");
    } else if (!host) {
        refuse(request, 404, "the fabric's last discovery has no host %s", name);
    } else {
        struct claim claim = {request, xstrdup(host), network_name(node->config, host)};
        lookup_start(node->loop, claim.network_name, LOOKUP_MS, judge_address,
                     xmemdup(&claim, sizeof claim));
    }
}

static void put_one(void *state, struct request *request)
{
    const char *host = request_subject(request);
    json_auto_t *hosts = json_pack("{sO}", host, json_object_get(request->body, "domain"));
    struct error error = {"give a host's name in the path, and its \"domain\""};
    if (!hosts || !topo_domains_check(hosts, &error))
        refuse(request, 400, "%s", error.text);
    else if (!request->granted.access && !http_header(request->http, "Authorization"))
        check_claim(request, host);
    else if (request_admit(request, ACCESS_JOBS))
        pass_on(request, host);
}

static void list_domains(struct request *request, const struct run *run, json_t *nothing)
{
    AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
    struct error error;
    bool ok = export_options_complete(&run->in, true, &options, &error);
    reply_json(request,
               json_pack("{so so so*}", "hosts", json_incref(options.reported) ?: json_object(),
                         "map", json_incref(options.domains) ?: json_object(), "map_error",
                         ok ? NULL : json_text(error.text)));
}

static void get_all(void *state, struct request *request)
{
    request_defer(request, list_domains, NULL);
}

static void *start(const struct node *node)
{
    struct domains *domains = xcalloc(1, sizeof *domains);
    *domains = (struct domains){
        node, replicas_add(node->replicas, &(struct replica_spec){DOMAINS_REPLICA, decode}),
        .gap = timer_new(node->loop, start_batch, domains), .client = http_client_new(node->loop)};
    return domains;
}

const struct service domains_service = {start};

ROUTES(
    &domains_service,
    {"GET", DOMAINS_PATH, ACCESS_OPEN, get_all,
     "NVLink domains: as reported, in {hosts}, and by topology.domains_file, in {map}."},
    {"PUT", DOMAINS_PATH, ACCESS_JOBS, put_many,
     "Reports NVLink domains: {hosts}, with a domain or null for each. Other hosts keep theirs.",
     CALL_TIMEOUT_MS},
    {"PUT", DOMAINS_PATH "/", ACCESS_HOST, put_one,
     "Reports this host's NVLink {domain}. Needs a token, unless it comes from the host's agent.",
     .reads_token = true});
