#include "smwarden/api/api.h"

static void get_status(const struct backend *backend, struct http_request *request)
{
    http_reply_json(request, 200, supervisor_status(backend->supervisor));
}

static void get_metrics(const struct backend *backend, struct http_request *request)
{
    struct metrics metrics = {0};
    supervisor_metrics(backend->supervisor, &metrics);
    http_reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", metrics.text.data,
               metrics.text.size);
    buf_free(&metrics.text);
}

static void get_health(const struct backend *backend, struct http_request *request)
{
    http_reply(request, 200, "text/plain", "ok\n", strlen("ok\n"));
}

static void get_leader(const struct backend *backend, struct http_request *request)
{
    const struct node *node = backend->node;
    int leader = node->is->leader;
    http_reply_json(request, leader == node->self ? 200 : 503,
                    json_pack("{ss ss?}", "node", node_name(node, node->self), "leader",
                              leader == NOBODY ? NULL : node_name(node, leader)));
}

static void get_task(const struct backend *backend, struct http_request *request)
{
    uint64_t id;
    const struct task *task = text_to_u64(strrchr(http_path(request), '/') + 1, &id)
                                  ? task_find(&backend->node->tasks, (int64_t)id)
                                  : NULL;
    json_t *body = task ? task_to_json(task) : NULL;
    if (json_object_get(body, "result")) /* such as the difference of two files */
        api_reply_large(request, body);
    else if (body)
        http_reply_json(request, 200, body);
    else
        http_reply_error(request, 404, "no such task; smwardend may have restarted");
}

static void serve_peer(const struct backend *backend, struct http_request *request)
{
    peers_serve(backend->node->peers, request);
}

ROUTE(status_route, "GET", "/v1/status", ACCESS_OPEN, get_status,
      "Members, readiness, problems and the latest failovers.");
ROUTE(metrics_route, "GET", "/metrics", ACCESS_OPEN, get_metrics, "Prometheus metrics.");
ROUTE(health_route, "GET", "/healthz", ACCESS_OPEN, get_health,
      "200 while the supervisor's loop runs.");
ROUTE(leader_route, "GET", "/v1/leader", ACCESS_OPEN, get_leader,
      "200 on the leader and 503 elsewhere, for load balancers.");
ROUTE(task_route, "GET", "/v1/tasks/", ACCESS_OPEN, get_task,
      "The progress of an order, by the number in its answer.");
ROUTE(peer_route, "POST", PEER_CALL_PATH, ACCESS_PEER, serve_peer, "Sealed calls between members.");
