#include "smwarden/qos/publisher.h"

#include "smwarden/base/clock.h"

enum {
    GATHER_MS = 2, /* changes that come together share a signature */
    CHECK_MS = 5
};

struct wait {
    struct hostlist hosts;
    int64_t deadline;
    delivered_fn *done;
    void *context;
};

struct publisher {
    struct publisher_options options;
    struct cluster_key key;
    struct pusher *pusher;
    struct timer *signing, *checking;
    struct qos_document terms;
    struct buf document, nameless; /* the second is empty until somebody asks */
    int64_t generation, changed_for_all_at;
    bool stale, for_all;
    LIST(struct wait) waits;
};

/* Hosts would take a renamed job that is not listed for the one that has its ID. */
static bool is_listed(const struct publisher *publisher, const struct job *job)
{
    return job &&
           (job->class != publisher->options.jobs->policy->classes.fallback || job_is_renamed(job));
}

static void render(const struct publisher *publisher, bool names_jobs, struct buf *out)
{
    json_auto_t *jobs = json_object();
    LIST_EACH(job, publisher->options.jobs)
        if (is_listed(publisher, *job))
            json_object_set_new(jobs, names_jobs ? (*job)->id : qos_job_digest((*job)->id).text,
                                json_integer((json_int_t)(*job)->class));
    struct qos_document document = publisher->terms;
    document.jobs = jobs;
    document.version.generation = publisher->generation - !names_jobs;
    qos_document_sign(&document, &publisher->key, out);
}

static void sign(void *context)
{
    struct publisher *publisher = context;
    if (!publisher->stale || !*publisher->terms.cluster)
        return;
    publisher->generation += 2;
    buf_truncate(&publisher->document, 0);
    buf_truncate(&publisher->nameless, 0);
    render(publisher, true, &publisher->document);
    if (publisher->for_all)
        publisher->changed_for_all_at = clock_us();
    pusher_publish(publisher->pusher, publisher->document.data, publisher->document.size,
                   publisher->for_all);
    publisher->stale = publisher->for_all = false;
}

static void outdate(struct publisher *publisher, bool for_all)
{
    publisher->stale = true;
    publisher->for_all |= for_all;
    timer_start_by(publisher->signing, GATHER_MS);
}

static void track(struct publisher *publisher, const struct job *job, int change)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    if (!job || !hostlist_expand(job->hosts, JOB_HOST_LIMIT, &hosts, NULL))
        return;
    if (is_listed(publisher, job)) {
        pusher_touch(publisher->pusher, &hosts);
        outdate(publisher, false);
    }
    pusher_hold(publisher->pusher, &hosts, change);
}

static void on_job(const struct job *before, const struct job *after, void *context)
{
    struct publisher *publisher = context;
    if (publisher->options.job_changed)
        publisher->options.job_changed(before, after, publisher->options.context);
    track(publisher, after, +1);
    track(publisher, before, -1);
}

static void finish(struct publisher *publisher, size_t index)
{
    struct wait wait = publisher->waits.items[index];
    AUTO_HOSTLIST struct hostlist behind = {0};
    AUTO_BUF struct buf text = {0};
    publisher->waits.items[index] = publisher->waits.items[--publisher->waits.count];
    pusher_behind_among(publisher->pusher, &wait.hosts, &behind);
    hostlist_compress(&behind, &text);
    hostlist_free(&wait.hosts);
    wait.done(buf_text(&text), wait.context);
}

static void check_waits(void *context)
{
    struct publisher *publisher = context;
    for (size_t i = publisher->waits.count; i-- > 0;) {
        const struct wait *wait = &publisher->waits.items[i];
        if (clock_ms() >= wait->deadline || pusher_settled(publisher->pusher, &wait->hosts))
            finish(publisher, i);
    }
    if (publisher->waits.count)
        timer_start(publisher->checking, CHECK_MS);
}

void publisher_await(struct publisher *publisher, const char *hosts, int64_t timeout_ms,
                     delivered_fn *done, void *context)
{
    struct wait *wait = LIST_ADD(&publisher->waits);
    *wait = (struct wait){.deadline = clock_ms() + timeout_ms, .done = done, .context = context};
    hostlist_expand(hosts, JOB_HOST_LIMIT, &wait->hosts, NULL);
    timer_start_by(publisher->checking, 0);
}

