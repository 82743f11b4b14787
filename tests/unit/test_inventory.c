/* Walks and acceptances, through the inventory and the judge of links. */
#include "cabling.h"
#include "smwarden/inventory/inventory.h"
#include "smwarden/links/report.h"
#include "smwarden/topology/links.h"
#include "unit.h"

#define BASE "s=l1 l1:n1 l1:n2"
#define MINUTE INT64_C(60000)

static const struct config config = {
    .links = {.suspect_errors = 10, .bad_errors = 240, .suspect_drops = 100, .bad_drops = 200},
    .topology = {.flap_count = 3, .flap_window = 10 * MINUTE, .stuck_after = MINUTE}};
static struct blob *inventory;
static struct link_table table;

static int switch_index(const struct topology *graph, const struct topo_node *node)
{
    int index = 0;
    while (graph->switches.items[index] != node)
        index++;
    return index;
}

static int add_port(struct fabric_map *map, const struct topo_node *node, int number,
                    struct topo_rate rate)
{
    *LIST_ADD(&map->ports) = (struct map_port){topo_end_guid(node, number), .number = number,
                                               .state = PORT_ACTIVE, .lid = 1, .rate = rate};
    return (int)map->ports.count - 1;
}

/* What a walk would have given. */
static struct fabric_map *map_of(const struct topology *graph)
{
    struct fabric_map *map =
        xmemdup(&(struct fabric_map){.whole = true, .references = 1}, sizeof *map);
    LIST_EACH(node, &graph->switches) {
        struct map_link *links = xcalloc(TOPO_LAST_PORT + 1, sizeof *links);
        *LIST_ADD(&map->switches) =
            (struct map_switch){(*node)->guid, .port_count = TOPO_LAST_PORT, .links = links};
        for (int number = 1; number <= TOPO_LAST_PORT; number++) {
            struct topo_port port =
                number <= (*node)->port_count ? (*node)->ports[number] : (struct topo_port){0};
            links[number] = (struct map_link){-1, -1, port.peer_port,
                                              port.state == TOPO_INIT ? PORT_INIT
                                              : port.peer             ? PORT_ACTIVE
                                                                      : PORT_DOWN,
                                              .rate = port.rate};
            if (port.peer && port.peer->kind == TOPO_SWITCH)
                links[number].to_switch = switch_index(graph, port.peer);
            else if (port.peer)
                links[number].to_port = add_port(map, port.peer, port.peer_port, port.rate);
        }
        links[0].to_port = add_port(map, *node, 0, (struct topo_rate){0});
    }
    return map;
}

static void judge(int minute)
{
    link_table_expect(&table, inventory, minute * MINUTE);
    link_table_judge(&table, &config, NULL);
}

static const char *faults(void)
{
    AUTO_CHANGES struct topo_changes found =
        link_list_topology_faults(&table, config.topology.flap_window);
    return in_words(&found);
}

/* Takes over `present`. Returns what changed. */
static const char *observe(struct topology *present, int minute)
{
    AUTO_BLOB struct blob *before = inventory;
    AUTO_CHANGES struct topo_changes changes = {0};
    struct fabric_map *map = map_of(present);
    inventory =
        inventory_observe(before, &(struct observation){present, minute * MINUTE, true, true});
    link_table_age(&table, config.topology.flap_window, minute * MINUTE);
    link_table_observe(&table, map, minute * MINUTE);
    judge(minute);
    map_unref(map);
    topo_free(present);
    if (before)
        inventory_compare(before, inventory, &changes);
    return in_words(&changes);
}

static void accept_item(const char *item, int minute)
{
    struct acceptance acceptance = {.wall_ms = minute * MINUTE};
    struct error error = {""};
    if (item)
        hostlist_add(&acceptance.items, item);
    blob_replace(&inventory, inventory_accept(inventory, &acceptance, &error));
    ck_assert_msg(inventory, "%s", error.text);
    hostlist_free(&acceptance.items);
    topo_changes_free(&acceptance.changes);
    judge(minute);
}

static struct topology *with_lid(int lid)
{
    struct topology *topology = cable(BASE);
    node_named(topology, "n2")->ports[1].lid = (uint16_t)lid;
    return topology;
}

TEST(a_new_lid_shows_even_after_an_absence)
{
    ck_assert_str_eq(observe(with_lid(5), 1), "");
    ck_assert_str_eq(observe(with_lid(6), 2), "port n2 a/1 changed LID: 5 to 6;");
    observe(cable("s=l1 l1:n1"), 3);
    ck_assert_str_eq(observe(with_lid(7), 4),
                     "host n2 came: on l1/3;port n2 a/1 changed LID: 6 to 7;");
}
END_TEST

static const char *const acceptances[] = {NULL, "n2", "l1/3"};

TEST_EACH(a_link_that_returns_narrower_is_degraded_until_accepted, acceptances)
{
    observe(cable(BASE), 1);
    observe(cable("s=l1 l1:n1"), 2);
    assert_contains(observe(cable(BASE "@2xEDR"), 3), "lost width or speed: 4xEDR to 2xEDR");
    ck_assert_str_eq(observe(cable(BASE "@2xEDR"), 4), "");
    assert_contains(faults(), "4xEDR to 2xEDR");
    accept_item(acceptances[_i], 5);
    observe(cable(BASE "@2xEDR"), 5);
    ck_assert_str_eq(faults(), "");
}
END_TEST

TEST(a_replaced_switch_is_held_to_the_rates_of_the_old_one)
{
    observe(cable(BASE), 1);
    observe(cable("s=l2 l2:n1@4xFDR l2:n2@4xFDR"), 2);
    assert_contains(faults(), "2 links lost width or speed");
    accept_item("l2", 3);
    assert_contains(faults(), "2 links lost width or speed");
}
END_TEST

