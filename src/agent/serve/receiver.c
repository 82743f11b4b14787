#include "smwarden/agent/receiver.h"

#include "smwarden/base/log.h"
#include "smwarden/base/text.h"
#include "smwarden/net/address.h"

enum {
    CONNECTION_LIMIT = 64
};

static json_t *describe(const struct rail *rail)
{
    return json_pack("{ss sI sI}", "cluster", rail->name, "epoch", (json_int_t)rail->version.epoch,
                     "generation", (json_int_t)rail->version.generation);
}

static void take_document(struct http_request *request, struct store *store)
{
    const struct buf *body = http_body(request);
    const struct rail *rail = NULL;
    struct error error;
    switch (store_offer(store, buf_text(body), body->size, &rail, &error)) {
    case STORE_ACCEPTED:
    case STORE_UNCHANGED:
        http_reply_json(request, 200, describe(rail));
        return;
    case STORE_OLDER:
        /* The signed proof lets a leader that lost its state go past this version. */
        http_reply(request, 409, QOS_DOCUMENT_TYPE, rail->text.data, rail->text.size);
        break;
    case STORE_FORGED:
        http_reply_error(request, 403, "%s", error.text);
        break;
    case STORE_MALFORMED:
        http_reply_error(request, 400, "%s", error.text);
        break;
    case STORE_FAILED:
        http_reply_error(request, 500, "%s", error.text);
        log_error("cannot keep a document: %s", error.text);
        return;
    }
    log_debug("refused a document: %s", error.text);
}

static void tell_status(struct http_request *request, const struct store *store)
{
    json_t *rails = json_array();
    for (size_t i = 0; i < store->rails.count; i++)
        json_array_append_new(rails, describe(&store->rails.items[i]));
    http_reply_json(request, 200,
                    json_pack("{ss so ss}", "version", SMWARDEN_VERSION, "rails", rails, "domain",
                              store->domain));
}

void receiver_handle(struct http_request *request, void *store)
{
    const char *method = http_method(request), *path = http_path(request);
    if (text_equal(method, "PUT") && text_equal(path, QOS_DOCUMENT_PATH))
        take_document(request, store);
    else if (text_equal(method, "GET") &&
             (text_equal(path, "/v1/status") || text_equal(path, "/healthz")))
        tell_status(request, store);
    else
        http_reply_error(request, 404,
                         "an agent serves PUT " QOS_DOCUMENT_PATH
                         ", GET /v1/status and GET /healthz");
}

struct http_server *receiver_new(sd_event *loop, const char *address, struct store *store,
                                 struct error *error)
{
    struct http_server_options options = {.listen_fd = address_bind(address, SOCK_STREAM, error),
                                          .body_limit = QOS_DOCUMENT_LIMIT,
                                          .connection_limit = CONNECTION_LIMIT,
                                          .handle = receiver_handle,
                                          .context = store};
    return options.listen_fd < 0 ? NULL : http_server_new(loop, &options, error);
}
