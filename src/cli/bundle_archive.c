/* A gzipped ustar archive of plain files. */
#include "bundle.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

enum {
    BLOCK = 512
};

struct header {
    char name[100], mode[8], owner[8], group[8], size[12], modified[12], checksum[8], type;
    char link[100], magic[6], version[2], unused[80], directory[155], padding[12];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header fills one block");

static const char zeros[2 * BLOCK];

static bool put(gzFile file, const void *data, size_t size)
{
    return gzfwrite(data, 1, size, file) == size;
}

static bool put_entry(gzFile file, const char *directory, const struct archive_entry *entry)
{
    struct header header = {.mode = "0000600",
                            .owner = "0000000",
                            .group = "0000000",
                            .type = '0',
                            .magic = "ustar",
                            .version = {'0', '0'}};
    TEXT_COPY(header.name, entry->name);
    TEXT_COPY(header.directory, directory);
    snprintf(header.size, sizeof header.size, "%011zo", entry->data.size);
    snprintf(header.modified, sizeof header.modified, "%011llo", (unsigned long long)time(NULL));
    memset(header.checksum, ' ', sizeof header.checksum);
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof header; i++)
        sum += ((const unsigned char *)&header)[i];
    snprintf(header.checksum, sizeof header.checksum, "%06o", sum);
    return put(file, &header, sizeof header) &&
           put(file, buf_text(&entry->data), entry->data.size) &&
           put(file, zeros, -entry->data.size % BLOCK);
}

bool archive_write(const char *path, const char *directory, const struct archive_entry *entries,
                   size_t count, struct error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return FAIL(error, "cannot create %s: %m", path);
    gzFile file = gzdopen(fd, "wb");
    bool written = file;
    for (size_t i = 0; written && i < count; i++)
        written = put_entry(file, directory, &entries[i]);
    written = written && put(file, zeros, sizeof zeros);
    if ((file ? gzclose(file) : close(fd)) == 0 && written)
        return true;
    error_set(error, "cannot write %s: %m", path);
    unlink(path);
    return false;
}
