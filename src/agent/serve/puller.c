#include "smwarden/agent/puller.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/net/http_client.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SOURCE_LIMIT = 2 * AGENT_LEADER_LIMIT,
    WAITER_LIMIT = 256,
    CONNECT_MS = 700, /* leaves time to ask another member while a hook waits */
    PULL_MS = 5000,
    FIRST_RETRY_MS = 500
};

struct source {
    struct puller *puller;
    char *url;                          /* NULL in a free slot */
    char rail[QOS_CLUSTER_LONGEST + 1]; /* "" until known */
    bool configured, preferred, failed, busy, asked;
    int64_t asked_at;
};

struct puller {
    struct store *store;
    const struct puller_options *options;
    struct http_client *client;
    struct source sources[SOURCE_LIMIT];
    struct timer *next_round, *hooks_deadline;
    sd_event_source *listener;
    int waiters[WAITER_LIMIT];
    size_t waiter_count;
    int64_t retry_ms;
    bool answered; /* in this round */
};

#define EACH_SOURCE(item, puller) \
    for (struct source *item = (puller)->sources; item < (puller)->sources + SOURCE_LIMIT; item++)

static http_done_fn on_reply;

static struct source *source_for(struct puller *puller, const char *url)
{
    size_t length = strlen(url);
    AUTO_FREE char *plain = xmemdup(url, length - (length && url[length - 1] == '/'));
    struct source *vacant = NULL;
    EACH_SOURCE(source, puller) {
        if (text_equal(source->url, plain))
            return source;
        vacant = vacant || source->url ? vacant : source;
    }
    if (vacant)
        *vacant = (struct source){.puller = puller, .url = xstrdup(plain)};
    return vacant;
}

/* Documents name their rail's members, so one address, or one push, is enough to find them all. */
static void learn_members(struct puller *puller)
{
    bool listed[SOURCE_LIMIT] = {0};
    LIST_EACH(rail, &puller->store->rails) {
        JSON_EACH(url, rail->members) {
            struct source *source = source_for(puller, json_string_value(url) ?: "");
            if (!source)
                break;
            TEXT_COPY(source->rail, rail->name);
            listed[source - puller->sources] = true;
        }
    }
    EACH_SOURCE(source, puller) {
        if (!listed[source - puller->sources] && !source->configured && !source->busy) {
            free(source->url);
            *source = (struct source){0};
        }
    }
}

static void call(struct source *source, const char *query, const struct buf *body,
                 http_done_fn *done)
{
    AUTO_FREE char *url = xasprintf("%s" QOS_DOCUMENT_PATH "%s", source->url, query);
    struct http_call request = {.method = body ? "PUT" : "GET",
                                .url = url,
                                .ca_file = source->puller->options->ca_file,
                                .content_type = QOS_DOCUMENT_TYPE,
                                .body = body ? body->data : NULL,
                                .body_size = body ? body->size : 0,
                                .timeout_ms = PULL_MS,
                                .connect_timeout_ms = CONNECT_MS,
                                .reply_limit = QOS_DOCUMENT_LIMIT,
                                .close = true}; /* a member cannot keep one for every host */
    http_client_send(source->puller->client, &request, done, source);
}

/* Whether its rail is asked through another member. */
static bool another_is_preferred(struct source *source)
{
    EACH_SOURCE(other, source->puller) {
        if (other != source && other->preferred && text_equal(other->rail, source->rail))
            return true;
    }
    return false;
}

/* The leader learns who we are and which keys we trust, so that it can vouch for a change of key.
 */
static void write_query(const struct source *source, struct buf *query)
{
    const struct store *store = source->puller->store;
    const struct rail *rail = store_find(store, source->rail);
    buf_printf(query, "?nameless=1&host=%s&keys=", source->puller->options->host);
    for (size_t i = 0; i < store->keyring->count; i++) {
        const struct trusted_key *key = &store->keyring->keys[i];
        if (!*key->rail || !rail || text_equal(key->rail, rail->name))
            buf_printf(query, "%s,", key_id(key->public).text);
    }
    if (rail)
        buf_printf(query, "&have=%s.%" PRId64 ".%" PRId64, rail->name, rail->version.epoch,
                   rail->version.generation);
    buf_puts(query, buf_text(&store->report));
}

static void ask_those_needed(struct puller *puller)
{
    EACH_SOURCE(source, puller) {
        if (!source->url || source->busy || source->asked || another_is_preferred(source))
            continue;
        AUTO_BUF struct buf query = {0};
        write_query(source, &query);
        source->busy = source->asked = true;
        source->asked_at = clock_ms();
        call(source, query.data, NULL, on_reply);
    }
}

static void release_waiters(void *context)
{
    struct puller *puller = context;
    while (puller->waiter_count)
        close(puller->waiters[--puller->waiter_count]);
    timer_stop(puller->hooks_deadline);
}

static void release_if_done(struct puller *puller)
{
    EACH_SOURCE(source, puller) {
        if (source->busy && !another_is_preferred(source) && (!source->failed || !puller->answered))
            return;
    }
    release_waiters(puller);
}

