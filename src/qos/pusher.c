#include "smwarden/qos/pusher.h"

#include "smwarden/base/clock.h"
#include "smwarden/net/http_client.h"
#include "smwarden/qos/document.h"

#include <search.h>
#include <sys/queue.h>

enum {
    FIRST_BACKOFF_MS = 100,
    LONGEST_BACKOFF_MS = 30000,
    GIVE_UP_MS = 10 * 60 * 1000,
    CROWDED_HOSTS = 65536, /* more than a subnet has; then no host is kept just to be told */
    RETRY_SCAN_MS = 50,
    STARTS_PER_TURN = 32 /* then the loop gets on with other work */
};

enum window_kind {
    WINDOW_LIVE,
    WINDOW_FAILING,
    WINDOWS
};

static const struct {
    int64_t connect_ms, total_ms;
} patience[WINDOWS] = {{400, 1000}, {3000, 10000}};

TAILQ_HEAD(host_queue, host);

/* Documents are numbered from 1 as they are published. */
struct host {
    char *name; /* first, so that the address of a name can stand for a host in a search */
    struct pusher *pusher;
    uint64_t needs, has, sending;
    int uses;
    unsigned failures;
    int64_t behind_since, retry_at;
    char *error;
    struct host_queue *queue; /* the one that it is in, or NULL */
    TAILQ_ENTRY(host) link, all_link;
};

struct window {
    struct host_queue waiting;
    unsigned open, limit;
};

struct pusher {
    struct pusher_options options;
    char *url_template, *ca_file;
    struct http_client *client;
    struct timer *timer;
    struct buf document;
    uint64_t number;
    void *by_name;
    struct host_queue all, backing_off;
    struct window windows[WINDOWS];
    int64_t next_scan;
    struct pusher_counts counts;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static struct host *find(const struct pusher *pusher, const char *name)
{
    struct host **found = tfind(&name, &pusher->by_name, compare_names);
    return found ? *found : NULL;
}

static bool is_behind(const struct host *host)
{
    return host->has < host->needs;
}

static void move_to(struct host *host, struct host_queue *queue)
{
    if (host->queue)
        TAILQ_REMOVE(host->queue, host, link);
    host->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, host, link);
}

static void forget(struct host *host)
{
    struct pusher *pusher = host->pusher;
    move_to(host, NULL);
    TAILQ_REMOVE(&pusher->all, host, all_link);
    tdelete(host, &pusher->by_name, compare_names);
    pusher->counts.hosts--;
    pusher->counts.behind -= is_behind(host);
    free(host->name);
    free(host->error);
    free(host);
}

/* Queues the host if it has something to get, or frees it if nobody cares for it any more. */
static void review(struct host *host)
{
    struct pusher *pusher = host->pusher;
    bool hopeless = (host->failures && clock_ms() - host->behind_since > GIVE_UP_MS) ||
                    pusher->counts.hosts > CROWDED_HOSTS;
    if (host->sending)
        return;
    if (host->uses <= 0 && (!is_behind(host) || hopeless)) {
        forget(host);
    } else if (is_behind(host) && !host->queue && host->needs <= pusher->number) {
        move_to(host,
                host->failures ? &pusher->backing_off : &pusher->windows[WINDOW_LIVE].waiting);
        timer_start_by(pusher->timer, 0);
    }
}

static void require(struct host *host, uint64_t number)
{
    if (!is_behind(host) && number > host->has) {
        host->behind_since = clock_ms();
        host->pusher->counts.behind++;
    }
    host->needs = MAX(host->needs, number);
}

