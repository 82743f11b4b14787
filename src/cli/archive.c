#include "archive.h"

#include "smwarden/base/file.h"
#include "smwarden/base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

enum {
    BLOCK = 512,
    CHUNK = 64 * 1024
};

/* ustar */
struct header {
    char name[100], mode[8], owner[8], group[8], size[12], modified[12], checksum[8], type;
    char link[100], magic[6], version[2], unused[80], directory[155], padding[12];
};
_Static_assert(sizeof(struct header) == BLOCK, "a header fills one block");

static const char zeros[2 * BLOCK];

struct buf *archive_add(struct archive *archive, const char *name)
{
    struct archive_entry *entry = LIST_ADD(archive);
    *entry = (struct archive_entry){xstrdup(name)};
    return &entry->data;
}

const struct buf *archive_find(const struct archive *archive, const char *name)
{
    LIST_EACH(entry, archive)
        if (text_equal(entry->name, name))
            return &entry->data;
    return NULL;
}

void archive_free(struct archive *archive)
{
    LIST_EACH(entry, archive) {
        free(entry->name);
        buf_free(&entry->data);
    }
    free(archive->items);
    *archive = (struct archive){0};
}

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

bool archive_write(const char *path, const char *directory, const struct archive *archive,
                   struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return FAIL(error, "cannot create %s: %m", path);
    gzFile file = gzdopen(dup(fd), "wb");
    bool written = file;
    LIST_EACH(entry, archive)
        written = written && put_entry(file, directory, entry);
    written = written && put(file, zeros, sizeof zeros);
    if (gzclose(file) == Z_OK && written && fsync(fd) == 0)
        return true;
    error_set(error, "cannot write %s: %m", path);
    unlink(path);
    return false;
}

/* By chunks, so that a damaged size claims no memory. */
static bool get(gzFile file, size_t size, struct buf *out)
{
    char chunk[CHUNK];
    for (size_t part; (part = MIN(size, sizeof chunk)); size -= part) {
        if (gzfread(chunk, 1, part, file) != part)
            return false;
        buf_add(out, chunk, part);
    }
    return true;
}

static bool get_entries(gzFile file, const char *directory, struct archive *archive)
{
    struct header header;
    while (gzfread(&header, sizeof header, 1, file) && *header.name) {
        header.name[sizeof header.name - 1] = header.size[sizeof header.size - 1] = '\0';
        size_t size = strtoull(header.size, NULL, 8);
        if (strncmp(header.directory, directory, sizeof header.directory) != 0 ||
            !get(file, size, archive_add(archive, header.name)) ||
            gzseek(file, (z_off_t)(-size % BLOCK), SEEK_CUR) < 0)
            return false;
    }
    /* The checksum comes last. */
    return gzfread(&header, sizeof header, 1, file) && gzgetc(file) < 0;
}

bool archive_read(const char *path, const char *directory, struct archive *archive,
                  struct error *error)
{
    gzFile file = gzopen(path, "rbe");
    if (!file)
        return FAIL(error, "%s: %m", path);
    bool is_ours = get_entries(file, directory, archive);
    int code;
    const char *damage = gzerror(file, &code);
    if (code != Z_OK)
        error_set(error, "%s; the file is damaged or incomplete", damage);
    else if (!is_ours)
        error_set(error, "%s is not a %s as smwarden wrote it", path, directory);
    gzclose(file);
    return is_ours && code == Z_OK;
}
