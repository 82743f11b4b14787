#include "smwarden/fabric/sm.h"

enum {
    WIRE_NOTACTIVE,
    WIRE_DISCOVERING,
    WIRE_STANDBY,
    WIRE_MASTER
};

bool sm_info_take(const struct smp *smp, uint64_t guid, struct sm_info *info)
{
    uint32_t state = smp_field(smp, IB_SMINFO_STATE_F);
    if (smp->outcome != MAD_ANSWERED || smp_field64(smp, IB_SMINFO_GUID_F) != guid ||
        state > WIRE_MASTER)
        return false;
    *info = (struct sm_info){guid, smp_field64(smp, IB_SMINFO_KEY_F), SM_NOTACTIVE + state,
                             (int)smp_field(smp, IB_SMINFO_PRIO_F)};
    return true;
}

bool sm_info_read(struct mad_port *port, struct route route, uint64_t guid, struct sm_info *info)
{
    struct smp smp = smp_get(route, IB_ATTR_SMINFO, 0);
    return smp_call(port, &smp) && sm_info_take(&smp, guid, info);
}

enum sm_reaction sm_order(struct mad_port *port, struct route route, enum sm_order order,
                          uint64_t master, uint64_t sm_key)
{
    struct smp smp = {.route = route, .set = true, .attribute = IB_ATTR_SMINFO, .modifier = order};
    mad_set_field64(smp.data, 0, IB_SMINFO_GUID_F, master);
    mad_set_field64(smp.data, 0, IB_SMINFO_KEY_F, sm_key);
    mad_set_field(smp.data, 0, IB_SMINFO_STATE_F, WIRE_MASTER);
    if (smp_call(port, &smp))
        return SM_OBEYS;
    /* An order whose answer was lost is refused when repeated, so look at the result. */
    static const int wanted[] = {[SM_ORDER_HANDOVER] = WIRE_MASTER,
                                 [SM_ORDER_DISABLE] = WIRE_NOTACTIVE,
                                 [SM_ORDER_STANDBY] = WIRE_STANDBY,
                                 [SM_ORDER_DISCOVER] = WIRE_DISCOVERING};
    struct smp check = smp_get(route, IB_ATTR_SMINFO, 0);
    if (!smp_call(port, &check))
        return SM_FAILS;
    if ((int)smp_field(&check, IB_SMINFO_STATE_F) == wanted[order])
        return SM_OBEYS;
    return smp.outcome == MAD_REFUSED ? SM_FAILS : SM_IGNORES;
}
