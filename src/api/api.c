#include "smwarden/api/api.h"

#include "smwarden/base/file.h"
#include "smwarden/net/address.h"

#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BODY_LIMIT = 4 << 20,
    CONTAINER_LIMIT = 131072,
    CONNECTIONS = 700,
    OTHER_CONNECTIONS = 64,
    PEM_LIMIT = 1 << 20
};

enum door {
    DOOR_CONTROL,
    DOOR_PLAIN,
    DOOR_TLS,
    DOORS
};

REGISTRY(routes, struct api_route);

struct entrance {
    struct api *api;
    enum door door;
    struct http_server *server;
};

struct api {
    struct node *node;
    struct entrance entrances[DOORS];
    char *socket_path;
    struct buf certificate, key;
};

/* Read for each request, so that a token can be replaced or revoked at any time. */
static bool is_token(const char *given, const char *path)
{
    struct error error;
    AUTO_FREE char *token = path ? secret_load(path, &error) : NULL;
    if (path && !token)
        log_warning("%s", error.text);
    return token && secret_equal(given, token);
}

/* Answers the request if its token will not do. */
static bool check_token(struct http_request *request, enum access access)
{
    const struct entrance *entrance = http_context(request);
    const struct config *config = entrance->api->node->config;
    const char *header = http_header(request, "Authorization");
    const char *given = header && strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0
                            ? header + strlen("Bearer ")
                            : NULL;
    bool full = given && is_token(given, config->api.token_file);
    if (!given)
        http_reply_error(request, 401, "this needs the control socket or a bearer token");
    else if (config->api.tls_listen && entrance->door == DOOR_PLAIN)
        http_reply_error(request, 403, "tokens are accepted over HTTPS only");
    else if (!full && !is_token(given, config->api.job_token_file))
        http_reply_error(request, 401, "the token is wrong");
    else if (!full && access != ACCESS_JOBS)
        http_reply_error(request, 403, "this token is for jobs only");
    else
        return true;
    return false;
}

bool api_admit(struct http_request *request, enum access access)
{
    const struct entrance *entrance = http_context(request);
    if (entrance->door != DOOR_CONTROL && (access == ACCESS_OPEN || access == ACCESS_PEER))
        return true;
    if (entrance->door != DOOR_CONTROL && !check_token(request, access))
        return false;
    http_trust(request);
    return true;
}

static size_t route_count(void)
{
    return __stop_registry_routes - __start_registry_routes;
}

static bool serves(const struct api_route *route, const char *path)
{
    size_t length = strlen(route->path);
    return length > 1 && route->path[length - 1] == '/' ? text_after(path, route->path) != NULL
                                                        : text_equal(path, route->path);
}

/* The route for the request's path and method; failing that one for its path, or NULL. */
static const struct api_route *const *find_route(const struct http_request *request, bool *exact)
{
    const char *method = text_equal(http_method(request), "HEAD") ? "GET" : http_method(request);
    const struct api_route *const *found = NULL;
    *exact = false;
    REGISTRY_EACH(entry, routes) {
        if (*exact || !serves(*entry, http_path(request)))
            continue;
        found = entry;
        *exact = text_equal((*entry)->method, method);
    }
    return found;
}

/* A lane for each route, so that a flood of one delays no other; and a last one for mistakes. */
static size_t lane_of(const struct http_request *request)
{
    bool exact;
    const struct api_route *const *found = find_route(request, &exact);
    return exact ? (size_t)(found - __start_registry_routes) : route_count();
}

static void dispatch(struct http_request *request, void *context)
{
    const struct entrance *entrance = context;
    bool exact;
    const struct api_route *const *found = find_route(request, &exact);
    if (!found)
        http_reply_error(request, 404, "no such path; /v1/routes lists them");
    else if (!exact)
        http_reply_error(request, 405, "this path takes %s", (*found)->method);
    else if (api_admit(request, (*found)->access))
        (*found)->handle(entrance->api->node, request);
}

