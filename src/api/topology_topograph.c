/* Topograph's API: a request is answered with an ID, under which its result can be fetched. */
#include "smwarden/api/api.h"
#include "smwarden/node/feature.h"
#include "smwarden/node/topology.h"
#include "smwarden/topology/slurm.h"
#include "smwarden/topology/topograph.h"

#define TEXT "text/plain; charset=utf-8"

enum {
    MOST_JOBS = 16,
    LARGEST_BODY = 2 << 20,
    PENDING = 202
};

struct job {
    struct node *node;
    struct short_text uid;
    struct http_request *asker; /* until the request has been checked */
    json_t *body;
    struct topograph_request request;
    struct blob *document;
    char *domains_file, *scontrol, *state_dir;

    bool ok;
    struct error error;
    struct buf result;
    unsigned status;
};

struct jobs {
    struct job **items; /* oldest first */
    size_t count, capacity;
};

static const struct feature topograph_feature;

/* The same request has the same ID, however it is spaced and ordered. */
static struct short_text uid_of(const json_t *body)
{
    AUTO_FREE char *canonical = json_dumps(body, JSON_COMPACT | JSON_SORT_KEYS);
    struct buf text = {0};
    buf_puts(&text, canonical);
    struct blob *blob = blob_new(&text);
    struct short_text uid;
    snprintf(uid.text, sizeof(uid.text), "%016" PRIx64, (uint64_t)blob_tag(blob));
    blob_unref(blob);
    return uid;
}

static void finish(struct job *job, unsigned status)
{
    job->status = status;
    if (status != 200)
        buf_printf(&job->result, "%s\n", job->error.text);
    topograph_request_free(&job->request);
    blob_unref(job->document);
    free(job->domains_file);
    free(job->scontrol);
    free(job->state_dir);
}

static bool complete_options(struct job *job)
{
    struct topo_export_options *options = &job->request.options;
    for (size_t i = 0; i < options->partitions.count; i++) {
        const char *name = job->request.slurm_partitions.items[i];
        if (*name && !slurm_partition_nodes(job->scontrol, name,
                                            &options->partitions.items[i].hosts, &job->error))
            return false;
    }
    return !job->domains_file ||
           topo_domains_load(job->domains_file, &options->domains, &job->error);
}

static void generate(void *context)
{
    struct job *job = context;
    const struct topograph_request *request = &job->request;
    struct slurm_delivery where = {request->path, request->reconfigure ? job->scontrol : NULL,
                                   job->state_dir};
    AUTO_TOPOLOGY struct topology *topology = topology_from_blob(job->document, &job->error);
    AUTO_NOTES struct topo_notes notes = {0};
    bool changed;
    job->ok = topology && complete_options(job) &&
              topo_export(topology, request->format, &request->options, &job->result, &notes,
                          &job->error) &&
              slurm_deliver(&where, &job->result, &changed, &job->error);
    if (notes.count > 0)
        log_info("request %s: %zu notes; the first: %s", job->uid.text, notes.count,
                 notes.items[0]);
    if (!job->ok || request->path)
        buf_free(&job->result);
    if (job->ok && request->path)
        buf_puts(&job->result, "OK\n");
}

static void generated(void *context)
{
    struct job *job = context;
    finish(job, job->ok ? 200 : 500);
}

static void topology_ready(const char *failure, void *context)
{
    struct job *job = context;
    const struct config *config = job->node->config;
    if (failure) {
        error_set(&job->error, "%s", failure);
        finish(job, 503);
        return;
    }
    job->document = blob_ref(topology_document(job->node));
    job->domains_file =
        config->topology.domains_file ? xstrdup(config->topology.domains_file) : NULL;
    job->scontrol = xstrdup(config->topology.scontrol);
    job->state_dir = xstrdup(config->state_dir);
    work_queue_add(topology_export_queue(job->node), generate, generated, job);
}

static bool may_write(const struct config *config, const struct topograph_request *request,
                      struct error *error)
{
    if (config->mode == CONFIG_OBSERVE && (request->path || request->reconfigure))
        return FAIL(error, "in mode observe, smwarden changes nothing");
    LIST_EACH(path, &config->topology.topograph_paths)
        if (text_equal(*path, request->path))
            return true;
    return !request->path ||
           FAIL(error, "%.200s is not in topology.topograph_paths", request->path);
}

