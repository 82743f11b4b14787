#include "unit.h"

#include "smwarden/net/address.h"
#include "smwarden/net/http_client.h"
#include "smwarden/net/http_server.h"
#include "smwarden/net/key.h"

#include <sys/stat.h>

static struct cluster_key new_key(const char *name)
{
    struct cluster_key key;
    ck_assert(key_generate(scratch_path(name), NULL));
    ck_assert(key_load(scratch_path(name), &key, NULL));
    return key;
}

TEST(a_sealed_message_opens_only_whole_and_with_its_key_and_purpose)
{
    struct cluster_key key = new_key("a"), other = new_key("b");
    AUTO_BUF struct buf sealed = {0}, opened = {0};
    key_seal(&key, "greeting", "hello", 5, &sealed);
    ck_assert_ptr_null(memmem(sealed.data, sealed.size, "hello", 5));
    ck_assert(!key_open(&other, "greeting", sealed.data, sealed.size, &opened));
    ck_assert(!key_open(&key, "order", sealed.data, sealed.size, &opened));
    for (size_t i = 0; i < sealed.size; i++) {
        sealed.data[i] ^= 1;
        ck_assert(!key_open(&key, "greeting", sealed.data, sealed.size, &opened));
        sealed.data[i] ^= 1;
        ck_assert(!key_open(&key, "greeting", sealed.data, i, &opened));
    }
    ck_assert(key_open(&key, "greeting", sealed.data, sealed.size, &opened));
    ck_assert_str_eq(buf_text(&opened), "hello");
}
END_TEST

TEST(the_public_file_verifies_signatures)
{
    struct cluster_key key = new_key("a");
    uint8_t public[KEY_SIZE], signature[SIGNATURE_SIZE];
    ck_assert(key_load_public(scratch_path("a.pub"), public, NULL));
    key_sign(&key, "text", 4, signature);
    ck_assert(key_verify(public, "text", 4, signature));
    ck_assert(!key_verify(public, "next", 4, signature));
}
END_TEST

TEST(a_key_is_kept_private_and_never_overwritten)
{
    struct cluster_key key = new_key("a");
    struct error error;
    ck_assert(!key_generate(scratch_path("a"), &error));
    assert_contains(error.text, "exists");
    chmod(scratch_path("a"), 0644);
    ck_assert(!key_load(scratch_path("a"), &key, &error));
    assert_contains(error.text, "world-readable");
}
END_TEST

struct exchange {
    struct timer *later;
    struct http_request *request;
    bool done;
    long status;
    char *body;
};

static void echo(void *context)
{
    struct http_request *request = ((struct exchange *)context)->request;
    http_reply(request, 200, "text/plain", http_body(request)->data, http_body(request)->size);
}

static void answer_later(struct http_request *request, void *context)
{
    struct exchange *exchange = context;
    exchange->request = request;
    timer_start(exchange->later, 5);
}

static void keep_result(struct http_result *result, void *context)
{
    struct exchange *exchange = context;
    exchange->done = true;
    exchange->status = result->status;
    exchange->body = buf_take(&result->body);
}

static const struct {
    const char *sent;
    long status;
    const char *answer;
} posts[] = {{"12345678", 200, "12345678"}, {"123456789", 413, "limit of 8 bytes"}};

TEST_EACH(bodies_are_served_up_to_the_limit, posts)
{
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    sd_event_new(&loop);
    struct exchange exchange = {.later = timer_new(loop, echo, &exchange)};
    struct http_server_options options = {.listen_fd =
                                              address_listen_unix(scratch_path("socket"), NULL),
                                          .body_limit = 8,
                                          .connection_limit = 4,
                                          .handle = answer_later,
                                          .context = &exchange};
    struct http_server *server = http_server_new(loop, &options, NULL);
    struct http_client *client = http_client_new(loop);
    struct http_call call = {.url = "http://localhost/",
                             .unix_socket = scratch_path("socket"),
                             .body = posts[_i].sent,
                             .body_size = strlen(posts[_i].sent),
                             .timeout_ms = 20000};
    http_client_send(client, &call, keep_result, &exchange);
    run_until(loop, &exchange.done);
    ck_assert_int_eq(exchange.status, posts[_i].status);
    assert_contains(exchange.body, posts[_i].answer);
    free(exchange.body);
    http_client_free(client);
    http_server_free(server);
    timer_free(exchange.later);
}
END_TEST
