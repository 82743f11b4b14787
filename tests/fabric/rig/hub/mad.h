/* Questions about a raw MAD. */
#ifndef RIG_MAD_H
#define RIG_MAD_H

#include "hub.h"

#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

/* Offsets in an SMP: PortState is the low half of its byte, PortPhysicalState the high half. */
enum {
    PORT_INFO_LID = SMP_DATA + 16,
    PORT_INFO_SM_LID = SMP_DATA + 18,
    PORT_INFO_CAPABILITIES = SMP_DATA + 20,
    PORT_INFO_STATE = SMP_DATA + 32,
    PORT_INFO_PHYSICAL_STATE = SMP_DATA + 33,
    PORT_INFO_PROTECTION = SMP_DATA + 34, /* and the LMC */
    PORT_INFO_NEIGHBOR_MTU = SMP_DATA + 36,
    PORT_INFO_MTU_CAP = SMP_DATA + 41,
    PORT_INFO_REREGISTER = SMP_DATA + 51,
    SWITCH_INFO_STATE_CHANGE = SMP_DATA + 11,
};

enum {
    REREGISTER_BIT = 0x80,
    CAN_REREGISTER_BIT = 0x02, /* bit 25 of the capabilities, without which OpenSM never asks */
};

static inline uint16_t mad_attribute(const uint8_t *mad)
{
    return big_endian(mad + MAD_ATTRIBUTE, 2);
}

static inline bool mad_is_directed(const uint8_t *mad)
{
    return mad[MAD_CLASS] == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
}

static inline bool mad_is_smp(const uint8_t *mad)
{
    return mad_is_directed(mad) || mad[MAD_CLASS] == UMAD_CLASS_SUBN_LID_ROUTED;
}

static inline bool mad_is_local(const uint8_t *mad)
{
    return mad_is_directed(mad) && mad[MAD_HOP_COUNT] == 0;
}

static inline bool mad_is_answer(const uint8_t *mad)
{
    return (mad[MAD_METHOD] & UMAD_METHOD_RESP_MASK) || mad[MAD_METHOD] == UMAD_METHOD_TRAP_REPRESS;
}

static inline bool smp_is(const uint8_t *mad, uint8_t method, uint16_t attribute)
{
    return mad_is_smp(mad) && mad[MAD_METHOD] == method && mad_attribute(mad) == attribute;
}

#endif