static void check(void *context)
{
    struct job *job = context;
    job->ok = topograph_read(job->body, &job->request, &job->error);
    json_decref(job->body);
}

static void checked(void *context)
{
    struct job *job = context;
    if (!job->ok || !may_write(job->node->config, &job->request, &job->error)) {
        finish(job, job->ok ? 403 : 400);
        http_reply_error(job->asker, job->status, "%s", job->error.text);
        return;
    }
    http_reply(job->asker, PENDING, TEXT, job->uid.text, strlen(job->uid.text));
    topology_await(job->node, TOPOLOGY_CURRENT, topology_ready, job);
}

/* Drops the oldest finished job if the list is full. */
static bool make_room(struct jobs *jobs)
{
    for (size_t i = 0; jobs->count == MOST_JOBS && i < jobs->count; i++) {
        if (jobs->items[i]->status == PENDING)
            continue;
        buf_free(&jobs->items[i]->result);
        free(jobs->items[i]);
        memmove(jobs->items + i, jobs->items + i + 1, (--jobs->count - i) * sizeof(*jobs->items));
    }
    return jobs->count < MOST_JOBS;
}

static json_t *read_body(struct http_request *request)
{
    if (http_body(request)->size <= LARGEST_BODY)
        return api_body(request);
    http_reply_error(request, 413, "a request may have up to 2 MiB");
    return NULL;
}

static void post_generate(struct node *node, struct http_request *request)
{
    struct jobs *jobs = node_feature(node, &topograph_feature);
    json_auto_t *body = read_body(request);
    if (!body || (topograph_writes(body) && !api_admit(request, ACCESS_ADMIN)))
        return;
    if (!make_room(jobs)) {
        http_reply_error(request, 429, "%d requests are still pending", MOST_JOBS);
        return;
    }
    struct job *job = *LIST_ADD(jobs) = xcalloc(1, sizeof(*job));
    *job = (struct job){
        .node = node, .uid = uid_of(body), .asker = request, .body = body, .status = PENDING};
    body = NULL;
    loop_offload(node->loop, check, checked, job);
}

static void reply_result(struct node *node, struct http_request *request, const char *uid)
{
    const struct jobs *jobs = node_feature(node, &topograph_feature);
    const struct job *newest = NULL;
    LIST_EACH(job, jobs)
        if (text_equal((*job)->uid.text, uid))
            newest = *job;
    if (!newest)
        http_reply_error(request, 404, "no such request; the last %d are kept", MOST_JOBS);
    else if (newest->status == PENDING)
        http_reply(request, PENDING, TEXT, "", 0);
    else
        http_reply(request, newest->status, TEXT, buf_text(&newest->result), newest->result.size);
}

static void get_result(struct node *node, struct http_request *request)
{
    const char *uid = http_query(request, "uid");
    if (uid && *uid)
        reply_result(node, request, uid);
    else
        http_reply_error(request, 400, "give ?uid= with the ID from POST /v1/generate");
}

static void post_lookup(struct node *node, struct http_request *request)
{
    json_auto_t *body = read_body(request);
    if (body)
        reply_result(node, request, uid_of(body).text);
}

static void *start(struct node *node, struct error *error)
{
    return xcalloc(1, sizeof(struct jobs));
}

static const struct feature topograph_feature = {.start = start};
static const struct api_route generate_route = {
    "POST", "/v1/generate", ACCESS_OPEN, post_generate,
    "Topograph: asks for an export. Writing a file or reconfiguring Slurm needs the token."};
static const struct api_route result_route = {"GET", "/v1/topology", ACCESS_OPEN, get_result,
                                              "Topograph: the result of the request ?uid=ID."};
static const struct api_route lookup_route = {"POST", "/v1/lookup", ACCESS_OPEN, post_lookup,
                                              "Topograph: the result of the request in the body."};
REGISTER(features, topograph_feature);
REGISTER(routes, generate_route);
REGISTER(routes, result_route);
REGISTER(routes, lookup_route);
