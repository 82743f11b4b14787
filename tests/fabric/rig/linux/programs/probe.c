/* In a guest: probe NAME tick|ping|cm MILLISECONDS FIRST_ADDRESS COUNT
 *
 * Starts an attempt every so often, whatever became of the last, and takes COUNT addresses in turn.
 * `ping` is one echo request. `cm` is rdma_resolve_addr and rdma_resolve_route, by the kernel's own
 * interface, since librdmacm would want a verbs provider. `tick` does nothing, at the lowest
 * priority, and so shows when the guest did not run or had a backlog.
 *
 * Prints "NAME NUMBER start", and later the same with "ok" or an error. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <rdma/rdma_user_cm.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Of enum rdma_cm_event_type, which the kernel does not export. */
enum {
    ADDR_RESOLVED,
    ADDR_ERROR,
    ROUTE_RESOLVED,
};

enum {
    CM_TIMEOUT_MS = 2000,
    /* Echo requests that wait for ARP must not fill it. */
    SEND_BUFFER_SIZE = 1 << 24,
};

struct kind {
    const char *name;
    int (*open)(void);
    void (*start)(int fd, unsigned number, struct sockaddr_in to);
    void (*proceed)(int fd);
};

static const char *name;

static void say(unsigned number, const char *what)
{
    dprintf(STDOUT_FILENO, "%s %u %s\n", name, number, what);
}

static void say_error(unsigned number, const char *step, int error)
{
    dprintf(STDOUT_FILENO, "%s %u %s: %s\n", name, number, step, strerror(error));
}

static int cm_open(void)
{
    return open("/dev/infiniband/rdma_cm", O_RDWR | O_NONBLOCK);
}

static int cm_command(int fd, int code, const void *in, size_t size, size_t answer_size)
{
    struct {
        struct rdma_ucm_cmd_hdr header;
        char body[256];
    } message = {{code, size, answer_size}};
    memcpy(message.body, in, size);
    return write(fd, &message, sizeof message.header + size) < 0 ? errno : 0;
}

static void cm_end(int fd, unsigned id, unsigned number, const char *step, int error)
{
    struct rdma_ucm_destroy_id_resp answer;
    struct rdma_ucm_destroy_id request = {.response = (uintptr_t)&answer, .id = id};
    if (error)
        say_error(number, step, error);
    else
        say(number, "ok");
    cm_command(fd, RDMA_USER_CM_CMD_DESTROY_ID, &request, sizeof request, sizeof answer);
}

static void cm_start(int fd, unsigned number, struct sockaddr_in to)
{
    struct rdma_ucm_create_id_resp made = {0};
    /* The kernel drops the events of an id whose uid is 0. */
    struct rdma_ucm_create_id create = {
        .uid = number + 1, .response = (uintptr_t)&made, .ps = RDMA_PS_TCP};
    if (cm_command(fd, RDMA_USER_CM_CMD_CREATE_ID, &create, sizeof create, sizeof made))
        err(1, "cannot create an id");
    struct rdma_ucm_resolve_ip resolve = {.id = made.id, .timeout_ms = CM_TIMEOUT_MS};
    memcpy(&resolve.dst_addr, &to, sizeof to);
    int error = cm_command(fd, RDMA_USER_CM_CMD_RESOLVE_IP, &resolve, sizeof resolve, 0);
    if (error)
        cm_end(fd, made.id, number, "address", error);
}

static void cm_proceed(int fd)
{
    struct rdma_ucm_event_resp event = {0};
    struct rdma_ucm_get_event get = {(uintptr_t)&event};
    if (cm_command(fd, RDMA_USER_CM_CMD_GET_EVENT, &get, sizeof get, sizeof event))
        return;
    int error = event.event == ROUTE_RESOLVED ? 0 : abs((int)event.status) ?: EIO;
    if (event.event == ADDR_RESOLVED) {
        struct rdma_ucm_resolve_route route = {event.id, CM_TIMEOUT_MS};
        error = cm_command(fd, RDMA_USER_CM_CMD_RESOLVE_ROUTE, &route, sizeof route, 0);
        if (!error)
            return;
    }
    cm_end(fd, event.id, event.uid - 1, event.event == ADDR_ERROR ? "address" : "route", error);
}

static int ping_open(void)
{
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, IPPROTO_ICMP);
    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){SEND_BUFFER_SIZE}, sizeof(int));
    return fd;
}

static void ping_start(int fd, unsigned number, struct sockaddr_in to)
{
    struct icmphdr echo = {.type = ICMP_ECHO, .un.echo.sequence = number};
    if (sendto(fd, &echo, sizeof echo, 0, (struct sockaddr *)&to, sizeof to) < 0)
        say_error(number, "send", errno);
}

static void ping_proceed(int fd)
{
    struct icmphdr echo;
    if (recv(fd, &echo, sizeof echo, 0) == sizeof echo)
        say(echo.un.echo.sequence, "ok");
}

static const struct kind *kind_named(const char *word)
{
    static const struct kind kinds[] = {{"tick"},
                                        {"ping", ping_open, ping_start, ping_proceed},
                                        {"cm", cm_open, cm_start, cm_proceed}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(kinds[i].name, word) == 0)
            return &kinds[i];
    errx(2, "no attempt is called %s", word);
}

static int start_timer(long milliseconds)
{
    struct itimerspec times = {{milliseconds / 1000, milliseconds % 1000 * 1000000}, {0, 1}};
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    if (fd < 0 || timerfd_settime(fd, 0, &times, NULL) < 0)
        err(1, "cannot start a timer");
    return fd;
}

int main(int argc, char **argv)
{
    unsigned count = argc == 6 ? strtoul(argv[5], NULL, 10) : 0;
    if (!count)
        errx(2, "usage: probe NAME tick|ping|cm MILLISECONDS FIRST_ADDRESS COUNT");
    name = argv[1];
    const struct kind *kind = kind_named(argv[2]);
    int timer = start_timer(strtol(argv[3], NULL, 10)), fd = kind->open ? kind->open() : -1;
    if (kind->open && fd < 0)
        err(1, "cannot begin to %s", kind->name);
    if (!kind->start && sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}) < 0)
        err(1, "cannot lower the priority");
    for (unsigned number = 0;;) {
        struct pollfd fds[] = {{timer, POLLIN}, {fd, POLLIN}};
        uint64_t expirations;
        poll(fds, 2, -1);
        if (fds[1].revents && kind->proceed) {
            kind->proceed(fd);
        } else if (read(timer, &expirations, sizeof expirations) > 0) {
            struct sockaddr_in to = {AF_INET, 0, {htonl(inet_network(argv[4]) + number % count)}};
            say(number, "start");
            if (kind->start)
                kind->start(fd, number, to);
            number++;
        }
    }
}
