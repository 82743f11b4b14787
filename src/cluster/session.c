#include "smwarden/cluster/session.h"

enum {
    FRESH_US = 500000,
    /* Clocks may drift apart by one part in this. */
    DRIFT = 2000,
};

bool session_accept(struct session *session, struct stamp sent, struct stamp echoed,
                    struct stamp now)
{
    bool same = sent.boot == session->last.boot;
    bool proven = echoed.boot == now.boot && echoed.us <= now.us && now.us - echoed.us < FRESH_US;
    if (!sent.boot || sent.us < 0 || (same && sent.us <= session->last.us))
        return false;
    int64_t offset = now.us - sent.us;
    int64_t expected = session->offset_us + (now.us - session->accepted_us) / DRIFT;
    /* The bound on echoes keeps the last words of a dead process from ousting its successor. */
    bool fresh =
        same ? proven || offset - expected < FRESH_US : proven && echoed.us > session->proven_us;
    session->echo = sent;
    if (!fresh)
        return false;
    if (!same)
        *session = (struct session){.echo = sent};
    session->offset_us =
        same && expected < offset && offset - expected < FRESH_US ? expected : offset;
    session->last = sent;
    session->accepted_us = now.us;
    if (proven && echoed.us > session->proven_us)
        session->proven_us = echoed.us;
    return true;
}

bool session_accept_call(struct session *session, uint64_t boot, uint64_t serial)
{
    uint64_t *seen = &session->calls[serial % CALL_WINDOW];
    if (!boot || boot != session->last.boot || serial <= *seen)
        return false;
    *seen = serial;
    return true;
}