static void note_failure(struct host *host, const struct http_result *result)
{
    json_auto_t *reply = json_read_bounded(buf_text(&result->body), result->body.size, 1, NULL);
    int64_t backoff = MIN((int64_t)FIRST_BACKOFF_MS << MIN(host->failures, 16), LONGEST_BACKOFF_MS);
    host->failures++;
    host->pusher->counts.failed++;
    /* Scattered, so that hosts that failed together do not return together. */
    host->retry_at = clock_ms() + backoff / 2 + (int64_t)(random_u64() % (backoff / 2));
    host->error = !result->status ? xstrdup(result->error.text)
                  : result->status == 409
                      ? xstrdup("it holds a newer document")
                      : xasprintf("HTTP %ld %.200s", result->status, json_get_text(reply, "error"));
}

static void on_reply(struct http_result *result, void *context)
{
    struct host *host = context;
    struct pusher *pusher = host->pusher;
    pusher->windows[host->failures ? WINDOW_FAILING : WINDOW_LIVE].open--;
    free(host->error);
    host->error = NULL;
    if (result->status == 200) {
        bool was_behind = is_behind(host);
        host->has = host->sending;
        host->failures = 0;
        pusher->counts.delivered++;
        pusher->counts.behind -= was_behind && !is_behind(host);
    } else {
        note_failure(host, result);
    }
    host->sending = 0;
    review(host);
    timer_start_by(pusher->timer, 0);
    if (result->status == 409 && pusher->options.outdated)
        pusher->options.outdated(buf_text(&result->body), result->body.size,
                                 pusher->options.context);
}

static void send_to(struct host *host, enum window_kind kind)
{
    struct pusher *pusher = host->pusher;
    AUTO_FREE char *url = text_replace(pusher->url_template, "{host}", host->name);
    struct http_call call = {.method = "PUT",
                             .url = url,
                             .ca_file = pusher->ca_file,
                             .content_type = QOS_DOCUMENT_TYPE,
                             .body = pusher->document.data,
                             .body_size = pusher->document.size,
                             .timeout_ms = patience[kind].total_ms,
                             .connect_timeout_ms = patience[kind].connect_ms,
                             .reply_limit = QOS_DOCUMENT_LIMIT,
                             .close = true};
    move_to(host, NULL);
    host->sending = pusher->number;
    pusher->windows[kind].open++;
    http_client_send(pusher->client, &call, on_reply, host);
}

static void wake_rested(struct pusher *pusher)
{
    int64_t now = clock_ms();
    if (now < pusher->next_scan)
        return;
    pusher->next_scan = now + RETRY_SCAN_MS;
    for (struct host *host = TAILQ_FIRST(&pusher->backing_off), *next; host; host = next) {
        next = TAILQ_NEXT(host, link);
        if (host->retry_at <= now)
            move_to(host, &pusher->windows[WINDOW_FAILING].waiting);
    }
}

static void pump(void *context)
{
    struct pusher *pusher = context;
    wake_rested(pusher);
    for (int kind = 0; kind < WINDOWS; kind++) {
        struct window *window = &pusher->windows[kind];
        for (int starts = 0; window->open < window->limit && !TAILQ_EMPTY(&window->waiting);) {
            if (++starts > STARTS_PER_TURN) {
                timer_start_by(pusher->timer, 1);
                break;
            }
            send_to(TAILQ_FIRST(&window->waiting), kind);
        }
    }
    if (!TAILQ_EMPTY(&pusher->backing_off))
        timer_start_by(pusher->timer, RETRY_SCAN_MS);
}

struct pusher *pusher_new(sd_event *loop, const struct pusher_options *options)
{
    struct pusher *pusher = xcalloc(1, sizeof *pusher);
    int length = (int)strlen(options->url_template);
    length -= length && options->url_template[length - 1] == '/';
    pusher->options = *options;
    pusher->url_template = xasprintf("%.*s" QOS_DOCUMENT_PATH, length, options->url_template);
    pusher->ca_file = options->ca_file ? xstrdup(options->ca_file) : NULL;
    pusher->client = http_client_new(loop);
    pusher->timer = timer_new(loop, pump, pusher);
    pusher->windows[WINDOW_LIVE].limit = MAX(options->concurrency, 1);
    pusher->windows[WINDOW_FAILING].limit = MAX(options->concurrency / 4, 1);
    TAILQ_INIT(&pusher->all);
    TAILQ_INIT(&pusher->backing_off);
    for (int kind = 0; kind < WINDOWS; kind++)
        TAILQ_INIT(&pusher->windows[kind].waiting);
    return pusher;
}

