#include "smwarden/net/address.h"

#include "smwarden/base/file.h"
#include "smwarden/base/text.h"

#include <netdb.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

bool address_split(const char *text, char host[256], uint16_t *port, struct error *error)
{
    const char *colon = strrchr(text, ':');
    uint64_t number;
    if (!colon || !text_to_u64(colon + 1, &number) || number < 1 || number > UINT16_MAX)
        return FAIL(error, "'%s' is not HOST:PORT with a port from 1 to 65535", text);
    size_t length = colon - text;
    bool bracketed = length > 2 && text[0] == '[' && colon[-1] == ']';
    snprintf(host, 256, "%.*s", (int)(bracketed ? length - 2 : length), text + bracketed);
    bool valid = bracketed ? !host[strspn(host, "0123456789abcdefABCDEF:.")]
                           : !length || text_is_name(host, 253);
    if (!valid)
        return FAIL(error, "'%s' has no valid host; write NAME:PORT, A.B.C.D:PORT or [IPV6]:PORT",
                    text);
    *port = number;
    return true;
}

bool address_resolve(const char *text, struct address *address, struct error *error)
{
    char host[256], service[8];
    uint16_t port;
    if (!address_split(text, host, &port, error))
        return false;
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV},
                    *found;
    int failure = getaddrinfo(*host ? host : NULL, service, &hints, &found);
    if (failure)
        return FAIL(error, "cannot resolve %s: %s", text, gai_strerror(failure));
    address->size = found->ai_addrlen;
    memcpy(&address->storage, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

static int fail_to_listen(int fd, const char *where, struct error *error)
{
    error_set(error, "cannot listen on %s: %m", where);
    fd_close(&fd);
    return -1;
}

int address_bind(const char *text, int type, struct error *error)
{
    struct address address;
    if (!address_resolve(text, &address, error))
        return -1;
    int fd = socket(address.storage.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
    if (fd < 0)
        return fail_to_listen(fd, text, error);
    if (type == SOCK_STREAM)
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    /* The management interface may be down just when the fabric needs a supervisor. */
    setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof on);
    if (bind(fd, (struct sockaddr *)&address.storage, address.size) != 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) != 0))
        return fail_to_listen(fd, text, error);
    return fd;
}

int address_listen_unix(const char *path, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        error_set(error, "%s is longer than the %zu bytes that a socket's path may have", path,
                  sizeof address.sun_path - 1);
        return -1;
    }
    TEXT_COPY(address.sun_path, path);
    unlink(path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        chmod(path, 0600) != 0 || listen(fd, SOMAXCONN) != 0)
        return fail_to_listen(fd, path, error);
    return fd;
}

bool address_is_local(const char *text)
{
    struct address address;
    if (!address_resolve(text, &address, NULL))
        return false;
    /* The port lies at the same place in both families. */
    ((struct sockaddr_in *)&address.storage)->sin_port = 0;
    AUTO_CLOSE int fd = socket(address.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && bind(fd, (struct sockaddr *)&address.storage, address.size) == 0;
}
