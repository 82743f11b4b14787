/* From an HTTP request to its route; and the routes of the API itself. */
#include "listener.h"

static const char *method_of(const struct http_request *http)
{
    return text_equal(http_method(http), "HEAD") ? "GET" : http_method(http);
}

/* The last is for requests that match no route. */
size_t routes_queue_count(void)
{
    return route_count() + 1;
}

size_t routes_queue_of(const struct http_request *http)
{
    size_t index = route_find(method_of(http), http_path(http), false);
    const struct api_route *route = route_at(index, NULL);
    return route && text_equal(route->method, method_of(http)) ? index : route_count();
}

static void answer_client(struct answer *answer, void *http)
{
    http_reply(http, answer->status, answer->type.text, buf_text(&answer->body), answer->body.size);
}

void routes_dispatch(struct http_request *http, void *context)
{
    struct listener *listener = context;
    size_t index = route_find(method_of(http), http_path(http), false);
    const struct api_route *route = route_at(index, NULL);
    if (!route) {
        http_reply_error(http, 404, "no such path; /v1/routes lists them");
    } else if (!text_equal(route->method, method_of(http))) {
        http_reply_error(http, 405, "this path takes %s", route->method);
    } else if (text_equal(route->path, PEER_CALL_PATH)) {
        peers_serve(listener->node->peers, http);
    } else {
        struct request *request =
            request_new(listener->node, index, http_path(http), http_query(http), http_body(http),
                        answer_client, http);
        request->http = http;
        access_check(listener, request, route);
    }
}

json_t *api_routes(void)
{
    static const char *const names[] = {"open",  "read", "jobs", "read or jobs",
                                        "admin", "peer", "host"};
    json_t *list = json_array();
    const struct api_route *route;
    for (size_t i = 0; (route = route_at(i, NULL)); i++)
        if (route->access != ACCESS_MEMBER)
            json_array_append_new(list,
                                  json_pack("{ss ss ss ss sb}", "method", route->method, "path",
                                            route->path, "access", names[route->access], "summary",
                                            route->summary, "on_leader", route->on_leader_ms != 0));
    return list;
}

static void get_routes(void *state, struct request *request)
{
    reply_json(request, json_pack("{so}", "routes", api_routes()));
}

static void get_health(void *state, struct request *request)
{
    reply(request, 200, "text/plain", "ok\n", strlen("ok\n"));
}

ROUTES(NULL, {"GET", "/healthz", ACCESS_OPEN, get_health, "200 while the supervisor's loop runs."},
       {"GET", "/v1/routes", ACCESS_OPEN, get_routes, "This list."},
       {"POST", PEER_CALL_PATH, ACCESS_PEER, NULL, "Sealed calls between members."});
