/* Whole files. Errors name the path and leave errno set. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/base/error.h"

#include <sys/types.h>

/* A write that has lasted so long counts as failed, until it ends. */
#define DISK_HUNG_MS 10000
#define DISK_HUNG_TEXT "a write to state_dir has not finished for over 10 s"

/* Appends the file to `out`. Refuses one longer than `limit` bytes. */
bool file_read(const char *path, size_t limit, struct buf *out, struct error *error);
/* As file_read, for what people write: also refuses UTF-16 and other files with NUL bytes. */
bool file_read_text(const char *path, size_t limit, struct buf *out, struct error *error);
/* As file_read_text, for settings: also refuses non-breaking spaces and curly quotes, except after
 * a '#'. */
bool file_read_typed(const char *path, size_t limit, struct buf *out, struct error *error);
/* Replaces the file, durably: after a crash or a failure it holds the old contents or the new. */
bool file_write(const char *path, const void *data, size_t size, mode_t mode, struct error *error);
/* The same for a file that other hosts may be replacing at the same time. */
bool file_write_shared(const char *path, const void *data, size_t size, mode_t mode,
                       struct error *error);
/* Replaces the file in one step without waiting for the disk; for what a reboot discards. */
bool file_write_volatile(const char *path, const void *data, size_t size, mode_t mode,
                         struct error *error);
bool file_exists(const char *path);
/* The first of `paths`, which are relative to this program's directory and end with NULL, that
 * exists; or NULL. The caller frees it. */
char *file_beside_program(const char *const *paths);
/* Creates the directory and its parents, if missing. */
bool dir_create(const char *path, mode_t mode, struct error *error);
/* Creates the directory in which `path` lies. */
bool dir_create_for(const char *path, mode_t mode, struct error *error);
bool fd_write_all(int fd, const void *data, size_t size);

/* `AUTO_CLOSE int fd = ...` is closed when it leaves scope, unless negative. */
#define AUTO_CLOSE CLEANUP(fd_close)
/* Closes `*fd` unless negative, and sets it to -1. Keeps errno. */
void fd_close(int *fd);
