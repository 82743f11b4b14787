/* Gets each QoS request to the leader, and the answer back. */
#include "qos_service.h"

#include "smwarden/node/qos.h"

enum {
    QUICK_MS = 2500,
    BULK_MS = 30000,
    FABRIC_MS = 15 * 60 * 1000
};

static void send_over_http(struct http_request *request, unsigned status, json_t *body)
{
    const json_t *document = json_object_get(body, "document");
    if (document || status == 204) {
        http_reply(request, status, QOS_DOCUMENT_TYPE, json_string_value(document) ?: "",
                   json_string_length(document));
        json_decref(body);
    } else {
        http_reply_json(request, status, body);
    }
}

void qos_reply(struct qos_call *call, unsigned status, json_t *body)
{
    if (call->service->stopping) { /* the server may be gone */
        json_decref(body);
    } else if (call->request) {
        send_over_http(call->request, status, body);
    } else {
        json_auto_t *answer = json_pack("{si so}", "status", status, "body", body);
        AUTO_BUF struct buf text = {0};
        json_write(&text, answer);
        peer_answer(call->peer_call, text.data, text.size);
    }
    json_decref(call->arguments);
    free(call);
}

void qos_refuse(struct qos_call *call, unsigned status, const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    qos_reply(call, status, json_pack("{so}", "error", json_text(text)));
}

static void tell_document(struct qos_call *call)
{
    struct qos_version version;
    const struct buf *document = publisher_document(call->service->publisher, &version);
    AUTO_FREE char *current =
        xasprintf("%s.%" PRId64 ".%" PRId64, call->service->node->config->cluster, version.epoch,
                  version.generation);
    if (text_equal(json_get_text(call->arguments, "have"), current))
        qos_reply(call, 204, json_object());
    else
        qos_reply(call, 200, json_pack("{ss}", "document", document->data));
}

static void take_witness(struct qos_call *call)
{
    const char *text = json_get_text(call->arguments, "document");
    struct error error;
    if (publisher_witness(call->service->publisher, text, strlen(text), &error))
        qos_reply(call, 200, json_object());
    else
        qos_refuse(call, 403, "%s", error.text);
}

static const struct operation {
    const char *name;
    void (*run)(struct qos_call *call);
    int64_t timeout_ms;
    bool needs_qos;
} operations[] = {
    {"show", qos_show, QUICK_MS, false},
    {"jobs", qos_list_jobs, BULK_MS, false},
    {"plan", qos_tell_plan, FABRIC_MS, false},
    {"verify", qos_verify, FABRIC_MS, false},
    {"add", qos_add, QUICK_MS, true},
    {"remove", qos_remove, QUICK_MS, true},
    {"override", qos_override, QUICK_MS, true},
    {"reconcile", qos_reconcile, BULK_MS, true},
    {"document", tell_document, QUICK_MS, true},
    {"witness", take_witness, QUICK_MS, true},
};

static const struct operation *find_operation(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        if (text_equal(operations[i].name, name))
            return &operations[i];
    return NULL;
}

static void run(struct qos_call *call, const struct operation *operation)
{
    const struct qos_service *service = call->service;
    const char *self = node_name(service->node, service->node->self);
    if (!operation)
        qos_refuse(call, 501, "the leader, %s, runs a version that cannot do this", self);
    else if (!service->leading)
        qos_refuse(call, 503, "the subnet has no leader just now; try again");
    else if (!qos_may_write(service))
        qos_refuse(call, 503, "the leader, %s, is still fetching the QoS state; try again", self);
    else if (operation->needs_qos && !service->publisher)
        qos_refuse(call, 409, "QoS is off: %s has no qos.classes or qos.rules", self);
    else
        operation->run(call);
}

void qos_serve_peer(struct peer_call *peer_call, void *service)
{
    json_auto_t *message = json_read(peer_call->data.data, peer_call->data.size, NULL);
    struct qos_call *call = xcalloc(1, sizeof *call);
    *call = (struct qos_call){service, json_incref(json_object_get(message, "arguments")), NULL,
                              peer_call};
    run(call, find_operation(json_get_text(message, "operation")));
}

static void on_answer(const struct buf *reply, const char *failure, void *call)
{
    json_auto_t *answer = reply ? json_read(reply->data, reply->size, NULL) : NULL;
    json_t *body = json_object_get(answer, "body");
    if (body)
        qos_reply(call, json_get_int(answer, "status"), json_incref(body));
    else
        qos_refuse(call, 503, "no answer from the leader (%s); it is safe to try again",
                   failure ?: "unreadable");
}

void qos_serve(struct node *node, struct http_request *request, const char *operation,
               json_t *arguments)
{
    struct qos_call *call = xcalloc(1, sizeof *call);
    *call = (struct qos_call){node_feature(node, &qos_feature), arguments, request, NULL};
    const struct operation *known = find_operation(operation);
    int leader = node_leader(node);
    if (leader == NOBODY || leader == node->self || !known) {
        run(call, known);
        return;
    }
    json_auto_t *message = json_pack("{ss sO}", "operation", operation, "arguments", arguments);
    AUTO_BUF struct buf text = {0};
    json_write(&text, message);
    peers_call(node->peers, leader, QOS_PEER_METHOD, text.data, text.size, known->timeout_ms,
               on_answer, call);
}