static size_t lost_uplinks(void)
{
    AUTO_LINK_COUNTS struct link_counts counts = link_count(&table);
    return counts.lost_uplinks;
}

TEST(a_lost_link_is_missed_until_it_is_accepted_as_gone)
{
    observe(cable(BASE), 1);
    observe(cable(BASE " s=l1 s=l1"), 2);
    observe(cable("s=l1 s: s: l1:n1"), 3);
    ck_assert_uint_eq(lost_uplinks(), 2);
    accept_item("n2", 4);
    ck_assert_uint_eq(lost_uplinks(), 2);
    accept_item("s/2", 5);
    ck_assert_uint_eq(lost_uplinks(), 1);
    accept_item(NULL, 6);
    ck_assert_uint_eq(lost_uplinks(), 0);
}
END_TEST

/* A walk, and then a poll that finds n2's link to have gone down so often. */
static const char *poll_downs(int downs, int minute)
{
    struct port_counters sound = {.widths = WIDE_TRAFFIC, .answered = true}, counted = sound;
    const struct port_counters *readings[6];
    counted.values[COUNTER_DOWNS] = downs;
    observe(cable(BASE), minute);
    ck_assert_uint_eq(2 * table.count, ARRAY_LEN(readings));
    for (size_t i = 0; i < ARRAY_LEN(readings); i++)
        readings[i] = text_equal(table.items[i / 2].host, "n2") ? &counted : &sound;
    link_table_account(&table, readings, true, minute * MINUTE);
    judge(minute);
    return faults();
}

TEST(flaps_are_counted_once_whether_seen_or_not)
{
    ck_assert_str_eq(poll_downs(40, 1), "");
    observe(cable("s=l1 l1:n1"), 2);
    ck_assert_str_eq(poll_downs(41, 3), "");
    ck_assert_str_eq(poll_downs(0, 4), ""); /* someone cleared the counters */
    ck_assert_str_eq(poll_downs(1, 4), "");
    ck_assert_str_eq(poll_downs(2, 5), "link l1/3 - n2 a/1 flapped: down 3 times in 10 min;");
    ck_assert_str_eq(poll_downs(2, 11), "link l1/3 - n2 a/1 flapped: down 3 times in 10 min;");
    ck_assert_str_eq(poll_downs(2, 12), "");
}
END_TEST

static struct topology *in_init(const char *cables)
{
    struct topology *topology = cable(cables);
    node_named(topology, "l1")->ports[3].state = TOPO_INIT;
    return topology;
}

static const char *const stuck[][2] = {
    {BASE, "link l1/3 - n2 a/1 did not become Active: stuck in Init;"},
    {"s=l1 l1:n1 l1:", "link l1/3 - (no answer) did not become Active: stuck in Init;"},
};

TEST_EACH(init_is_a_fault_only_when_it_lasts, stuck)
{
    observe(in_init(stuck[_i][0]), 1);
    ck_assert_str_eq(faults(), "");
    observe(in_init(stuck[_i][0]), 2);
    ck_assert_str_eq(faults(), stuck[_i][1]);
    observe(cable(BASE), 4);
    ck_assert_str_eq(faults(), "");
    ck_assert_uint_eq(table.count, 3);
}
END_TEST

static struct blob *as_received(const struct blob *sent, size_t size)
{
    struct buf bytes = {0};
    buf_add(&bytes, sent->data, size);
    AUTO_BLOB struct blob *blob = blob_new(&bytes);
    return inventory_decode(blob, NULL) ? blob_ref(blob) : NULL;
}

TEST(an_inventory_arrives_whole_or_not_at_all)
{
    observe(cable(BASE), 1);
    ck_assert_ptr_eq(inventory_view(inventory, VIEW_PRESENT),
                     inventory_view(inventory, VIEW_ACCEPTED));
    observe(cable("s=l1 l1:n1 l1: l1:n3"), 2);
    AUTO_BLOB struct blob *copy = as_received(inventory, inventory->size);
    ck_assert_str_eq(inventory_of(copy)->summary.data, inventory_of(inventory)->summary.data);
    ck_assert_int_eq(node_named(inventory_view(copy, VIEW_ABSENT), "n2")->missed_ms, 2 * MINUTE);
    ck_assert_uint_eq(inventory_view(copy, VIEW_CABLED)->hosts.count, 3);
    for (size_t size = 0; size < inventory->size; size += 37)
        ck_assert_ptr_null(as_received(inventory, size));
}
END_TEST

TEST(a_leader_that_missed_an_acceptance_does_not_undo_it)
{
    observe(cable(BASE), 1);
    observe(cable("s=l1 l1:n1"), 2);
    AUTO_BLOB struct blob *stale = blob_ref(inventory);
    accept_item("n2", 3);
    AUTO_TOPOLOGY struct topology *later = cable("s=l1 l1:n1 l1: l1:n3");
    AUTO_BLOB struct blob *newer = inventory_observe(
                              stale, &(struct observation){later, 4 * MINUTE, true}),
                          *merged = inventory_merge(inventory, newer);
    ck_assert_ptr_null(topo_find_host(inventory_view(merged, VIEW_ACCEPTED), "n2"));
    ck_assert_ptr_null(topo_find_host(inventory_view(merged, VIEW_CABLED), "n2"));
    ck_assert_ptr_nonnull(topo_find_host(inventory_view(merged, VIEW_PRESENT), "n3"));
    AUTO_BLOB struct blob *again = inventory_merge(newer, merged);
    ck_assert(!again || blob_equal(again, merged));
}
END_TEST
