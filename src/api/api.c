/* Listening. */
#include "listener.h"

#include "smwarden/net/address.h"

#include <sys/resource.h>
#include <unistd.h>

enum {
    BODY_LIMIT = 4 << 20,
    CONNECTIONS = 700,
    OTHER_CONNECTIONS = 64
};

struct api {
    const struct node *node;
    struct listener listeners[LISTENERS];
    char *socket_path;
};

/* Clients must not take the descriptors that probes, pushes and files need. */
static unsigned main_connections(void)
{
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    return MIN(files.rlim_cur / 3, CONNECTIONS);
}

static bool open_listener(struct api *api, enum listener_kind kind, int fd, struct error *error)
{
    struct listener *listener = &api->listeners[kind];
    *listener = (struct listener){api->node, kind, NULL};
    struct http_server_options options = {
        .listen_fd = fd,
        .body_limit = BODY_LIMIT,
        .relay_path = PEER_CALL_PATH,
        .connection_limit = kind == LISTEN_MAIN ? main_connections() : OTHER_CONNECTIONS,
        .identity = kind == LISTEN_CONTROL ? NULL : &api->node->identity,
        .also_plain = kind == LISTEN_MAIN,
        .handle = routes_dispatch,
        .context = listener,
        .queues = routes_queue_count(),
        .queue_of = routes_queue_of,
        .paced = true,
    };
    return fd >= 0 && (listener->server = http_server_new(api->node->loop, &options, error));
}

struct api *api_start(const struct node *node, struct error *error)
{
    const struct config *config = node->config;
    struct api *api = xcalloc(1, sizeof *api);
    api->node = node;
    api->socket_path = xasprintf("%s/control.sock", config->run_dir);
    if (open_listener(api, LISTEN_MAIN,
                      address_bind(config_listen_address(config), SOCK_STREAM, error), error) &&
        (!config->api.tls_listen ||
         open_listener(api, LISTEN_TLS, address_bind(config->api.tls_listen, SOCK_STREAM, error),
                       error)) &&
        open_listener(api, LISTEN_CONTROL, address_listen_unix(api->socket_path, error), error))
        return api;
    api_stop(api);
    return NULL;
}

void api_stop(struct api *api)
{
    if (api->listeners[LISTEN_CONTROL].server)
        unlink(api->socket_path);
    for (int kind = 0; kind < LISTENERS; kind++) {
        http_server_free(api->listeners[kind].server);
        free(api->listeners[kind].token_reader.jobs.items);
    }
    free(api->socket_path);
    free(api);
}
