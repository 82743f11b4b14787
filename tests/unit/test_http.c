/* The HTTP server against clients that say too much, too little or nothing. */
#include "unit.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/base/text.h"
#include "smwarden/net/address.h"
#include "smwarden/net/http_client.h"
#include "smwarden/net/http_server.h"

#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

enum {
    BODY_LIMIT = 1000,
    CONNECTION_LIMIT = 40,
    CROWD = 3 * CONNECTION_LIMIT
};

static sd_event *loop;
static struct http_server *server;
static char *address;
static LIST(struct http_request *) kept;

static struct timer *urgent;

static void do_nothing(void *unused)
{
}

/* Takes a whole turn, and makes other work due, which must be done before the next. */
static void dawdle(void)
{
    ck_assert(!timer_running(urgent));
    clock_sleep_ms(2);
    timer_start(urgent, 0);
}

/* Echoes the body, but keeps a request for /keep or /trust unanswered. */
static void handle(struct http_request *request, void *unused)
{
    const char *path = http_path(request);
    if (text_equal(path, "/slow"))
        dawdle();
    if (text_equal(path, "/trust"))
        http_trust(request);
    if (text_equal(path, "/trust") || text_equal(path, "/keep"))
        *LIST_ADD(&kept) = request;
    else
        http_reply(request, 200, "text/plain", http_body(request)->data, http_body(request)->size);
}

static size_t queue_of(const struct http_request *request)
{
    return text_equal(http_path(request), "/keep");
}

static void start(void)
{
    sd_event_new(&loop);
    address = xasprintf("127.0.0.1:%d", free_port());
    struct http_server_options options = {.listen_fd = address_bind(address, SOCK_STREAM, NULL),
                                          .body_limit = BODY_LIMIT,
                                          .connection_limit = CONNECTION_LIMIT,
                                          .handle = handle,
                                          .queues = 2,
                                          .queue_of = queue_of,
                                          .paced = true};
    server = http_server_new(loop, &options, NULL);
    ck_assert_ptr_nonnull(server);
}

/* The test's own time limit ends a wait that is in vain. */
#define RUN_UNTIL(condition) \
    while (!(condition))     \
    sd_event_run(loop, 10000)

static int client(const char *text)
{
    struct address to;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(address_resolve(address, &to, NULL));
    ck_assert_int_eq(connect(fd, (struct sockaddr *)&to.storage, to.size), 0);
    ck_assert(fd_write_all(fd, text, strlen(text)));
    return fd;
}

