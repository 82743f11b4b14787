/* Topograph's API: a request is answered with an ID, under which its result can be fetched. */
#include "smwarden/topology/topograph.h"
#include "parts.h"
#include "smwarden/base/log.h"
#include "smwarden/topology/slurm.h"

#include <stdio.h>

#define TEXT "text/plain; charset=utf-8"

enum {
    MOST_RESULTS = 16,
    LARGEST_BODY = 2 << 20,
    PENDING = 202
};

struct result {
    struct short_text uid;
    unsigned status;
    struct buf text;
    struct short_text identity;
};

struct topograph {
    const struct node *node;
    struct runner reader;
    LIST(struct result *) results; /* oldest first */
};

/* Anybody may ask, and a request takes many times its size once read. So it waits as text, and is
 * read off the loop, one at a time: once to be checked, and again to be carried out. */
struct generation {
    struct run run;
    struct request *asker; /* until the request has been checked */
    struct buf text, output;
    struct short_text uid, identity; /* empty if the text is no JSON object */
    bool writes, is_sound, is_permitted;
    struct error error;
    struct result *result;
};

/* The same request has the same ID, however it is spaced and ordered. */
static struct short_text uid_of(const json_t *body)
{
    AUTO_FREE char *canonical = json_dumps(body, JSON_COMPACT | JSON_SORT_KEYS);
    struct buf text = {0};
    buf_puts(&text, canonical);
    AUTO_BLOB struct blob *blob = blob_new(&text);
    struct short_text uid;
    snprintf(uid.text, sizeof(uid.text), "%016" PRIx64, (uint64_t)blob_tag(blob));
    return uid;
}

static bool add_partitions(const struct config *config, struct topograph_request *request,
                           struct error *error)
{
    for (size_t i = 0; i < request->options.partitions.count; i++) {
        const char *name = request->slurm_partitions.items[i];
        if (*name && !slurm_partition_nodes(config->topology.scontrol, name,
                                            &request->options.partitions.items[i].hosts, error))
            return false;
    }
    return true;
}

static void generate(void *context)
{
    struct generation *job = context;
    const struct config *config = job->run.in.config;
    CLEANUP(topograph_request_free) struct topograph_request request = {0};
    json_auto_t *body = request_parse(&job->text, &job->error);
    topograph_read(body, &request, &job->error);
    struct slurm_delivery where = export_delivery(&job->run.in, request.path, request.reconfigure,
                                                  request.live || request.options.hosts.count);
    AUTO_NOTES struct topo_notes notes = {0};
    job->is_sound = add_partitions(config, &request, &job->error) &&
                    export_inventory(&job->run.in, request.live, request.format, &request.options,
                                     &job->output, &notes, &job->error) &&
                    slurm_deliver(&where, &job->output, &(enum slurm_outcome){0}, &job->error);
    if (notes.count > 0)
        log_info("request %s: %s; the first: %s", job->uid.text,
                 text_count(notes.count, "note").text, notes.items[0]);
    if (!job->is_sound || request.path) {
        buf_free(&job->output);
        buf_printf(&job->output, "%s\n", job->is_sound ? "OK" : job->error.text);
    }
}

static void generated(void *context)
{
    struct generation *job = context;
    *job->result = (struct result){job->uid, job->is_sound ? 200 : 500, job->output, job->identity};
    buf_free(&job->text);
}

static void generate_when_current(const char *failure, void *context)
{
    AUTO_FREE struct generation *job = context;
    if (!failure) {
        runner_add(exports_runner(job->run.node),
                   (struct run){job->run.node, NULL, generate, generated}, job, sizeof *job);
        return;
    }
    job->result->status = 503;
    buf_printf(&job->result->text, "%s\n", failure);
    buf_free(&job->text);
}

static bool may_write(const struct config *config, bool writes, const char *wanted,
                      struct error *error)
{
    if (config->mode == CONFIG_OBSERVE && writes)
        return FAIL(error, "in mode observe, smwarden changes nothing");
    LIST_EACH(path, &config->topology.topograph_paths)
        if (text_equal(*path, wanted))
            return true;
    return !wanted || FAIL(error, "%.200s is not in topology.topograph_paths", wanted);
}