static void list_routes(struct node *node, struct http_request *request)
{
    static const char *const names[] = {"open", "jobs", "admin", "peer"};
    json_t *list = json_array();
    REGISTRY_EACH(entry, routes)
        json_array_append_new(list, json_pack("{ss ss ss ss?}", "method", (*entry)->method, "path",
                                              (*entry)->path, "access", names[(*entry)->access],
                                              "summary", (*entry)->summary));
    http_reply_json(request, 200, json_pack("{so}", "routes", list));
}

static const struct api_route routes_route = {"GET", "/v1/routes", ACCESS_OPEN, list_routes,
                                              "This list."};
REGISTER(routes, routes_route);

/* Clients must not take the descriptors that probes, pushes and files need. */
static unsigned plain_connections(void)
{
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    return MIN(files.rlim_cur / 3, CONNECTIONS);
}

static bool open_door(struct api *api, enum door door, int fd, struct error *error)
{
    struct entrance *entrance = &api->entrances[door];
    *entrance = (struct entrance){api, door, NULL};
    struct http_server_options options = {
        .listen_fd = fd,
        .body_limit = BODY_LIMIT,
        .connection_limit = door == DOOR_PLAIN ? plain_connections() : OTHER_CONNECTIONS,
        .tls_certificate = door == DOOR_TLS ? api->certificate.data : NULL,
        .tls_key = api->key.data,
        .handle = dispatch,
        .context = entrance,
        .lanes = route_count() + 1,
        .lane_of = lane_of,
        .paced = true,
    };
    return fd >= 0 && (entrance->server = http_server_new(api->node->loop, &options, error));
}

static bool open_tls(struct api *api, struct error *error)
{
    const struct config *config = api->node->config;
    AUTO_FREE char *permitted = secret_load(config->api.tls_key, error);
    return permitted &&
           file_read_text(config->api.tls_certificate, PEM_LIMIT, &api->certificate, error) &&
           file_read_text(config->api.tls_key, PEM_LIMIT, &api->key, error) &&
           open_door(api, DOOR_TLS, address_bind(config->api.tls_listen, SOCK_STREAM, error),
                     error);
}

struct api *api_start(struct node *node, struct error *error)
{
    const struct config *config = node->config;
    struct api *api = xcalloc(1, sizeof *api);
    api->node = node;
    api->socket_path = xasprintf("%s/control.sock", config->run_dir);
    if (open_door(api, DOOR_PLAIN, address_bind(config_listen_address(config), SOCK_STREAM, error),
                  error) &&
        (!config->api.tls_listen || open_tls(api, error)) &&
        open_door(api, DOOR_CONTROL, address_listen_unix(api->socket_path, error), error))
        return api;
    api_stop(api);
    return NULL;
}

void api_stop(struct api *api)
{
    if (api->entrances[DOOR_CONTROL].server)
        unlink(api->socket_path);
    for (int door = 0; door < DOORS; door++)
        http_server_free(api->entrances[door].server);
    buf_free(&api->certificate);
    buf_free(&api->key);
    free(api->socket_path);
    free(api);
}

json_t *api_parse(const struct buf *body, struct error *error)
{
    json_t *json = body->size ? json_read_bounded(body->data, body->size, CONTAINER_LIMIT, error)
                              : json_object();
    if (!json || json_is_object(json))
        return json;
    json_decref(json);
    return FAIL_NULL(error, "the body must be a JSON object");
}

json_t *api_body(struct http_request *request)
{
    struct error error;
    json_t *json = api_parse(http_body(request), &error);
    if (!json)
        http_reply_error(request, 400, "%s", error.text);
    return json;
}

void api_reply_task(struct http_request *request, const struct task *task,
                    const struct error *refusal)
{
    if (task)
        http_reply_json(request, 202, task_to_json(task));
    else
        http_reply_error(request, 409, "%s", refusal->text);
}
