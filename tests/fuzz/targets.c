#include "targets.h"

#include "smwarden/base/file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void fuzz_sample(const struct fuzz_target *target, struct buf *out)
{
    if (target->sample)
        buf_puts(out, target->sample);
    else
        target->make_sample(out);
}

void fuzz_run(const struct fuzz_target *target, const void *data, size_t size)
{
    AUTO_FREE char *copy = xmemdup(data, size);
    target->run(copy, size);
}

const char *fuzz_file(const void *data, size_t size)
{
    static int fd = -1;
    static char path[32];
    fd_close(&fd);
    fd = memfd_create("input", MFD_CLOEXEC);
    if (fchmod(fd, 0600) != 0 || !fd_write_all(fd, data, size))
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return path;
}
