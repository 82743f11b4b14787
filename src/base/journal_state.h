/* What writing and searching a journal share. */
#pragma once

#include "smwarden/base/journal.h"

#define JOURNAL_HEADER "{\"format\":1}\n"

enum {
    FILE_LIMIT = 1 << 20,
    BACKLOG_LIMIT = 4 << 20
};

struct journal {
    char *path, *node;
    int files; /* the present one and the rotated ones */
    sd_event *loop;
    char *lines[JOURNAL_EVENTS]; /* by sequence number; as text, at a fifth of the memory */
    size_t size;                 /* of those */
    int64_t last;
    struct buf unwritten;
    int64_t writing_since; /* 0 while no write is under way */
    int searches;
    int64_t searching_since; /* with none ending */
};

/* Reads the present file if `age` is 0, or else a rotated one. For any thread. */
void journal_read_file(const char *path, int age, struct buf *text);
