/* Leads every InfiniBand path to the simulated host SIM_HOST of the rig in SIM_DIR, and never to a
 * real device. A device is a socket to the hub, so read, write, poll and epoll need no help. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "../wire.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <poll.h>
#include <rdma/ib_user_mad.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum {
    MAX_FDS = 4096,
};

/* A bit for each agent id in use on a descriptor. */
static _Atomic uint32_t agent_ids[MAX_FDS];

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "/nonexistent";
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int fail(int error)
{
    errno = error;
    return -1;
}

static int connect_hub(enum wire_device device, int flags, struct wire_welcome *welcome)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/hub.sock", setting("SIM_DIR"));
    struct wire_hello hello = {.device = device};
    snprintf(hello.host, sizeof hello.host, "%s", setting("SIM_HOST"));
    snprintf(hello.program, sizeof hello.program, "%s", program_invocation_short_name);

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | (flags & O_CLOEXEC ? SOCK_CLOEXEC : 0), 0);
    if (fd < 0)
        return -1;
    if (fd >= MAX_FDS ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) < 0 ||
        send(fd, &hello, sizeof hello, MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(read(fd, welcome, sizeof *welcome)) != sizeof *welcome)
        welcome->error = ENODEV;
    if (welcome->error) {
        close(fd);
        return fail(welcome->error);
    }
    agent_ids[fd] = 0;
    fcntl(fd, F_SETFL, flags & O_NONBLOCK);
    return fd;
}

static int open_device(const char *name, int flags)
{
    struct wire_welcome welcome;
    if (strcmp(name, "umad0") == 0)
        return connect_hub(WIRE_UMAD, flags, &welcome);
    if (strcmp(name, "issm0") == 0)
        return connect_hub(WIRE_ISSM, flags, &welcome);
    return fail(ENOENT);
}

/* The sysfs files that follow the port's state. The others are files that the rig wrote. */
static const struct live_file {
    const char *name, *format;
    int offset, size, shift;
    uint32_t mask;
} live_files[] = {
    {"lid", "0x%x\n", 16, 2, 0, 0xffff},          {"sm_lid", "0x%x\n", 18, 2, 0, 0xffff},
    {"cap_mask", "0x%08x\n", 20, 4, 0, UINT_MAX}, {"state", "%u: simulated\n", 32, 1, 0, 0xf},
    {"lid_mask_count", "%u\n", 34, 1, 0, 0x7},    {"phys_state", "%u: simulated\n", 33, 1, 4, 0xf},
};

static int open_live_file(const struct live_file *file)
{
    struct wire_welcome welcome;
    int fd = connect_hub(WIRE_PORT_INFO, O_CLOEXEC, &welcome);
    if (fd < 0)
        return -1;
    close(fd);
    uint32_t value = 0;
    for (int i = 0; i < file->size; i++)
        value = value << 8 | welcome.port_info[file->offset + i];
    fd = memfd_create(file->name, MFD_CLOEXEC);
    dprintf(fd, file->format, value >> file->shift & file->mask);
    lseek(fd, 0, SEEK_SET);
    return fd;
}

static const char *redirect(const char *path, char buffer[PATH_MAX])
{
    if (!starts_with(path, "/sys/class/infiniband") && !starts_with(path, "/dev/infiniband") &&
        !starts_with(path, "/sys/class/net"))
        return path;
    snprintf(buffer, PATH_MAX, "%s/hosts/%s%s", setting("SIM_DIR"), setting("SIM_HOST"), path);
    return buffer;
}

int open(const char *file, int oflag, ...)
{
    va_list arguments;
    va_start(arguments, oflag);
    mode_t mode = __OPEN_NEEDS_MODE(oflag) ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);

    if (starts_with(file, "/dev/infiniband/"))
        return open_device(basename(file), oflag);
    if (starts_with(file, "/sys/class/infiniband/ibsim0/"))
        for (size_t i = 0; i < sizeof live_files / sizeof *live_files; i++)
            if (strcmp(basename(file), live_files[i].name) == 0)
                return open_live_file(&live_files[i]);
    char buffer[PATH_MAX];
    return openat(AT_FDCWD, redirect(file, buffer), oflag, mode);
}

