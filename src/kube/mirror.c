#include "smwarden/kube/mirror.h"

#include "smwarden/base/clock.h"
#include "smwarden/kube/apiserver.h"
#include "smwarden/kube/object.h"

enum {
    /* A parsed page takes ten times its text, and is the peak of our memory. */
    PAGE_SIZE = 200,
    WATCH_SECONDS = 300,
    /* A watch from a version that a restored etcd has not reached stays silent. */
    LIST_AGAIN_MS = 3600 * 1000,
    FIRST_PAUSE_MS = 250,
    LONGEST_PAUSE_MS = 5000,
    LONGEST_EVENT = 16 << 20,
    GONE = 410,
    VERSION_TOO_NEW = 504
};

struct mirror {
    struct kube *kube;
    struct mirror_options options;
    struct buf url; /* with the selectors */
    json_t *items;
    json_t *listing;         /* replaces `items` once it is whole */
    struct buf next_page;    /* of that list */
    struct short_text since; /* the version to watch from; empty if a list is due */
    struct buf line;
    struct error ended; /* why the watch was ended from this side */
    int64_t listed_at, asked_at, pause_ms;
    struct timer *timer;
};

static int64_t version_of(const json_t *item)
{
    return json_get_int(item, "version");
}

static char *key_of(const json_t *object)
{
    const char *namespace = object_text(object, "metadata.namespace");
    return xasprintf("%s%s%s", namespace, *namespace ? "/" : "",
                     object_text(object, "metadata.name"));
}

/* Returns whether anything but the version has changed. */
static bool store(const struct mirror *mirror, json_t *items, const json_t *object, bool deleted)
{
    AUTO_FREE char *key = key_of(object);
    json_t *old = json_object_get(items, key);
    int64_t version = strtoll(object_text(object, "metadata.resourceVersion"), NULL, 10);
    if (!deleted && version < version_of(old))
        return false;
    json_t *item = deleted ? NULL : mirror->options.reduce(object, mirror->options.context);
    if (!item)
        return json_object_del(items, key) == 0;
    json_object_set_new(item, "version", json_integer(version));
    json_object_set(old, "version", json_object_get(item, "version"));
    bool changed = !json_equal(old, item);
    json_object_set_new(items, key, item);
    return changed;
}

static void try_later(struct mirror *mirror)
{
    mirror->pause_ms = MIN(MAX(2 * mirror->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
    timer_start(mirror->timer, mirror->pause_ms);
}

static void on_page(struct http_result *result, void *context)
{
    struct mirror *mirror = context;
    struct error error = {"the answer is no list"};
    json_auto_t *page =
        result->status == 200 ? object_parse(result->body.data, result->body.size, &error) : NULL;
    const char *version = object_text(page, "metadata.resourceVersion");
    buf_free(&mirror->next_page);
    if (!*version) {
        kube_failing(mirror->kube, mirror->options.part, "cannot list %s: %s", mirror->options.path,
                     result->status == 200 ? error.text : kube_failure(result).text);
        json_object_clear(mirror->listing);
        try_later(mirror);
        return;
    }
    JSON_EACH(object, json_object_get(page, "items"))
        store(mirror, mirror->listing, object, false);
    timer_start(mirror->timer, 0);
    if (*object_text(page, "metadata.continue")) {
        query_add(&mirror->next_page, "continue", object_text(page, "metadata.continue"));
        return;
    }
    json_decref(mirror->items);
    mirror->items = mirror->listing;
    mirror->listing = json_object();
    mirror->listed_at = clock_ms();
    mirror->kube->lists++;
    TEXT_COPY(mirror->since.text, version);
    kube_working(mirror->kube, mirror->options.part);
    mirror->options.changed(mirror->options.context);
}

static bool take_event(struct mirror *mirror)
{
    json_auto_t *event = object_parse(mirror->line.data, mirror->line.size, &mirror->ended);
    const json_t *object = json_object_get(event, "object");
    const char *type = json_get_text(event, "type");
    buf_truncate(&mirror->line, 0);
    TEXT_COPY(mirror->since.text, object_text(object, "metadata.resourceVersion"));
    if (!*mirror->since.text) {
        if (event)
            error_set(&mirror->ended, "%s: %s", type, json_get_text(object, "message"));
        return false;
    }
    kube_working(mirror->kube, mirror->options.part);
    if (!text_equal(type, "BOOKMARK") &&
        store(mirror, mirror->items, object, text_equal(type, "DELETED")))
        mirror->options.changed(mirror->options.context);
    return true;
}

static bool on_stream(const char *data, size_t size, void *context)
{
    struct mirror *mirror = context;
    for (const char *end; (end = memchr(data, '\n', size)); data = end + 1) {
        buf_add(&mirror->line, data, end - data);
        size -= end + 1 - data;
        if (!take_event(mirror))
            return false;
    }
    buf_add(&mirror->line, data, size);
    return mirror->line.size <= LONGEST_EVENT || take_event(mirror);
}

static void on_watch_ended(struct http_result *result, void *context)
{
    struct mirror *mirror = context;
    if (*mirror->ended.text || result->status != 200)
        kube_failing(mirror->kube, mirror->options.part, "the watch ended: %s",
                     *mirror->ended.text ? mirror->ended.text : kube_failure(result).text);
    if (result->status == GONE || result->status == VERSION_TOO_NEW ||
        clock_ms() - mirror->listed_at > LIST_AGAIN_MS)
        *mirror->since.text = '\0';
    if (clock_ms() - mirror->asked_at > 2 * LONGEST_PAUSE_MS)
        mirror->pause_ms = 0;
    *mirror->ended.text = '\0';
    buf_free(&mirror->line);
    try_later(mirror);
    if (result->retry_after_ms > mirror->pause_ms)
        timer_start(mirror->timer, MIN(result->retry_after_ms, WATCH_SECONDS * 1000));
}

static void ask(void *context)
{
    struct mirror *mirror = context;
    AUTO_BUF struct buf url = {0};
    buf_puts(&url, mirror->url.data);
    mirror->asked_at = clock_ms();
    if (!*mirror->since.text) {
        buf_printf(&url, "&limit=%d%s", PAGE_SIZE, buf_text(&mirror->next_page));
        apiserver_send(mirror->kube, &(struct api_request){.path = url.data, .urgent = true},
                       on_page, mirror);
        return;
    }
    buf_printf(&url, "&watch=1&allowWatchBookmarks=true&timeoutSeconds=%d", WATCH_SECONDS);
    query_add(&url, "resourceVersion", mirror->since.text);
    apiserver_stream(mirror->kube, url.data, WATCH_SECONDS, on_stream, on_watch_ended, mirror);
}

struct mirror *mirror_start(struct kube *kube, const struct mirror_options *options)
{
    struct mirror *mirror = xcalloc(1, sizeof *mirror);
    *mirror = (struct mirror){.kube = kube,
                              .options = *options,
                              .listing = json_object(),
                              .timer = timer_new(kube->loop, ask, mirror)};
    mirror->options.path = xstrdup(options->path);
    buf_printf(&mirror->url, "%s?", options->path);
    query_add(&mirror->url, "labelSelector", options->label_selector ?: "");
    query_add(&mirror->url, "fieldSelector", options->field_selector ?: "");
    timer_start(mirror->timer, 0);
    return mirror;
}

json_t *mirror_items(const struct mirror *mirror)
{
    return mirror->items;
}

void mirror_update(struct mirror *mirror, const json_t *object)
{
    AUTO_FREE char *key = key_of(object);
    /* One that is missing may have been deleted since. */
    if (json_object_get(mirror->items, key))
        store(mirror, mirror->items, object, false);
}
