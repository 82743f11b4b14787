/* A standby that outranks the master says so in a trap each time it polls, and each trap makes the
 * master begin its discovery again. The master hands over only at the end of one. So where a
 * discovery outlasts the polling interval, it would never hand over, nor finish a sweep. */
#include "inside.h"

#include <infiniband/umad_sm.h>
#include <stdatomic.h>

/* Offsets in Notice. */
enum {
    TRAP_NUMBER = 4,
    CHANGE_FLAGS = 20,
};

enum {
    SM_PRIORITY_CHANGED = 0x0008,
    REPEAT_MS = 60000,
    DISCOVERING_MS = 500,
};

static _Atomic int64_t asked_at, trap_at;

void traps_note_sent(const uint8_t *mad)
{
    if (mad[offsetof(struct umad_smp, mgmt_class)] == UMAD_CLASS_SUBN_DIRECTED_ROUTE &&
        mad[offsetof(struct umad_smp, method)] == UMAD_METHOD_GET)
        asked_at = bridge_clock_ms();
}

bool traps_is_needless(const uint8_t *mad)
{
    const uint8_t *notice = mad + offsetof(struct umad_smp, data);
    if (mad[offsetof(struct umad_smp, mgmt_class)] != UMAD_CLASS_SUBN_LID_ROUTED ||
        mad[offsetof(struct umad_smp, method)] != UMAD_METHOD_TRAP ||
        field(notice, TRAP_NUMBER) != UMAD_SM_LOCAL_CHANGES_TRAP ||
        field(notice, CHANGE_FLAGS) != SM_PRIORITY_CHANGED)
        return false;
    int64_t now = bridge_clock_ms(), before = atomic_exchange(&trap_at, now);
    return before && now - before < REPEAT_MS && now - asked_at < DISCOVERING_MS;
}
