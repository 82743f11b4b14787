/* Keeps the files of topology.exports current, and gives exports over HTTP. */
#include "parts.h"
#include "smwarden/topology/domains.h"
#include "smwarden/topology/slurm.h"

enum {
    RETRY_MS = 15000,
    /* Members that share a file take turns, the leader first, so only one finds it changed. */
    TURN_MS = 2000,
    MOST_FORMATS = 4,
};

struct exports {
    const struct node *node;
    struct runner runner;
    int64_t tag, reported_tag; /* of the inputs that the files have, or will at `due_at` */
    int64_t due_at;
    struct hostlist failures, held; /* the second are among the first */
};

struct delivery {
    const struct topology_export_config *file;
    bool ok;
    enum slurm_outcome outcome;
    struct topo_notes notes;
    struct error error;
};

struct writing {
    struct run run;
    LIST(struct delivery) deliveries;
};

struct runner *exports_runner(const struct node *node)
{
    return &((struct exports *)node_state_of(node, &exports_service))->runner;
}

bool exports_may_run(const struct node *node)
{
    return inventory_state(node).is_confirmed &&
           !replica_is_behind(replicas_find(node->replicas, NUMBERING_REPLICA)) &&
           !replica_is_behind(replicas_find(node->replicas, DOMAINS_REPLICA));
}

bool export_options_complete(const struct inputs *in, bool live,
                             struct topo_export_options *options, struct error *error)
{
    const char *path = in->config->topology.domains_file;
    if (!options->no_domains)
        options->reported = json_incref(blob_value(copies_find(&in->copies, DOMAINS_REPLICA)));
    options->numbering =
        live ? NULL : json_deep_copy(blob_value(copies_find(&in->copies, NUMBERING_REPLICA)));
    return !path || options->no_domains || (options->domains = topo_domains_load(path, error));
}

bool export_inventory(const struct inputs *in, bool live, const char *format,
                      struct topo_export_options *options, struct buf *out,
                      struct topo_notes *notes, struct error *error)
{
    return export_options_complete(in, live, options, error) &&
           topo_export(inventory_view(in->inventory, live ? VIEW_PRESENT : VIEW_CABLED), format,
                       options, out, notes, error);
}

struct slurm_delivery export_delivery(const struct inputs *in, const char *path, bool reconfigure,
                                      bool may_drop)
{
    const struct inventory_head *head = &inventory_of(in->inventory)->head;
    const struct topology *cabled = inventory_view(in->inventory, VIEW_CABLED);
    return (struct slurm_delivery){
        path,
        reconfigure ? in->config->topology.scontrol : NULL,
        in->config->state_dir,
        may_drop,
        {head->accepted_ms, head->accepted_all_ms, cabled ? (int64_t)cabled->hosts.count : 0}};
}

static void write_files(void *context)
{
    struct writing *job = context;
    const struct config *config = job->run.in.config;
    LIST_EACH(file, &config->topology.exports) {
        if (file->member && !text_equal(file->member, config->members.items[config->self].name))
            continue;
        struct delivery *delivery = LIST_ADD(&job->deliveries);
        struct topo_export_words words = topology_export_words(delivery->file = file);
        struct slurm_delivery where =
            export_delivery(&job->run.in, file->path, file->reconfigure, file->live);
        AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
        AUTO_BUF struct buf text = {0};
        delivery->ok = topo_export_options_read(&words, &options, &delivery->error) &&
                       export_inventory(&job->run.in, file->live, file->format, &options, &text,
                                        &delivery->notes, &delivery->error) &&
                       slurm_deliver(&where, &text, &delivery->outcome, &delivery->error);
    }
}

static void report(struct exports *exports, const struct delivery *delivery,
                   const struct hostlist *earlier_failures)
{
    struct journal *journal = exports->node->journal;
    if (delivery->outcome == SLURM_WRITTEN)
        journal_add(journal, LOG_INFO, "export",
                    json_pack("{so}", "notes", topo_notes_json(&delivery->notes)), "wrote %s%s%s%s",
                    delivery->file->path,
                    delivery->file->reconfigure && delivery->ok ? " and reconfigured Slurm" : "",
                    delivery->notes.count ? "; " : "",
                    delivery->notes.count ? delivery->notes.items[0] : "");
    if (delivery->ok)
        return;
    bool is_held = delivery->outcome == SLURM_HELD;
    AUTO_FREE char *text =
        is_held ? xstrdup(delivery->error.text)
                : xasprintf("export of %s: %s", delivery->file->path, delivery->error.text);
    hostlist_add(&exports->failures, text);
    if (is_held)
        hostlist_add(&exports->held, text);
    if (!hostlist_contains(earlier_failures, text))
        journal_add(journal, LOG_WARNING, "export", NULL, "%s", text);
}

