#include "owners.h"

#include "smwarden/base/clock.h"
#include "smwarden/kube/apiserver.h"
#include "smwarden/kube/facts.h"
#include "smwarden/kube/object.h"

enum {
    MOST_KEPT = 100000,
    MOST_URGENT = 64,
    SWEEP_MS = 60000,
    /* After so long without an answer a job's size is reported as unknown. */
    PATIENCE_MS = 60000,
    FORBIDDEN = 403,
    NOT_FOUND = 404
};

struct owners {
    struct kube *kube;
    const char *part;
    bool admitting;
    callback_fn *learned;
    void *context;
    /* By source: {facts, known, reading, failed, version}, the times {first, used, retry} and, on
     * clock_us(), `asked`. */
    json_t *entries;
    size_t reading;
    struct timer *sweeper;
};

struct reading {
    struct owners *owners;
    json_t *entry;
    char *source;
    size_t tried; /* of the source's paths */
};

static void set_time(json_t *entry, const char *key, int64_t delay_ms)
{
    json_object_set_new(entry, key, json_integer(clock_ms() + delay_ms));
}

static size_t count_paths(const char *source)
{
    size_t count = 1;
    for (; *source != '#'; source++)
        count += *source == ' ';
    return count;
}

static http_done_fn on_read;

/* Begins with the version of the API that last had the object. */
static void ask(struct reading *reading)
{
    const char *start = reading->source;
    size_t index = (json_get_int(reading->entry, "version") + reading->tried) % count_paths(start);
    while (index--)
        start = strchr(start, ' ') + 1;
    AUTO_FREE char *path = xmemdup(start, strcspn(start, " #"));
    struct owners *owners = reading->owners;
    bool urgent = owners->admitting && owners->reading <= MOST_URGENT;
    apiserver_send(owners->kube, &(struct api_request){.path = path, .urgent = urgent}, on_read,
                   reading);
}

static void take_answer(const struct reading *reading, const json_t *object)
{
    struct owners *owners = reading->owners;
    json_t *entry = reading->entry;
    json_t *facts = object ? facts_of(reading->source, object, &owners->kube->options) : NULL;
    if (facts || owners->admitting || !json_object_get(entry, "facts"))
        json_object_set_new(entry, "facts", facts ?: json_false());
    if (facts)
        json_object_set_new(entry, "version",
                            json_integer(json_get_int(entry, "version") + (int64_t)reading->tried));
    kube_working(owners->kube, owners->part);
}

static void on_read(struct http_result *result, void *context)
{
    struct reading *reading = context;
    if (result->status == NOT_FOUND && ++reading->tried < count_paths(reading->source)) {
        ask(reading);
        return;
    }
    struct owners *owners = reading->owners;
    json_auto_t *entry = reading->entry;
    json_auto_t *object =
        result->status == 200 ? object_parse(result->body.data, result->body.size, NULL) : NULL;
    bool answered = object || result->status == NOT_FOUND;
    if (answered)
        take_answer(reading, object);
    else
        kube_failing(owners->kube, owners->part, "cannot read the size of a job: %s",
                     kube_failure(result).text);
    int64_t age = clock_ms() - json_get_int(entry, "first");
    if (answered || result->status == FORBIDDEN || age > PATIENCE_MS)
        json_object_set(entry, "known", json_true());
    json_object_set(entry, "failed", json_boolean(!answered));
    /* One that is missing may be about to be made, unless that has been so for long. */
    set_time(entry, "retry", MIN(MAX(age, KUBE_RETRY_MS), PATIENCE_MS));
    json_object_del(entry, "reading");
    free(reading->source);
    free(reading);
    owners->reading--;
    owners->learned(owners->context);
}

static bool is_due(const json_t *entry, int64_t since)
{
    bool may_retry = clock_ms() >= json_get_int(entry, "retry");
    if (json_get_bool(entry, "failed"))
        return may_retry;
    return json_get_int(entry, "asked") < since ||
           (may_retry && !json_is_object(json_object_get(entry, "facts")));
}

struct resolving {
    struct owners *owners;
    int64_t since;
    enum owners_state least;
};

static const json_t *look_up(const char *source, void *context)
{
    struct resolving *resolving = context;
    struct owners *owners = resolving->owners;
    json_t *entry = json_object_get(owners->entries, source);
    if (!entry && json_object_size(owners->entries) == MOST_KEPT)
        return NULL;
    if (!entry) {
        json_object_set_new(owners->entries, source, entry = json_object());
        set_time(entry, "first", 0);
    }
    set_time(entry, "used", 0);
    if (!json_get_bool(entry, "reading") && is_due(entry, resolving->since)) {
        struct reading reading = {owners, json_incref(entry), xstrdup(source)};
        json_object_set(entry, "reading", json_true());
        json_object_set_new(entry, "asked", json_integer(clock_us()));
        owners->reading++;
        ask(xmemdup(&reading, sizeof reading));
    }
    if (!json_get_bool(entry, "known"))
        resolving->least = OWNERS_UNKNOWN;
    else if (json_get_bool(entry, "reading"))
        resolving->least = MIN(resolving->least, OWNERS_OLD);
    return json_object_get(entry, "facts");
}

enum owners_state owners_resolve(struct owners *owners, const json_t *claim, int64_t since,
                                 struct workload *workload)
{
    struct resolving resolving = {owners, since, OWNERS_CURRENT};
    *workload = workload_of(claim, look_up, &resolving);
    return resolving.least;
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

struct owners *owners_start(struct kube *kube, const char *part, bool admitting,
                            callback_fn *learned, void *context)
{
    struct owners *owners = xcalloc(1, sizeof *owners);
    *owners = (struct owners){kube,
                              part,
                              admitting,
                              learned,
                              context,
                              json_object(),
                              .sweeper = timer_new(kube->loop, sweep, owners)};
    timer_start(owners->sweeper, SWEEP_MS);
    return owners;
}
