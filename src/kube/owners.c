#include "owners.h"

#include "smwarden/base/clock.h"
#include "smwarden/kube/apiserver.h"
#include "smwarden/kube/object.h"

enum {
    MOST_KEPT = 100000,
    MOST_URGENT = 64,
    SWEEP_MS = 60000,
    /* After so long without an answer a job is taken for what its Pods say. */
    PATIENCE_MS = 60000,
    FORBIDDEN = 403,
    NOT_FOUND = 404
};

struct owners {
    struct kube *kube;
    const char *part;
    int64_t max_age_ms;
    bool urgent;
    callback_fn *learned;
    void *context;
    /* By source: {facts, known, reading} and the times {first, used, due}. */
    json_t *entries;
    size_t reading;
    struct timer *sweeper;
};

struct reading {
    struct owners *owners;
    json_t *entry;
    char *source;
};

static void set_time(json_t *entry, const char *key, int64_t delay_ms)
{
    json_object_set_new(entry, key, json_integer(clock_ms() + delay_ms));
}

static void on_read(struct http_result *result, void *context)
{
    AUTO_FREE struct reading *reading = context;
    AUTO_FREE char *source = reading->source;
    json_auto_t *entry = reading->entry;
    struct owners *owners = reading->owners;
    json_auto_t *object =
        result->status == 200 ? object_parse(result->body.data, result->body.size, NULL) : NULL;
    json_t *facts =
        object ? workload_facts(source, object, &owners->kube->options.gpu_resources) : NULL;
    bool answered = object || result->status == NOT_FOUND;
    /* Otherwise the old facts stay: Pods outlast their Job for a while. */
    if (facts)
        json_object_set_new(entry, "facts", facts);
    if (answered)
        kube_working(owners->kube, owners->part);
    else
        kube_failing(owners->kube, owners->part, "cannot read the size of a job: %s",
                     kube_failure(result).text);
    if (answered || result->status == FORBIDDEN ||
        clock_ms() - json_get_int(entry, "first") > PATIENCE_MS)
        json_object_set(entry, "known", json_true());
    /* One that is missing may be about to be made, unless that has been so for long. */
    int64_t age = clock_ms() - json_get_int(entry, "first");
    set_time(entry, "due",
             facts ? owners->max_age_ms : MIN(MAX(age, KUBE_RETRY_MS), owners->max_age_ms));
    json_object_del(entry, "reading");
    owners->reading--;
    owners->learned(owners->context);
}

static void start_reading(struct owners *owners, const char *source, json_t *entry)
{
    struct reading reading = {owners, json_incref(entry), xstrdup(source)};
    AUTO_FREE char *path = xmemdup(source, strcspn(source, "#"));
    json_object_set(entry, "reading", json_true());
    bool urgent = ++owners->reading <= MOST_URGENT && owners->urgent;
    apiserver_send(owners->kube, &(struct api_request){.path = path, .urgent = urgent}, on_read,
                   xmemdup(&reading, sizeof reading));
}

static enum owners_state look_up(struct owners *owners, const char *source, const json_t **facts)
{
    json_t *entry = json_object_get(owners->entries, source);
    if (!entry && json_object_size(owners->entries) == MOST_KEPT)
        return OWNERS_UNKNOWN;
    if (!entry) {
        json_object_set_new(owners->entries, source, entry = json_object());
        set_time(entry, "first", 0);
    }
    set_time(entry, "used", 0);
    if (!json_get_bool(entry, "reading") && clock_ms() >= json_get_int(entry, "due"))
        start_reading(owners, source, entry);
    *facts = json_object_get(entry, "facts");
    return !json_get_bool(entry, "known")    ? OWNERS_UNKNOWN
           : json_get_bool(entry, "reading") ? OWNERS_OLD
                                             : OWNERS_CURRENT;
}

enum owners_state owners_resolve(struct owners *owners, const json_t *claim,
                                 struct workload *workload)
{
    const json_t *facts[WORKLOAD_SOURCES] = {0};
    enum owners_state least = OWNERS_CURRENT;
    for (int i = 0; i < WORKLOAD_SOURCES; i++) {
        const char *source = workload_source(claim, i);
        enum owners_state state = source ? look_up(owners, source, &facts[i]) : OWNERS_CURRENT;
        least = MIN(least, state);
    }
    *workload = workload_of(claim, facts);
    return least;
}

static void sweep(void *context)
{
    struct owners *owners = context;
    int64_t unused_since = clock_ms() - SWEEP_MS - 2 * owners->kube->options.interval_ms;
    const char *source;
    json_t *entry;
    void *next;
    json_object_foreach_safe(owners->entries, next, source, entry) {
        if (json_get_int(entry, "used") < unused_since && !json_get_bool(entry, "reading"))
            json_object_del(owners->entries, source);
    }
    timer_start(owners->sweeper, SWEEP_MS);
}

struct owners *owners_start(struct kube *kube, const char *part, int64_t max_age_ms, bool urgent,
                            callback_fn *learned, void *context)
{
    struct owners *owners = xcalloc(1, sizeof *owners);
    *owners = (struct owners){
        kube,    part,    max_age_ms,    urgent,
        learned, context, json_object(), .sweeper = timer_new(kube->loop, sweep, owners)};
    timer_start(owners->sweeper, SWEEP_MS);
    return owners;
}
