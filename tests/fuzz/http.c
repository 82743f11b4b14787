/* Bytes sent to the real HTTP server, behind which a member takes sealed calls. */
#include "targets.h"

#include "../../src/cluster/links.h"
#include "smwarden/base/file.h"

#include <assert.h>
#include <unistd.h>

enum {
    BODY_LIMIT = 512,
    LONGEST_INPUT = 32768 /* fits a socket's buffer */
};

static struct keyring keyring = {.count = 1};
static struct peer members[] = {{.name = "a"}, {.name = "b"}};
static struct peers peers = {
    .keyring = &keyring, .cluster = "c", .count = 2, .members = members, .boot = 1};
static struct address listener = {.size = sizeof listener.storage};
static int calls_served;

static void echo(struct peer_call *call, void *unused)
{
    calls_served++;
    peer_answer(call, call->data.data, call->data.size);
}

static void handle(struct http_request *request, void *unused)
{
    assert(http_body(request)->size <= BODY_LIMIT);
    peers_serve(&peers, request);
}

static void start(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    /* Given no name, the kernel chooses a free one. */
    if (bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) != 0 ||
        listen(fd, 1) != 0 ||
        getsockname(fd, (struct sockaddr *)&listener.storage, &listener.size) != 0)
        abort();
    sd_event_new(&peers.loop);
    peers_provide(&peers, "echo", echo, NULL);
    struct http_server_options options = {
        .listen_fd = fd, .body_limit = BODY_LIMIT, .connection_limit = 4, .handle = handle};
    http_server_new(peers.loop, &options, NULL);
}

/* Sends, and lets the server do all that it will. */
static void send_whole(const void *data, size_t size)
{
    if (!peers.loop)
        start();
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(fd, (struct sockaddr *)&listener.storage, listener.size) != 0 ||
        !fd_write_all(fd, data, MIN(size, LONGEST_INPUT)))
        abort();
    while (sd_event_run(peers.loop, 0) > 0)
        continue;
    close(fd);
    while (sd_event_run(peers.loop, 0) > 0)
        continue;
}

/* Nothing passes for a call without the key. */
static void fuzz_http(char *data, size_t size)
{
    calls_served = 0;
    send_whole(data, size);
    assert(!calls_served);
}

/* The input is sealed with the right key, and sent twice. */
static void fuzz_call(char *data, size_t size)
{
    AUTO_BUF struct buf sealed = {0}, request = {0};
    members[1].session = (struct session){.last.boot = 2};
    peers_seal(&peers, "call", 0, &(struct buf){data, size, 0}, &sealed);
    buf_printf(&request, "POST / HTTP/1.0\r\nContent-Length: %zu\r\n\r\n", sealed.size);
    buf_add(&request, sealed.data, sealed.size);
    calls_served = 0;
    send_whole(request.data, request.size);
    send_whole(request.data, request.size);
    assert(calls_served <= 1);
}

FUZZ_TARGET(http, "http",
            "GET /a%20b?c=d HTTP/1.1\r\nHost: h\r\n\r\n"
            "PUT / HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\nab"
            "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
            NULL);
FUZZ_TARGET(call, "call",
            "{\"protocol\":1,\"from\":\"b\",\"boot\":2,\"to_boot\":1,\"serial\":5,\"method\":"
            "\"echo\"}\ndata",
            NULL);
