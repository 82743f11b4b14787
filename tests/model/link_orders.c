/* Ports are disabled and enabled by members that seldom hear each other, in a small world of its
 * own. Once all have met, the last order for each port stands on each. */
#include "smwarden/links/orders.h"
#include "world.h"

enum {
    STEPS = 20,
    MEMBERS = 3,
    PORTS = 3
};

static bool is_disabled(const struct link_orders *orders, int port)
{
    LIST_EACH(order, orders)
        if (order->at.port == port)
            return true;
    return false;
}

static void give(struct link_orders *orders, int port, bool disables, int64_t now)
{
    struct location at = {1, port};
    if (is_disabled(orders, port) || !disables)
        link_orders_lift(orders, at, now);
    struct link_order order = {at, .stamp = link_orders_next_stamp(orders, now)};
    if (disables)
        *LIST_ADD(orders) = order;
}

void check_link_orders(struct world *world)
{
    struct link_orders members[MEMBERS] = {0};
    bool wanted[PORTS] = {false};
    for (int step = 1; step <= STEPS; step++) {
        int64_t member = draw(world, 0, MEMBERS - 1);
        int port = (int)draw(world, 0, PORTS - 1);
        if (chance(world, 60))
            give(&members[member], port, wanted[port] = chance(world, 50), step * INT64_C(1000));
        else
            link_orders_merge(&members[member], &members[(member + draw(world, 1, 2)) % MEMBERS]);
    }
    for (int turn = 0; turn < 2 * MEMBERS; turn++)
        link_orders_merge(&members[(turn + 1) % MEMBERS], &members[turn % MEMBERS]);
    for (int i = 0; i < MEMBERS; i++) {
        for (int port = 0; port < PORTS && !world->failed; port++)
            if (is_disabled(&members[i], port) != wanted[port])
                violate(world, "P7: sm%d has undone the last order for port %d", i + 1, port);
        link_orders_free(&members[i]);
    }
}