static bool is_waiting(int fd)
{
    char byte;
    return recv(fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

/* All that the server says before it hangs up. Good until the next call. */
static const char *answer_on(int fd)
{
    static char text[4096];
    size_t size = 0;
    for (ssize_t got = 1; got > 0; size += MAX(got, 0)) {
        RUN_UNTIL(!is_waiting(fd));
        got = read(fd, text + size, sizeof text - 1 - size);
    }
    close(fd);
    text[size] = '\0';
    return text;
}

static void assert_serving(void)
{
    const char *answer = answer_on(client("GET / HTTP/1.0\r\n\r\n"));
    assert_contains(answer, "200 OK");
}

#define POST "POST / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

static const struct {
    const char *before;
    int padding;
    const char *after, *answer;
} sizes[] = {
    {POST "Content-Length: 1000\r\n\r\n", 1000, "", "Content-Length: 1000"},
    {POST "Content-Length: 1001\r\n\r\n", 0, "", "limit of 1000 bytes"},
    {POST "Content-Length: 9999999999999999999\r\n\r\n", 0, "", " 413 "},
    /* Past 64 bits an old libmicrohttpd hangs up without an answer. The server must live on. */
    {POST "Content-Length: 99999999999999999999999\r\n\r\n", 0, "", ""},
    {CHUNKED "3e8\r\n", 1000, "\r\n0\r\n\r\n", "Content-Length: 1000"},
    {CHUNKED "3e9\r\n", 1001, "\r\n0\r\n\r\n", "limit of 1000 bytes"},
    {POST "X-Padding: ", 15 * 1024, "\r\n\r\n", "200 OK"},
    {POST "X-Padding: ", 16 * 1024, "\r\n\r\n", " 431 "},
};

TEST_EACH(a_request_is_served_up_to_each_limit, sizes)
{
    start();
    AUTO_BUF struct buf text = {0};
    buf_puts(&text, sizes[_i].before);
    memset(buf_extend(&text, sizes[_i].padding), 'x', sizes[_i].padding);
    buf_puts(&text, sizes[_i].after);
    const char *answer = answer_on(client(text.data));
    assert_contains(answer, sizes[_i].answer);
    assert_serving();
}
END_TEST

static const char *const stalls[] = {"", "GET / HTTP/1.1\r\nHo", POST "Content-Length: 9\r\n\r\n1",
                                     "GET /keep HTTP/1.0\r\n\r\n"};

TEST_EACH(a_crowd_keeps_out_neither_newcomers_nor_the_trusted, stalls)
{
    start();
    int trusted = client("GET /trust HTTP/1.0\r\n\r\n"), crowd[CROWD];
    RUN_UNTIL(kept.count);
    for (int i = 0; i < CROWD; i++)
        crowd[i] = client(stalls[_i]);
    assert_serving();
    RUN_UNTIL(!is_waiting(crowd[CROWD / 2]));
    ck_assert(is_waiting(crowd[CROWD - 1]));
    http_reply(kept.items[0], 200, "text/plain", "late", 4);
    const char *answer = answer_on(trusted);
    assert_contains(answer, "late");
    http_server_free(server);
}
END_TEST

TEST(it_listens_again_after_a_full_house_has_left_at_once)
{
    start();
    int crowd[CROWD], count = CONNECTION_LIMIT + 16;
    for (int i = 0; i < count; i++)
        crowd[i] = client("");
    while (sd_event_run(loop, 0) > 0)
        continue;
    for (int i = 0; i < count; i++)
        close(crowd[i]);
    assert_serving();
}
END_TEST

TEST(unfinished_bodies_are_held_up_to_a_sum)
{
    start();
    AUTO_FREE char *text = xasprintf(POST "Content-Length: 1000\r\n\r\n%0999d", 0);
    int senders[HTTP_BODIES_HELD + 1];
    for (int i = 0; i <= HTTP_BODIES_HELD; i++)
        senders[i] = client(text);
    ck_assert_str_eq(answer_on(senders[0]), "");
    for (int i = 1; i <= HTTP_BODIES_HELD; i++) {
        ck_assert(fd_write_all(senders[i], "0", 1));
        const char *answer = answer_on(senders[i]);
        assert_contains(answer, "200 OK");
    }
}
END_TEST

TEST(a_queue_has_few_requests_unanswered_and_serves_the_rest_in_time)
{
    start();
    int askers[20];
    for (size_t i = 0; i < ARRAY_LEN(askers); i++)
        askers[i] = client("GET /keep HTTP/1.0\r\n\r\n");
    RUN_UNTIL(kept.count >= 8);
    assert_serving();
    ck_assert_int_eq(kept.count, 8);
    for (size_t i = 0; i < ARRAY_LEN(askers); i++) {
        RUN_UNTIL(kept.count > i);
        http_reply(kept.items[i], 200, "text/plain", "", 0);
    }
    for (size_t i = 0; i < ARRAY_LEN(askers); i++) {
        const char *answer = answer_on(askers[i]);
        assert_contains(answer, "200 OK");
    }
}
END_TEST

TEST(the_loop_does_its_own_work_between_slow_requests)
{
    start();
    urgent = timer_new(loop, do_nothing, NULL);
    int askers[20];
    for (size_t i = 0; i < ARRAY_LEN(askers); i++)
        askers[i] = client("GET /slow HTTP/1.0\r\n\r\n");
    for (size_t i = 0; i < ARRAY_LEN(askers); i++) {
        const char *answer = answer_on(askers[i]);
        assert_contains(answer, "200 OK");
    }
}
END_TEST

static struct {
    long status;
    struct error error;
    bool done;
} outcome;

static void keep_outcome(struct http_result *result, void *unused)
{
    outcome = (__typeof__(outcome)){result->status, result->error, true};
}

static const struct {
    const char *scheme;
    size_t reply_limit;
    long status;
    const char *error;
} calls[] = {{"http", 5, 200, ""},
             {"http", 4, 0, "larger than 4 bytes"},
             {"gopher", 5, 0, "Unsupported protocol"}};

TEST_EACH(the_client_ignores_proxies_and_refuses_long_replies_and_other_protocols, calls)
{
    start();
    AUTO_FREE char *url = xasprintf("%s://%s/", calls[_i].scheme, address);
    AUTO_FREE char *proxy = xasprintf("http://127.0.0.1:%d", free_port());
    setenv("http_proxy", proxy, true);
    unsetenv("no_proxy");
    unsetenv("NO_PROXY");
    struct http_client *caller = http_client_new(loop);
    struct http_call call = {.url = url,
                             .body = "hello",
                             .body_size = 5,
                             .timeout_ms = 20000,
                             .reply_limit = calls[_i].reply_limit};
    http_client_send(caller, &call, keep_outcome, NULL);
    run_until(loop, &outcome.done);
    ck_assert_int_eq(outcome.status, calls[_i].status);
    assert_contains(outcome.error.text, calls[_i].error);
    http_client_free(caller);
}
END_TEST

static sem_t resolver_may_answer;

/* The resolver, for libcurl too. It knows the names under .test, and hangs on one of them. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (text_equal(name, "hung.test"))
        sem_wait(&resolver_may_answer);
    /* libcurl gives a service. It must be handed addresses, and look up no name itself. */
    if (text_equal(name, "unknown.test") || (service && strstr(name, ".test")))
        return EAI_NONAME;
    return real(strstr(name, ".test") ? "127.0.0.1" : name, service, req, pai);
}

static struct http_call call_to(const char *name)
{
    static char url[100];
    snprintf(url, sizeof url, "http://%s%s/", name, strchr(address, ':'));
    return (struct http_call){.url = url, .timeout_ms = 20000};
}

static void ask(struct http_client *caller, struct http_call call)
{
    outcome.done = false;
    http_client_send(caller, &call, keep_outcome, NULL);
    run_until(loop, &outcome.done);
}

TEST(a_hung_name_look_up_blocks_nothing)
{
    start();
    sem_init(&resolver_may_answer, 0, 0);
    struct http_client *caller = http_client_new(loop);
    struct http_call hung = call_to("hung.test");
    hung.connect_timeout_ms = 50;
    ask(caller, hung);
    assert_contains(outcome.error.text, "resolve host");
    struct http_result waited;
    http_call_wait(&hung, &waited);
    assert_contains(waited.error.text, "resolve host");

    hung.connect_timeout_ms = 0;
    http_client_send(caller, &hung, NULL, NULL);
    ask(caller, call_to("known.test"));
    ck_assert_int_eq(outcome.status, 200);
    ask(caller, call_to("unknown.test"));
    assert_contains(outcome.error.text, "resolve host");
    http_client_free(caller);

    /* The late answers go nowhere. */
    for (int i = 0; i < 3; i++)
        sem_post(&resolver_may_answer);
    CLEANUP(sd_event_unrefp) sd_event *waiting_loop = NULL;
    sd_event_default(&waiting_loop);
    while (loop_offloads_running()) {
        sd_event_run(loop, 1000);
        sd_event_run(waiting_loop, 1000);
    }
}
END_TEST