void pusher_free(struct pusher *pusher)
{
    if (!pusher)
        return;
    http_client_free(pusher->client);
    for (struct host *host = TAILQ_FIRST(&pusher->all), *next; host; host = next) {
        next = TAILQ_NEXT(host, all_link);
        forget(host);
    }
    timer_free(pusher->timer);
    buf_free(&pusher->document);
    free(pusher->url_template);
    free(pusher->ca_file);
    free(pusher);
}

void pusher_publish(struct pusher *pusher, const char *document, size_t size, bool for_all)
{
    buf_truncate(&pusher->document, 0);
    buf_add(&pusher->document, document, size);
    pusher->number++;
    for (struct host *host = TAILQ_FIRST(&pusher->all), *next; host; host = next) {
        next = TAILQ_NEXT(host, all_link);
        if (for_all)
            require(host, pusher->number);
        if (is_behind(host))
            review(host);
    }
}

static struct host *find_or_add(struct pusher *pusher, const char *name)
{
    struct host *host = find(pusher, name);
    if (host)
        return host;
    host = xcalloc(1, sizeof *host);
    *host = (struct host){.name = xstrdup(name), .pusher = pusher};
    if (!tsearch(host, &pusher->by_name, compare_names))
        abort();
    TAILQ_INSERT_TAIL(&pusher->all, host, all_link);
    pusher->counts.hosts++;
    require(host, MAX(pusher->number, 1));
    return host;
}

void pusher_hold(struct pusher *pusher, const struct hostlist *hosts, int change)
{
    LIST_EACH(name, hosts) {
        struct host *host = find_or_add(pusher, *name);
        host->uses += change;
        /* A host that is given new work has probably come back. */
        if (change > 0)
            host->retry_at = 0;
        review(host);
    }
}

void pusher_touch(struct pusher *pusher, const struct hostlist *hosts)
{
    LIST_EACH(name, hosts) {
        struct host *host = find_or_add(pusher, *name);
        require(host, pusher->number + 1);
        move_to(host, NULL);
    }
}

bool pusher_settled(const struct pusher *pusher, const struct hostlist *hosts)
{
    /* From the end, where the hosts that are served last are. */
    for (size_t i = hosts->count; i-- > 0;) {
        const struct host *host = find(pusher, hosts->items[i]);
        if (host && is_behind(host) && !host->failures)
            return false;
    }
    return true;
}

bool pusher_serves(const struct pusher *pusher, const char *host)
{
    return find(pusher, host);
}

void pusher_behind_among(const struct pusher *pusher, const struct hostlist *hosts,
                         struct hostlist *behind)
{
    LIST_EACH(name, hosts) {
        const struct host *host = find(pusher, *name);
        if (host && is_behind(host))
            hostlist_add(behind, *name);
    }
}

json_t *pusher_behind(const struct pusher *pusher, size_t limit, struct hostlist *names)
{
    json_t *list = json_array();
    const struct host *host;
    TAILQ_FOREACH(host, &pusher->all, all_link)
    {
        if (is_behind(host))
            hostlist_add(names, host->name);
    }
    hostlist_sort(names);
    for (size_t i = 0; i < MIN(names->count, limit) && (host = find(pusher, names->items[i])); i++)
        json_array_append_new(list,
                              json_pack("{ss si so so}", "host", host->name, "failures",
                                        host->failures, "error", json_text(host->error), "seconds",
                                        json_seconds(clock_ms() - host->behind_since)));
    return list;
}

struct pusher_counts pusher_count(const struct pusher *pusher)
{
    return pusher->counts;
}
