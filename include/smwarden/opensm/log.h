/* Follows OpenSM's log, tells what it says, and keeps it within bounds. */
#pragma once

#include "smwarden/base/loop.h"
#include "smwarden/core/evidence.h"

enum opensm_event_kind {
    OPENSM_STATE,     /* it entered `state` */
    OPENSM_ROUTED,    /* the engine `text` has computed the tables, which are being sent */
    OPENSM_SUBNET_UP, /* a heavy sweep ended well */
    OPENSM_SWEEP_FAILED,
    OPENSM_ERROR, /* `text` is the message, with keys blanked */
};

struct opensm_event {
    enum opensm_event_kind kind;
    enum sm_state state;
    char text[200];
    bool old; /* written before we began to follow */
};

bool opensm_log_parse(const char *line, struct opensm_event *event);

typedef void opensm_event_fn(const struct opensm_event *event, void *context);

struct opensm_log;
/* With `catch_up`, first reports the end of what the file holds already. */
struct opensm_log *opensm_log_follow(sd_event *loop, const char *path, bool catch_up,
                                     opensm_event_fn *report, void *context);
/* Reads what is new. It is also read as it is written, where inotify works. */
void opensm_log_poll(struct opensm_log *log);
/* Past `limit` bytes, moves the file to PATH.1. True if OpenSM must now be told to reopen it,
 * which is also so once somebody else has moved it. */
bool opensm_log_rotate(struct opensm_log *log, size_t limit);
void opensm_log_free(struct opensm_log *log);
