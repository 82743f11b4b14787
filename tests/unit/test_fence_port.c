/* The switch-port fence, on switches that are slow or refuse it. */
#include "fake/umad.h"

#include "smwarden/fence/fence.h"

static atomic_bool cancelled;

static bool fence_other(struct error *error)
{
    struct mad_port *port = open_port(as_fabric);
    struct fabric_map *map = map_walk(port, NULL);
    bool fenced = fence_disable_port(port, map, (struct location){SWITCH_GUID, 2}, OTHER_GUID,
                                     &cancelled, error);
    map_unref(map);
    mad_port_close(port);
    return fenced;
}

static const struct {
    uint32_t capabilities, modifier;
} switches[] = {{0, 2}, {CAPABILITY_EXTENDED_SPEEDS, 0x80000002}};

TEST_EACH(a_fence_changes_only_the_physical_state_and_waits_for_it, switches)
{
    world.capabilities = switches[_i].capabilities;
    world.disabling_takes = 500;
    ck_assert(fence_other(NULL));
    uint8_t wanted[SMP_DATA_SIZE] = {0};
    mad_set_field(wanted, 0, IB_PORT_PHYS_STATE_F, PHYS_DISABLED);
    mad_set_field(wanted, 0, IB_PORT_HOQ_LIFE_F, 18);
    ck_assert_mem_eq(world.last_set.data, wanted, SMP_DATA_SIZE);
    ck_assert_uint_eq(world.last_set.modifier, switches[_i].modifier);
}
END_TEST

TEST(a_set_that_is_carried_out_late_and_never_answered_is_a_fence)
{
    world.set_status = SILENCE;
    world.disabling_takes = 1000;
    ck_assert(fence_other(NULL));
}
END_TEST

static const struct {
    int status;
    const char *complaint;
} failed_sets[] = {{BAD_VALUE, "the switch refused"}, {SILENCE, "is m_key right?"}};

TEST_EACH(a_failed_fence_says_what_the_switch_did, failed_sets)
{
    struct error error;
    world.set_status = failed_sets[_i].status;
    ck_assert(!fence_other(&error));
    assert_contains(error.text, failed_sets[_i].complaint);
}
END_TEST

TEST(a_fence_that_is_cancelled_while_it_looks_for_the_switch_sets_nothing)
{
    struct error error;
    cancelled = true;
    ck_assert(!fence_other(&error));
    assert_contains(error.text, "left as it is");
    ck_assert_uint_eq(world.last_set.modifier, 0);
}
END_TEST
