#include "smwarden/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool fd_write_all(int fd, const void *data, size_t size)
{
    for (const char *rest = data; size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, rest, size));
        if (written < 0)
            return false;
        rest += written;
        size -= written;
    }
    return true;
}

bool file_read(const char *path, size_t limit, struct buf *out, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL(error, "%s: %m", path);
    char chunk[16384];
    for (size_t total = 0;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (got < 0)
            return FAIL(error, "%s: %m", path);
        if ((total += got) > limit) {
            errno = EFBIG;
            return FAIL(error, "%s: larger than the limit of %zu bytes", path, limit);
        }
        buf_add(out, chunk, got);
        if (got == 0)
            return true;
    }
}

bool file_read_text(const char *path, size_t limit, struct buf *out, struct error *error)
{
    if (!file_read(path, limit, out, error))
        return false;
    if (strlen(buf_text(out)) == out->size)
        return true;
    errno = EILSEQ;
    return FAIL(error, "%s: holds NUL bytes, so it is UTF-16 or not text; save it as UTF-8", path);
}

/* Some directories cannot be read, and some file systems do not sync them. */
static bool sync_parent(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || fsync(fd) == 0 || errno == EINVAL || errno == EOPNOTSUPP;
}

static const char *advice(int cause)
{
    return cause == EROFS ? "; under systemd, add the directory to ReadWritePaths=" : "";
}

static bool replace(const char *path, const void *data, size_t size, mode_t mode, bool durable,
                    const char *suffix, struct error *error)
{
    AUTO_FREE char *draft = xasprintf("%s.%s", path, suffix);
    unlink(draft);
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || fchmod(fd, mode) != 0 || !fd_write_all(fd, data, size) ||
        (durable && fsync(fd) != 0) || rename(draft, path) != 0) {
        int cause = errno;
        unlink(draft);
        errno = cause;
        return FAIL(error, "cannot write %s: %m%s", path, advice(cause));
    }
    return !durable || sync_parent(path) || FAIL(error, "cannot write %s: %m", path);
}

/* The draft has one fixed name, so that crashes cannot pile up leftovers. */
bool file_write(const char *path, const void *data, size_t size, mode_t mode, struct error *error)
{
    return replace(path, data, size, mode, true, "new", error);
}

bool file_write_shared(const char *path, const void *data, size_t size, mode_t mode,
                       struct error *error)
{
    uint64_t number = 0;
    AUTO_FREE char *suffix =
        getrandom(&number, sizeof number, 0) > 0 ? xasprintf("%" PRIx64 ".new", number) : NULL;
    return suffix ? replace(path, data, size, mode, true, suffix, error)
                  : FAIL(error, "cannot write %s: %m", path);
}

bool file_write_volatile(const char *path, const void *data, size_t size, mode_t mode,
                         struct error *error)
{
    return replace(path, data, size, mode, false, "new", error);
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool dir_create(const char *path, mode_t mode, struct error *error)
{
    /* On a frozen file system mkdir waits, even where it would change nothing. */
    if (is_directory(path))
        return true;
    AUTO_FREE char *copy = xstrdup(path);
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(copy, 0755);
    }
    if (mkdir(path, mode) == 0)
        return true;
    int cause = errno;
    if (is_directory(path))
        return true;
    errno = cause;
    return FAIL(error, "cannot create the directory %s: %m%s", path, advice(cause));
}

bool dir_create_for(const char *path, mode_t mode, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(path);
    return dir_create(dirname(copy), mode, error);
}

char *file_beside_program(const char *const *paths)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    for (const char *dir = self ? dirname(self) : NULL; dir && *paths; paths++) {
        AUTO_FREE char *path = xasprintf("%s/%s", dir, *paths);
        char *found = realpath(path, NULL);
        if (found)
            return found;
    }
    return NULL;
}