int open64(const char *file, int oflag, ...) __attribute__((alias("open")));

DIR *opendir(const char *name)
{
    char buffer[PATH_MAX];
    return NEXT(opendir)(redirect(name, buffer));
}

int scandir(const char *dir, struct dirent ***namelist, int (*selector)(const struct dirent *),
            int (*cmp)(const struct dirent **, const struct dirent **))
{
    char buffer[PATH_MAX];
    return NEXT(scandir)(redirect(dir, buffer), namelist, selector, cmp);
}

/* The kernel's list of RDMA devices is shown empty. The far end stays open until the next call. */
int socket(int domain, int type, int protocol)
{
    static _Atomic int far_end = -1;
    struct {
        struct nlmsghdr header;
        int error;
    } done = {{sizeof done, NLMSG_DONE}};
    int ends[2];
    if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
        return NEXT(socket)(domain, type, protocol);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    send(ends[1], &done, sizeof done, 0);
    close(atomic_exchange(&far_end, ends[1]));
    return ends[0];
}

/* The kernel never refuses a MAD for lack of room, as a socket does. */
static void wait_for_room(int fd)
{
    poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
}

static int tell_hub(int fd, const struct wire_agent *agent)
{
    wait_for_room(fd);
    return send(fd, agent, sizeof *agent, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

static int register_agent(int fd, struct ib_user_mad_reg_req *request)
{
    for (uint32_t id = 0; id < WIRE_MAX_AGENTS; id++) {
        if (atomic_fetch_or(&agent_ids[fd], 1U << id) & 1U << id)
            continue;
        struct wire_agent agent = {.id = id, .qp = request->qpn, .mad_class = request->mgmt_class};
        memcpy(agent.methods, request->method_mask, sizeof agent.methods);
        request->id = id;
        return tell_hub(fd, &agent);
    }
    return fail(ENOMEM);
}

static int unregister_agent(int fd, uint32_t id)
{
    if (id >= WIRE_MAX_AGENTS)
        return fail(EINVAL);
    atomic_fetch_and(&agent_ids[fd], ~(1U << id));
    return tell_hub(fd, &(struct wire_agent){.id = id});
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);

    if (_IOC_TYPE(request) != IB_IOCTL_MAGIC || fd < 0 || fd >= MAX_FDS)
        return NEXT(ioctl)(fd, request, argument);
    switch (request) {
    case IB_USER_MAD_ENABLE_PKEY:
        return 0;
    case IB_USER_MAD_REGISTER_AGENT:
        return register_agent(fd, argument);
    case IB_USER_MAD_UNREGISTER_AGENT:
        return unregister_agent(fd, *(uint32_t *)argument);
    default:
        return fail(EINVAL);
    }
}

/* All opens of a real device share an inode, and so its lock. Here the host's directory stands in
 * for it, and stays locked until the process ends. */
int flock(int fd, int operation)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode))
        fd = open("/sys/class/infiniband", O_RDONLY | O_CLOEXEC);
    return NEXT(flock)(fd, operation);
}

int umad_send(int fd, int agent, void *umad, int length, int timeout_ms, int retries);

int umad_send(int fd, int agent, void *umad, int length, int timeout_ms, int retries)
{
    static _Atomic __typeof__(&umad_send) next;
    if (!next)
        next = NEXT(umad_send);
    for (;;) {
        int result = next(fd, agent, umad, length, timeout_ms, retries);
        if (result >= 0 || errno != EAGAIN)
            return result;
        wait_for_room(fd);
    }
}

int umad_recv(int fd, void *umad, int *length, int timeout_ms);

/* A socket that the hub has closed reads as empty, where the kernel fails. */
int umad_recv(int fd, void *umad, int *length, int timeout_ms)
{
    static _Atomic __typeof__(&umad_recv) next;
    if (!next)
        next = NEXT(umad_recv);
    int result = next(fd, umad, length, timeout_ms);
    if (result < 0 || *length > 0)
        return result;
    errno = EIO;
    return -EIO;
}