static void ignore_reply(struct http_result *result, void *source)
{
}

static bool take_reply(struct source *source, struct http_result *result)
{
    const struct rail *rail = NULL;
    if (result->status == 204 && *source->rail)
        return true;
    if (result->status && result->status != 200) {
        json_auto_t *reply = json_read_bounded(buf_text(&result->body), result->body.size, 1, NULL);
        error_set(&result->error, "HTTP %ld %s", result->status, json_get_text(reply, "error"));
    }
    if (result->status != 200)
        return false;
    enum store_outcome outcome = store_offer(source->puller->store, buf_text(&result->body),
                                             result->body.size, &rail, &result->error);
    if (outcome <= STORE_OLDER)
        TEXT_COPY(source->rail, rail->name);
    /* The leader may have lost its state, and can then go past our version. */
    if (outcome == STORE_OLDER)
        call(source, "", &rail->text, ignore_reply);
    return outcome < STORE_OLDER;
}

/* Scattered, so that hosts that started together do not ask together for ever. */
static int64_t scatter(int64_t ms)
{
    return ms - (int64_t)(random_u64() % (ms / 4 + 1));
}

static void on_reply(struct http_result *result, void *context)
{
    struct source *source = context;
    struct puller *puller = source->puller;
    bool good = take_reply(source, result);
    if (!good && !source->failed)
        log_warning("%s: %s", source->url, result->error.text);
    else if (good && source->failed)
        log_info("%s answers again", source->url);
    source->busy = false;
    source->failed = !good;
    source->preferred = good && !another_is_preferred(source);
    puller->answered |= good;
    if (good && !another_is_preferred(source))
        puller->retry_ms = FIRST_RETRY_MS;
    if (!good) {
        ask_those_needed(puller);
        if (!puller->answered)
            timer_start_by(puller->next_round, scatter(puller->retry_ms));
    }
    release_if_done(puller);
}

static void begin_round(void *context)
{
    struct puller *puller = context;
    int64_t interval = puller->options->interval_ms;
    if (!puller->answered)
        puller->retry_ms = MIN(puller->retry_ms * 2, interval);
    puller->answered = false;
    timer_start(puller->next_round, scatter(interval));
    learn_members(puller);
    EACH_SOURCE(source, puller) {
        source->asked = false;
        /* Long silent: its host may have frozen. */
        source->preferred &= !source->busy || clock_ms() - source->asked_at < CONNECT_MS;
    }
    ask_those_needed(puller);
    release_if_done(puller);
}

static int on_hook(sd_event_source *listener, int fd, uint32_t events, void *context)
{
    struct puller *puller = context;
    int waiter = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    if (waiter < 0)
        return 0;
    if (puller->waiter_count == WAITER_LIMIT)
        release_waiters(puller);
    puller->waiters[puller->waiter_count++] = waiter;
    timer_start_by(puller->hooks_deadline, AGENT_REFRESH_MS);
    timer_start(puller->next_round, 0);
    if (puller->store->changed)
        puller->store->changed(puller->store->context);
    return 0;
}

/* Soon rather than at once, since the call that brought the news may be under way. */
void puller_ask_now(struct puller *puller)
{
    timer_start_by(puller->next_round, scatter(FIRST_RETRY_MS));
}

static int listen_for_hooks(const char *dir, struct error *error)
{
    AUTO_CLOSE int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct sockaddr_un address = agent_socket_address(dir_fd);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    unlink(address.sun_path);
    /* Hooks run as the job's user. */
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        chmod(address.sun_path, 0666) != 0 || listen(fd, WAITER_LIMIT) != 0) {
        error_set(error, "cannot listen in %s: %m", dir);
        fd_close(&fd);
    }
    return fd;
}

struct puller *puller_new(sd_event *loop, struct store *store, const struct puller_options *options,
                          struct error *error)
{
    int fd = listen_for_hooks(store->dir, error);
    if (fd < 0)
        return NULL;
    struct puller *puller = xcalloc(1, sizeof *puller);
    puller->store = store;
    puller->options = options;
    puller->client = http_client_new(loop);
    puller->next_round = timer_new(loop, begin_round, puller);
    puller->hooks_deadline = timer_new(loop, release_waiters, puller);
    puller->retry_ms = FIRST_RETRY_MS / 2;
    puller->listener = loop_watch(loop, fd, on_hook, puller);
    sd_event_source_set_io_fd_own(puller->listener, true);
    for (size_t i = 0; i < options->leader_count; i++) {
        struct source *source = source_for(puller, options->leaders[i]);
        if (source)
            source->configured = true;
    }
    timer_start(puller->next_round, 0);
    return puller;
}

void puller_free(struct puller *puller)
{
    if (!puller)
        return;
    release_waiters(puller);
    http_client_free(puller->client);
    sd_event_source_disable_unref(puller->listener);
    timer_free(puller->next_round);
    timer_free(puller->hooks_deadline);
    EACH_SOURCE(source, puller)
        free(source->url);
    free(puller);
}
