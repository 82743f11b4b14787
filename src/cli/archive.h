/* A .tar.gz of plain files in one directory. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/base/error.h"

struct archive_entry {
    char *name; /* within the directory; up to 99 bytes */
    struct buf data;
};

struct archive {
    struct archive_entry *items;
    size_t count, capacity;
};

#define AUTO_ARCHIVE CLEANUP(archive_free)

/* Returns its data, which is empty. The next addition may move it. */
struct buf *archive_add(struct archive *archive, const char *name);
/* NULL if there is no such file. */
const struct buf *archive_find(const struct archive *archive, const char *name);
void archive_free(struct archive *archive);

/* Writes a new file, for its owner alone, that unpacks into `directory`. Never overwrites. */
bool archive_write(const char *path, const char *directory, const struct archive *archive,
                   struct error *error);
/* The inverse. Refuses a file that is damaged, or that archive_write did not make for that
 * directory. */
bool archive_read(const char *path, const char *directory, struct archive *archive,
                  struct error *error);
