#include "smwarden/base/file.h"
#include "smwarden/base/text.h"
#include "smwarden/net/address.h"
#include "smwarden/net/http_server.h"
#include "smwarden/qos/pusher.h"
#include "unit.h"

/* One server plays every host, by the first word of its name. */
static struct {
    sd_event *loop;
    struct http_server *server;
    struct pusher *pusher;
    struct hostlist awaited;
    json_t *received; /* host to document */
    int hung, refusals;
    bool outdated;
} rig;

static void handle(struct http_request *request, void *context)
{
    AUTO_FREE char *host = xmemdup(http_path(request) + 1, strcspn(http_path(request) + 1, "/"));
    if (text_after(host, "hung")) {
        http_trust(request); /* or a few would stop the whole server */
        rig.hung++;
    } else if (text_after(host, "ahead")) {
        http_reply(request, 409, "text/plain", "newer", 5);
    } else if (text_after(host, "flaky") && rig.refusals++ < 2) {
        http_reply_error(request, 500, "disk full");
    } else {
        json_object_set_new(rig.received, host, json_string(buf_text(http_body(request))));
        http_reply_json(request, 200, json_object());
    }
}

static bool all_current(void)
{
    AUTO_HOSTLIST struct hostlist behind = {0};
    pusher_behind_among(rig.pusher, &rig.awaited, &behind);
    return !behind.count;
}

static void outdated(const char *document, size_t size, void *context)
{
    rig.outdated = text_equal(document, "newer");
}

static void start(void)
{
    AUTO_FREE char *address = xasprintf("127.0.0.1:%d", free_port());
    AUTO_FREE char *url = xasprintf("http://%s/{host}/", address);
    sd_event_new(&rig.loop);
    rig.received = json_object();
    struct http_server_options server = {.listen_fd = address_bind(address, SOCK_STREAM, NULL),
                                         .body_limit = 100,
                                         .connection_limit = 200,
                                         .handle = handle};
    rig.server = http_server_new(rig.loop, &server, NULL);
    rig.pusher = pusher_new(rig.loop, &(struct pusher_options){url, NULL, 8, outdated, 0});
}

static void stop(void)
{
    pusher_free(rig.pusher);
    http_server_free(rig.server);
    sd_event_unref(rig.loop);
    json_decref(rig.received);
    hostlist_free(&rig.awaited);
}

static const struct hostlist *hosts(const char *list)
{
    hostlist_free(&rig.awaited);
    ck_assert(hostlist_expand(list, 1000, &rig.awaited, NULL));
    return &rig.awaited;
}

static void await_current(const char *list)
{
    hosts(list);
    while (!all_current())
        sd_event_run(rig.loop, 100000);
}

TEST(a_change_goes_only_to_the_hosts_concerned)
{
    start();
    pusher_hold(rig.pusher, hosts("n[1-40]"), 1);
    pusher_publish(rig.pusher, "one", 3, false);
    await_current("n[1-40]");
    pusher_touch(rig.pusher, hosts("n[1-2]"));
    pusher_hold(rig.pusher, hosts("n2"), -1);
    pusher_publish(rig.pusher, "two", 3, false);
    await_current("n[1-2]");
    ck_assert_str_eq(json_get_text(rig.received, "n2"), "two");
    ck_assert_str_eq(json_get_text(rig.received, "n3"), "one");
    ck_assert_int_eq(pusher_count(rig.pusher).hosts, 39);
    pusher_publish(rig.pusher, "three", 5, true);
    await_current("n[1-40]");
    ck_assert_str_eq(json_get_text(rig.received, "n3"), "three");
    ck_assert_int_eq(pusher_count(rig.pusher).behind, 0);
    stop();
}
END_TEST

TEST(hung_hosts_keep_to_their_own_window)
{
    start();
    pusher_hold(rig.pusher, hosts("hung[1-16],n[1-20]"), 1);
    pusher_publish(rig.pusher, "one", 3, false);
    await_current("n[1-20]");
    while (!pusher_settled(rig.pusher, hosts("hung[1-16]")))
        sd_event_run(rig.loop, 100000);
    pusher_publish(rig.pusher, "two", 3, true);
    await_current("n[1-20]");
    /* Each had one try among the live hosts, and then only two at a time. */
    ck_assert_int_le(rig.hung, 16 + 2);
    AUTO_HOSTLIST struct hostlist names = {0};
    json_auto_t *behind = pusher_behind(rig.pusher, 3, &names);
    ck_assert_int_eq(names.count, 16);
    ck_assert_int_eq(json_array_size(behind), 3);
    assert_contains(json_get_text(json_array_get(behind, 0), "error"), "Timeout");
    stop();
}
END_TEST

TEST(a_failing_host_is_tried_again_and_a_newer_document_is_handed_up)
{
    start();
    pusher_hold(rig.pusher, hosts("flaky,ahead"), 1);
    pusher_publish(rig.pusher, "one", 3, false);
    await_current("flaky");
    run_until(rig.loop, &rig.outdated);
    ck_assert_int_eq(rig.refusals, 3);
    ck_assert_int_eq(pusher_count(rig.pusher).behind, 1);
    stop();
}
END_TEST
