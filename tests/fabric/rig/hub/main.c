#include "nodes.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum {
    SOCKET_BUFFER_SIZE = 1 << 20,
};

struct client clients[MAX_CLIENTS];

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        err(1, "malloc");
    return memory;
}

int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int listen_at(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >=
        (int)sizeof address.sun_path)
        errx(1, "%s is too long for a socket", path);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 64) < 0)
        err(1, "cannot listen at %s", path);
    return fd;
}

static void accept_client(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    if (fd < 0)
        return;
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_SIZE}, sizeof(int));
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});

    static uint16_t serial;
    for (struct client *client = clients; client < clients + MAX_CLIENTS; client++) {
        if (client->fd == 0) {
            *client = (struct client){.fd = fd, .pid = peer.pid, .serial = ++serial};
            return;
        }
    }
    errx(1, "more than %d open devices", MAX_CLIENTS);
}

void client_close(struct client *client)
{
    if (client->host) {
        client->host->users--;
        if (client->device == WIRE_ISSM)
            ibsim_set_is_sm(client->host, false);
    }
    transport_forget(client);
    close(client->fd);
    *client = (struct client){0};
}

static int open_device(struct client *client, const struct wire_hello *hello)
{
    struct host *host = ibsim_attach(hello->host);
    if (!host) {
        warnx("no node %s, or %d other hosts are in use", hello->host, MAX_HOSTS);
        return ENODEV;
    }
    if (hello->device == WIRE_ISSM) {
        if (host->is_sm)
            return EAGAIN;
        ibsim_set_is_sm(host, true);
    }
    host->users++;
    client->host = host;
    client->device = hello->device;
    client->counters = control_counters(host->name, hello->program);
    return 0;
}

static void greet(struct client *client)
{
    struct wire_hello hello;
    if (read(client->fd, &hello, sizeof hello) != sizeof hello) {
        client_close(client);
        return;
    }
    hello.host[WIRE_NAME_SIZE - 1] = hello.program[WIRE_NAME_SIZE - 1] = '\0';
    struct wire_welcome welcome = {.error = open_device(client, &hello)};
    if (!welcome.error)
        ibsim_port_info(client->host, welcome.port_info);
    if (write(client->fd, &welcome, sizeof welcome) < 0 || welcome.error)
        client_close(client);
}

static void serve_once(int listener)
{
    enum {
        COMMANDS,
        LISTENER,
        FIRST_HOST,
        FIRST_CLIENT = FIRST_HOST + MAX_HOSTS
    };
    struct pollfd fds[FIRST_CLIENT + MAX_CLIENTS];
    int64_t wait_us = transport_run();

    fds[COMMANDS] = (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
    fds[LISTENER] = (struct pollfd){.fd = listener, .events = POLLIN};
    for (int i = 0; i < MAX_HOSTS; i++)
        fds[FIRST_HOST + i] = (struct pollfd){hosts[i].name[0] ? hosts[i].fd : -1, POLLIN, 0};
    int used = MAX_CLIENTS;
    while (used > 0 && clients[used - 1].fd == 0)
        used--;
    for (int i = 0; i < used; i++)
        fds[FIRST_CLIENT + i] = (struct pollfd){clients[i].fd ? clients[i].fd : -1, POLLIN, 0};

    struct timespec wait = {wait_us / 1000000, wait_us % 1000000 * 1000};
    if (ppoll(fds, FIRST_CLIENT + used, wait_us < 0 ? NULL : &wait, NULL) <= 0)
        return;

    for (int i = 0; i < MAX_HOSTS; i++)
        if (fds[FIRST_HOST + i].revents)
            transport_read_host(&hosts[i]);
    for (int i = 0; i < used; i++) {
        if (fds[FIRST_CLIENT + i].revents && clients[i].host)
            transport_read_client(&clients[i]);
        else if (fds[FIRST_CLIENT + i].revents)
            greet(&clients[i]);
    }
    if (fds[LISTENER].revents)
        accept_client(listener);
    if (fds[COMMANDS].revents)
        control_read();
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: hub IBSIM_SOCKET_NAME SOCKET_PATH EVENT_FD CABLING_FILE");
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_TIMERSLACK, 1); /* the default of 50 us is as long as a hop */
    nodes_read(argv[4]);
    ibsim_connect(argv[1]);
    int listener = listen_at(argv[2]);
    control_open_events((int)strtol(argv[3], NULL, 10));
    for (;;)
        serve_once(listener);
}
