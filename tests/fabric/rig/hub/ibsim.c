#include "nodes.h"

#include <err.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum request_type {
    REFUSED = 0,
    CONNECT = 1,
    DISCONNECT = 2,
    GET_PORT_INFO = 8,
    SET_IS_SM = 9,
};

struct request {
    uint32_t magic, slot, type, length;
    union {
        uint8_t bytes[WIRE_PORT_INFO_SIZE];
        uint32_t is_sm;
        struct {
            uint32_t id, qp, is_sm;
            char node[WIRE_NAME_SIZE];
        } attach;
    };
};

struct host hosts[MAX_HOSTS];
static const char *base_name;
static int control_fd;

/* ibsim's socket names are abstract, and include their terminating zero. */
static socklen_t name_socket(struct sockaddr_un *address, const char *role, int number)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    char *name = address->sun_path + 1;
    size_t room = sizeof address->sun_path - 1;
    int length = number < 0 ? snprintf(name, room, "%s:%s", base_name, role)
                            : snprintf(name, room, "%s:%s%d", base_name, role, number);
    return offsetof(struct sockaddr_un, sun_path) + length + 2;
}

static int bound_socket(const char *role, int number, int flags)
{
    struct sockaddr_un address;
    socklen_t size = name_socket(&address, role, number);
    int fd = socket(AF_UNIX, SOCK_DGRAM | flags, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0)
        err(1, "cannot bind %s", address.sun_path + 1);
    return fd;
}

static void connect_socket(int fd, const char *role, int number)
{
    struct sockaddr_un address;
    socklen_t size = name_socket(&address, role, number);
    if (connect(fd, (struct sockaddr *)&address, size) < 0)
        err(1, "cannot reach ibsim at %s", address.sun_path + 1);
}

static bool call(struct request *request)
{
    request->magic = 0xdeadbeef;
    if (write(control_fd, request, sizeof *request) < 0)
        err(1, "ibsim is gone");
    /* ibsim spins on a full queue, and would never get to this request. */
    while (poll(&(struct pollfd){.fd = control_fd, .events = POLLIN}, 1, 20) == 0)
        for (struct host *host = hosts; host < hosts + MAX_HOSTS; host++)
            if (host->name[0])
                transport_read_host(host);
    if (read(control_fd, request, sizeof *request) < 0)
        err(1, "ibsim is gone");
    return request->type != REFUSED;
}

void ibsim_connect(const char *socket_name)
{
    base_name = socket_name;
    control_fd = bound_socket("hub", -1, 0);
    connect_socket(control_fd, "ctl", -1);
}

static struct host *vacant_host(void)
{
    struct host *idle = NULL;
    for (struct host *host = hosts; host < hosts + MAX_HOSTS; host++) {
        if (!host->name[0])
            return host;
        if (host->users == 0)
            idle = host;
    }
    if (idle) {
        call(&(struct request){.type = DISCONNECT, .slot = idle->slot});
        close(idle->fd);
        idle->name[0] = '\0';
        idle->node->host = NULL;
    }
    return idle;
}

struct host *ibsim_attach(const char *name)
{
    static int serial;

    for (struct host *host = hosts; host < hosts + MAX_HOSTS; host++)
        if (host->name[0] && strcmp(host->name, name) == 0)
            return host;
    struct host *host = vacant_host();
    if (!host)
        return NULL;

    struct request request = {.type = CONNECT, .attach.id = ++serial};
    snprintf(request.attach.node, sizeof request.attach.node, "%s", name);
    int fd = bound_socket("in", serial, SOCK_NONBLOCK);
    if (!call(&request)) {
        close(fd);
        return NULL;
    }
    *host = (struct host){.fd = fd, .slot = request.attach.id, .node = node_named(name)};
    host->node->host = host;
    snprintf(host->name, sizeof host->name, "%s", name);
    connect_socket(fd, "out", (int)host->slot);
    return host;
}

void ibsim_set_is_sm(struct host *host, bool is_sm)
{
    host->is_sm = is_sm;
    call(&(struct request){.type = SET_IS_SM, .slot = host->slot, .is_sm = is_sm});
}

void ibsim_port_info(struct host *host, uint8_t info[WIRE_PORT_INFO_SIZE])
{
    struct request request = {.type = GET_PORT_INFO, .slot = host->slot};
    call(&request);
    memcpy(info, request.bytes, WIRE_PORT_INFO_SIZE);
}
