/* many_agents KEY.pub DIR PORT HOSTLIST: the agent's real request handler and store, once for each
 * host, each with a state directory of its own. They share a listening socket, and a keyring: so
 * the process checks a signature once, where real hosts would all do so at the same time. */
#include "smwarden/agent/receiver.h"
#include "smwarden/base/file.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/base/log.h"
#include "smwarden/net/address.h"

#include <stdio.h>

enum {
    LIMIT = 65536
};

static struct trusted_keys keyring;
static struct store stores[LIMIT];
static json_t *numbers; /* by Host header */

static void dispatch(struct http_request *request, void *unused)
{
    const json_t *number = json_object_get(numbers, http_header(request, "Host") ?: "");
    if (number)
        receiver_handle(request, &stores[json_integer_value(number)]);
    else
        http_reply_error(request, 404, "no such host");
}

static bool start(sd_event *loop, char **argv, struct error *error)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    if (!trusted_keys_add(&keyring, argv[1], error) ||
        !hostlist_expand(argv[4], LIMIT, &hosts, error))
        return false;
    numbers = json_object();
    for (size_t i = 0; i < hosts.count; i++) {
        AUTO_FREE char *address = xasprintf("%s:%s", hosts.items[i], argv[3]);
        json_object_set_new(numbers, address, json_integer((json_int_t)i));
        stores[i] = (struct store){xasprintf("%s/%s", argv[2], hosts.items[i]), &keyring, {0}};
        if (!dir_create(stores[i].dir, 0755, error))
            return false;
    }
    AUTO_FREE char *everywhere = xasprintf("0.0.0.0:%s", argv[3]);
    struct http_server_options options = {.listen_fd = address_bind(everywhere, SOCK_STREAM, error),
                                          .body_limit = QOS_DOCUMENT_LIMIT,
                                          .connection_limit = 1000,
                                          .handle = dispatch};
    return options.listen_fd >= 0 && http_server_new(loop, &options, error);
}

int main(int argc, char **argv)
{
    struct error error = {"usage: many_agents KEY.pub DIR PORT HOSTLIST"};
    sd_event *loop;
    log_setup(LOG_WARNING, NULL, NULL);
    bool good = argc == 5 && sd_event_new(&loop) >= 0 && start(loop, argv, &error);
    puts(good ? "ready" : error.text);
    fflush(stdout);
    return !good || sd_event_loop(loop) < 0;
}
