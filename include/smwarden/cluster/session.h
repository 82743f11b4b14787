/* Tells a fresh message from a replayed or delayed one, with no shared clock and no I/O.
 *
 * Each process picks a random `boot` number, stamps each message with its own clock, and echoes
 * the last stamp that it got. A session starts only with a message that echoes a recent stamp
 * of ours. It goes on while stamps rise and keep pace with our clock, so it survives the loss
 * of the way back. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stamp {
    uint64_t boot;
    int64_t us;
};

enum {
    CALL_WINDOW = 1024
};

/* Zeroed, it is new. */
struct session {
    struct stamp last;   /* the newest accepted */
    struct stamp echo;   /* what our next message should echo */
    int64_t accepted_us; /* on our clock */
    int64_t offset_us;   /* our clock less theirs, by the quickest message */
    int64_t proven_us;   /* the newest stamp of ours that was echoed */
    uint64_t calls[CALL_WINDOW];
};

/* `now` is our own boot number and clock. */
bool session_accept(struct session *session, struct stamp sent, struct stamp echoed,
                    struct stamp now);
/* True once for each serial number of the session's peer; calls may overtake each other. */
bool session_accept_call(struct session *session, uint64_t boot, uint64_t serial);
