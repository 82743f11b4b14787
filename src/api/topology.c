#include "smwarden/node/topology.h"

#include "smwarden/api/api.h"

#define JSON "application/json"

struct pending {
    struct node *node;
    struct http_request *request;
};

static void await(struct node *node, struct http_request *request, enum topology_need need,
                  topology_ready_fn *ready)
{
    struct pending pending = {node, request};
    topology_await(node, need, ready, xmemdup(&pending, sizeof(pending)));
}

static enum topology_need need_of(const struct http_request *request)
{
    return text_equal(http_query(request, "fresh"), "1") ? TOPOLOGY_CURRENT : TOPOLOGY_ANY;
}

static void reply_document(const char *failure, void *context)
{
    AUTO_FREE struct pending *pending = context;
    const struct blob *document = topology_document(pending->node);
    if (failure)
        http_reply_error(pending->request, 503, "%s", failure);
    else
        http_reply(pending->request, 200, JSON, document->data, document->size);
}

/* A summary says itself whether it is current, and an old one helps when the fabric is down. */
static void reply_summary(const char *failure, void *context)
{
    AUTO_FREE struct pending *pending = context;
    AUTO_BUF struct buf text = {0};
    if (!topology_document(pending->node)) {
        http_reply_error(pending->request, 503, "%s", failure);
        return;
    }
    topology_write_summary(pending->node, &text);
    http_reply(pending->request, 200, JSON, text.data, text.size);
}

static void reply_accepted(struct replica_safety safety, void *context)
{
    AUTO_FREE struct pending *pending = context;
    http_reply_json(pending->request, 200,
                    json_pack("{sb sb}", "replicated", safety.replicated, "saved", safety.saved));
}

static void accept_now(const char *failure, void *context)
{
    struct pending *pending = context;
    if (failure)
        reply_document(failure, pending);
    else
        topology_accept(pending->node, reply_accepted, pending);
}

static void get_document(struct node *node, struct http_request *request)
{
    await(node, request, need_of(request), reply_document);
}

static void get_summary(struct node *node, struct http_request *request)
{
    await(node, request, need_of(request), reply_summary);
}

static void get_accepted(struct node *node, struct http_request *request)
{
    const struct blob *accepted = topology_accepted(node);
    if (accepted)
        http_reply(request, 200, JSON, accepted->data, accepted->size);
    else
        http_reply_error(request, 404,
                         "no topology is accepted yet; run `smwarden topology accept`");
}

static void post_accept(struct node *node, struct http_request *request)
{
    await(node, request, TOPOLOGY_CURRENT, accept_now);
}

static void post_refresh(struct node *node, struct http_request *request)
{
    await(node, request, TOPOLOGY_NEW, reply_summary);
}

static void post_doctor(struct node *node, struct http_request *request)
{
    api_reply_task(request, doctor_start(node), NULL);
}

static const struct api_route document_route = {
    "GET", "/v1/fabric", ACCESS_OPEN, get_document,
    "Every node, port and link. With ?fresh=1, waits for a discovery that is due."};
static const struct api_route summary_route = {
    "GET", "/v1/fabric/summary", ACCESS_OPEN, get_summary,
    "Counts, tiers, faulty links, and each switch's hosts and neighbours. Takes ?fresh=1 too."};
static const struct api_route accepted_route = {"GET", "/v1/fabric/accepted", ACCESS_OPEN,
                                                get_accepted, "The accepted topology."};
static const struct api_route accept_route = {"POST", "/v1/fabric/accept", ACCESS_ADMIN,
                                              post_accept, "Accepts the fabric as it is."};
static const struct api_route refresh_route = {"POST", "/v1/fabric/refresh", ACCESS_ADMIN,
                                               post_refresh,
                                               "Discovers the fabric now, and gives its summary."};
static const struct api_route doctor_route = {"POST", "/v1/doctor", ACCESS_ADMIN, post_doctor,
                                              "Runs the doctor, as a task."};
REGISTER(routes, document_route);
REGISTER(routes, summary_route);
REGISTER(routes, accepted_route);
REGISTER(routes, accept_route);
REGISTER(routes, refresh_route);
REGISTER(routes, doctor_route);