bool publisher_observe(struct publisher *publisher, const char *text, size_t size,
                       struct error *error)
{
    AUTO_DOCUMENT struct qos_document theirs = {0};
    if (!qos_document_signed_by(text, size, publisher->key.public))
        return FAIL(error, "the document is not signed with this cluster's key");
    if (!qos_document_parse(text, size, &theirs, error))
        return false;
    if (!text_equal(theirs.cluster, publisher->terms.cluster))
        return FAIL(error, "the document is for the cluster %s", theirs.cluster);
    bool current =
        size == publisher->document.size && !memcmp(text, publisher->document.data, size);
    if (theirs.version.epoch > publisher->terms.version.epoch) {
        publisher->options.outranked(theirs.version.epoch, publisher->options.context);
    } else if (theirs.version.epoch == publisher->terms.version.epoch && !current &&
               theirs.version.generation >= publisher->generation) {
        publisher->generation = theirs.version.generation;
        outdate(publisher, true);
    }
    return true;
}

static void on_outdated(const char *document, size_t size, void *publisher)
{
    publisher_observe(publisher, document, size, NULL);
}

struct publisher *publisher_new(sd_event *loop, const struct publisher_options *options)
{
    struct publisher *publisher = xcalloc(1, sizeof *publisher);
    publisher->options = *options;
    publisher->key = *options->key;
    /* So a supervisor that restarts within one epoch goes past its earlier documents. */
    publisher->generation = clock_wall_ms();
    publisher->signing = timer_new(loop, sign, publisher);
    publisher->checking = timer_new(loop, check_waits, publisher);
    publisher->pusher =
        pusher_new(loop, &(struct pusher_options){.url_template = options->agent_url,
                                                  .ca_file = options->ca_file,
                                                  .concurrency = options->concurrency,
                                                  .outdated = on_outdated,
                                                  .context = publisher});
    pusher_hold(publisher->pusher, options->hosts, +1);
    LIST_EACH(job, options->jobs)
        track(publisher, *job, +1);
    options->jobs->changed = on_job;
    options->jobs->context = publisher;
    return publisher;
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    publisher->options.jobs->changed = NULL;
    while (publisher->waits.count)
        finish(publisher, 0);
    free(publisher->waits.items);
    pusher_free(publisher->pusher);
    timer_free(publisher->signing);
    timer_free(publisher->checking);
    qos_document_free(&publisher->terms);
    buf_free(&publisher->document);
    buf_free(&publisher->nameless);
    free(publisher);
}

static bool same_terms(const struct qos_document *a, const struct qos_document *b)
{
    json_auto_t *classes = qos_classes_to_json(&a->classes);
    json_auto_t *others = qos_classes_to_json(&b->classes);
    return a->version.epoch == b->version.epoch && a->recolor == b->recolor &&
           a->sl_mask == b->sl_mask && a->ethernet == b->ethernet &&
           text_equal(a->reason.text, b->reason.text) && json_equal(a->members, b->members) &&
           json_equal(classes, others);
}

void publisher_set_terms(struct publisher *publisher, const struct qos_document *terms)
{
    if (same_terms(&publisher->terms, terms))
        return;
    qos_document_free(&publisher->terms);
    publisher->terms = *terms;
    publisher->terms.jobs = NULL;
    json_incref(terms->members);
    outdate(publisher, true);
}

const struct buf *publisher_document(struct publisher *publisher, struct qos_version *version)
{
    sign(publisher);
    *version = (struct qos_version){publisher->terms.version.epoch, publisher->generation};
    return &publisher->document;
}

const struct buf *publisher_nameless(struct publisher *publisher)
{
    sign(publisher);
    if (!publisher->nameless.size)
        render(publisher, false, &publisher->nameless);
    return &publisher->nameless;
}

int64_t publisher_changed_for_all_at(const struct publisher *publisher)
{
    return publisher->changed_for_all_at;
}

const struct pusher *publisher_pusher(const struct publisher *publisher)
{
    return publisher->pusher;
}