static void files_written(void *context)
{
    const struct writing *job = context;
    struct exports *exports = job->run.owner;
    AUTO_HOSTLIST struct hostlist earlier = exports->failures;
    exports->failures = (struct hostlist){0};
    hostlist_free(&exports->held);
    LIST_EACH(delivery, &job->deliveries) {
        report(exports, delivery, &earlier);
        topo_notes_free(&delivery->notes);
    }
    hostlist_sort(&exports->failures);
    hostlist_sort(&exports->held);
    if (!exports->due_at)
        exports->due_at =
            clock_ms() + (exports->failures.count
                              ? RETRY_MS
                              : MIN(exports->node->config->topology.refresh, INT32_MAX));
    free(job->deliveries.items);
}

static void schedule(struct exports *exports)
{
    const struct node *node = exports->node;
    int64_t turn = clock_ms() + (node_is_leader(node) ? 0 : (node->self + 1) * TURN_MS);
    int64_t reported_tag = blob_tag(copies_find(node->copies, DOMAINS_REPLICA));
    int64_t tag =
        blob_tag(node->inventory) ^ blob_tag(copies_find(node->copies, NUMBERING_REPLICA));
    /* Reports come in bursts, and Slurm should not be reconfigured for each. */
    if (exports->reported_tag != reported_tag)
        exports->due_at = MIN(exports->due_at ?: INT64_MAX, turn + node->config->topology.settle);
    if (exports->tag != tag)
        exports->due_at = turn;
    exports->tag = tag;
    exports->reported_tag = reported_tag;
}

static void on_event(void *state, enum node_event event)
{
    struct exports *exports = state;
    const struct node *node = exports->node;
    if (event == NODE_RELOADED) {
        exports->tag = 0;
        hostlist_free(&exports->failures);
    }
    if (event != NODE_STEPPED || !node->config->topology.exports.count ||
        node->config->mode == CONFIG_OBSERVE || !exports_may_run(node))
        return;
    schedule(exports);
    if (runner_is_busy(&exports->runner) || !exports->due_at || clock_ms() < exports->due_at)
        return;
    exports->due_at = 0;
    RUN(exports, runner, write_files, files_written, (struct writing){0});
}

static void add_status(void *state, json_t *status)
{
    const struct exports *exports = state;
    LIST_EACH(failure, &exports->failures)
        if (hostlist_contains(&exports->held, *failure))
            status_problem(status, SEVERITY_WARNING,
                           "if that is right, run: smwarden topology accept", "%s", *failure);
        else
            status_problem(
                status, SEVERITY_NOTICE,
                "remove the cause; it is tried again every 15 s. Under systemd, the file's "
                "directory must be in the unit's ReadWritePaths=",
                "%s", *failure);
}

static void add_metrics(void *state, struct metrics *metrics)
{
    metrics_gauge(metrics, "smwarden_topology_failing_exports",
                  "Exports that could not be written, or that Slurm has not taken.",
                  (double)((struct exports *)state)->failures.count);
}

static void write_exports(struct request *request, const struct run *run, json_t *nothing)
{
    struct topo_export_words words = {.adapters = request_parameter(request, "adapters")};
    AUTO_HOSTLIST struct hostlist formats = {0};
    json_auto_t *texts = json_object();
    struct error error = {"give ?formats=, such as hostfile,nfd"};
    bool ok = hostlist_expand(request_parameter(request, "formats") ?: "", MOST_FORMATS, &formats,
                              &error) &&
              formats.count;
    LIST_EACH(format, &formats) {
        AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
        AUTO_NOTES struct topo_notes notes = {0};
        AUTO_BUF struct buf text = {0};
        ok = ok && topo_export_options_read(&words, &options, &error) &&
             export_inventory(&run->in, false, *format, &options, &text, &notes, &error);
        json_object_set_new(texts, *format, json_string(buf_text(&text)));
    }
    json_object_set_new(texts, "accepted_all_ms",
                        json_integer(inventory_of(run->in.inventory)->head.accepted_all_ms));
    if (ok)
        reply_json(request, json_incref(texts));
    else
        refuse(request, 400, "%s", error.text);
}

static void export_when_current(const char *failure, void *request)
{
    if (failure)
        refuse(request, 503, "%s", failure);
    else
        request_defer(request, write_exports, NULL);
}

static void get_exports(void *state, struct request *request)
{
    inventory_await(request->node, INVENTORY_CURRENT, export_when_current, request);
}

static void *start(const struct node *node)
{
    return xmemdup(&(struct exports){node}, sizeof(struct exports));
}

const struct service exports_service = {start, on_event, .status = add_status,
                                        .metrics = add_metrics};

ROUTES(&exports_service,
       {"GET", "/v1/fabric/exports", ACCESS_OPEN, get_exports,
        "The text of each of ?formats=A,B, from one state of the fabric. Takes ?adapters=LIST."});