static void check(void *context)
{
    struct generation *job = context;
    CLEANUP(topograph_request_free) struct topograph_request request = {0};
    json_auto_t *body = request_parse(job->asker->data, &job->error);
    if (!body)
        return;
    json_auto_t *identity = topograph_identity(body);
    job->uid = uid_of(body);
    job->identity = uid_of(identity);
    job->writes = topograph_writes(body);
    job->is_sound = topograph_read(body, &request, &job->error);
    job->is_permitted =
        job->is_sound && may_write(job->run.in.config, job->writes, request.path, &job->error);
}

/* Drops the oldest finished result if the list is full. */
static bool make_room(struct topograph *topograph)
{
    for (size_t i = 0; topograph->results.count == MOST_RESULTS && i < MOST_RESULTS; i++) {
        if (topograph->results.items[i]->status == PENDING)
            continue;
        AUTO_FREE struct result *result = LIST_TAKE(&topograph->results, i);
        buf_free(&result->text);
    }
    return topograph->results.count < MOST_RESULTS;
}

static void start_checked(void *context)
{
    struct generation *job = context;
    struct topograph *topograph = job->run.owner;
    if (job->writes && !request_admit(job->asker, ACCESS_ADMIN))
        return;
    if (!job->is_permitted) {
        refuse(job->asker, job->is_sound ? 403 : 400, "%s", job->error.text);
    } else if (!make_room(topograph)) {
        refuse(job->asker, 429, "%d requests are still pending", MOST_RESULTS);
    } else {
        job->result = *LIST_ADD(&topograph->results) = xmemdup(
            &(struct result){job->uid, PENDING, .identity = job->identity}, sizeof *job->result);
        buf_add(&job->text, buf_text(job->asker->data), job->asker->data->size);
        reply(job->asker, PENDING, TEXT, job->uid.text, strlen(job->uid.text));
        inventory_await(topograph->node, INVENTORY_CURRENT, generate_when_current,
                        xmemdup(job, sizeof *job));
    }
}

static void reply_result(const struct topograph *topograph, struct request *request,
                         const char *uid)
{
    const struct result *newest = NULL;
    LIST_EACH(result, &topograph->results)
        if (text_equal((*result)->uid.text, uid) || text_equal((*result)->identity.text, uid))
            newest = *result;
    if (newest)
        reply(request, newest->status, TEXT, buf_text(&newest->text), newest->text.size);
    else
        refuse(request, 404, "no such request; the last %d are kept", MOST_RESULTS);
}

static void get_result(void *topograph, struct request *request)
{
    const char *uid = request_parameter(request, "uid");
    if (uid && *uid)
        reply_result(topograph, request, uid);
    else
        refuse(request, 400, "give ?uid= with the ID from POST /v1/generate");
}

static void look_up_checked(void *context)
{
    const struct generation *job = context;
    if (*job->uid.text)
        reply_result(job->run.owner, job->asker, job->identity.text);
    else
        refuse(job->asker, 400, "%s", job->error.text);
}

static void post_request(void *state, struct request *request)
{
    struct topograph *topograph = state;
    callback_fn *checked =
        text_equal(request->path, "/v1/generate") ? start_checked : look_up_checked;
    if (request->data->size > LARGEST_BODY)
        refuse(request, 413, "a request may have up to 2 MiB");
    else
        RUN(topograph, reader, check, checked, (struct generation){.asker = request});
}

static void *start(const struct node *node)
{
    return xmemdup(&(struct topograph){node}, sizeof(struct topograph));
}

const struct service topograph_service = {start};

ROUTES(&topograph_service,
       {"POST", "/v1/generate", ACCESS_OPEN, post_request,
        "Topograph: asks for an export. Writing a file or reconfiguring Slurm needs the token.",
        .raw_body = true, .reads_token = true},
       {"GET", "/v1/topology", ACCESS_OPEN, get_result,
        "Topograph: the result of the request ?uid=ID."},
       {"POST", "/v1/lookup", ACCESS_OPEN, post_request,
        "Topograph: the result of the request in the body.", .raw_body = true});
