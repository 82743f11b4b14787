/* A new master tells every host to register again in the middle of its first sweep. They all drop
 * their groups and paths at once, and it answers none of them until the sweep ends. A host that
 * already asks at the right LID is spared that, and the supervisor tells it later. This rests on
 * the lease, so an OpenSM without a supervisor tells every host itself. */
#include "inside.h"

#include <infiniband/umad_sm.h>
#include <stdatomic.h>

/* Offsets in PortInfo. */
enum {
    LID = 16,
    SM_LID = 18,
    STATE = 32,
    REREGISTER = 51,
};

enum {
    STATE_ACTIVE = 4,
    REREGISTER_BIT = 0x80,
};

/* By a port's LID, as OpenSM last read it; zero unless the port was Active. */
static _Atomic uint16_t sm_lids[UINT16_MAX + 1];

static bool is_port_info(const uint8_t *mad, uint8_t method)
{
    return mad[offsetof(struct umad_smp, mgmt_class)] == UMAD_CLASS_SUBN_DIRECTED_ROUTE &&
           mad[offsetof(struct umad_smp, method)] == method &&
           field(mad, offsetof(struct umad_smp, attr_id)) == UMAD_SM_ATTR_PORT_INFO;
}

void sparing_note_received(const uint8_t *mad)
{
    const uint8_t *info = mad + offsetof(struct umad_smp, data);
    if (is_port_info(mad, UMAD_METHOD_GET_RESP))
        sm_lids[field(info, LID)] = (info[STATE] & 0xf) == STATE_ACTIVE ? field(info, SM_LID) : 0;
}

void sparing_edit_sent(uint8_t *mad)
{
    uint8_t *info = mad + offsetof(struct umad_smp, data);
    if (is_port_info(mad, UMAD_METHOD_SET) && info[REREGISTER] & REREGISTER_BIT &&
        sm_lids[field(info, LID)] == field(info, SM_LID) && lease_spares_hosts() &&
        owe_reregistration())
        info[REREGISTER] &= ~REREGISTER_BIT;
}
