#include "cabling.h"
#include "unit.h"

#include "smwarden/base/file.h"
#include "smwarden/doctor/doctor.h"
#include "smwarden/doctor/host.h"

/* Port 1 of each switch has a host, port 2 leads clockwise and port 3 back. */
#define RING_SIZE 4

static json_t *findings;
static struct buf printed;

static json_t *fresh(void)
{
    json_decref(findings);
    return findings = json_array();
}

static const char *report(enum doctor_severity gravest)
{
    buf_free(&printed);
    ck_assert_msg(doctor_print(findings, &printed) == gravest, "%s", buf_text(&printed));
    return buf_text(&printed);
}

static json_t *parse(const char *text)
{
    AUTO_FREE char *quoted = text_replace(text, "'", "\"");
    json_t *value = json_read(quoted, strlen(quoted), NULL);
    ck_assert_ptr_nonnull(value);
    return value;
}

static const char *const fabrics[][3] = {
    {"l1:n[1-2] l2:n[3-4] s1=l[1-2] s2=l[1-2]", "non-blocking, so QoS has little",
     "tier 0: 1.00:1"},
    {"l1:n[1-2] l2:n[3-4] s1=l[1-2]@4xHDR", "non-blocking", "400 Gb/s down and 400 Gb/s up"},
    {"l1:n[1-4] l2:n[5-6] s1=l[1-3]", "QoS can have an effect", "the worst is l1 at 4.00:1"},
    {"l1:n1 l2:n2 l3:n3 a=l[1-2] b=l3 c=a,b", "up to 1.50:1", "tier 1: 1.50:1"},
    {"l1:n1 l2:n2 l1=l2", "not a tree", "sideways"},
};

TEST_EACH(oversubscription_says_what_qos_can_do, fabrics)
{
    AUTO_TOPOLOGY struct topology *topology = cable(fabrics[_i][0]);
    doctor_check_oversubscription(topology, fresh());
    assert_contains(report(DOCTOR_NOTE), fabrics[_i][1]);
    assert_contains(report(DOCTOR_NOTE), fabrics[_i][2]);
}
END_TEST

TEST(firmware_is_compared_within_a_model)
{
    AUTO_TOPOLOGY struct topology *topology = cable("l1:n[1-3]");
    json_auto_t *versions = json_array();
    LIST_EACH(node, &topology->nodes)
        json_array_append_new(versions,
                              json_string((*node)->kind == TOPO_SWITCH ? "31.1.0" : "28.1.0"));
    json_array_set_new(versions, node_named(topology, "n3")->index, json_string("28.2.0"));
    doctor_check_firmware(topology, versions, fresh());
    assert_contains(report(DOCTOR_WARNING), "28.1.0 on 2: n[1-2]");
    assert_contains(report(DOCTOR_WARNING), "28.2.0 on 1: n3");
    node_named(topology, "n3")->device_id = 1;
    doctor_check_firmware(topology, versions, fresh());
    report(DOCTOR_OK);
}
END_TEST

TEST(a_slow_link_between_switches_is_found)
{
    AUTO_TOPOLOGY struct topology *topology =
        cable("l1:n1@4xQDR l2:n2 s1=l[1-2] s2=l1 s2=l2@1xEDR");
    doctor_check_slow_links(topology, fresh());
    assert_contains(report(DOCTOR_WARNING), "is 1xEDR");
    ck_assert_uint_eq(json_array_size(json_object_get(json_array_get(findings, 0), "details")), 1);
}
END_TEST

TEST(a_slow_link_of_a_host_is_found)
{
    AUTO_TOPOLOGY struct topology *topology = cable("l1:n[1-4] l1:n5@1xEDR l1:n6@4xSDR");
    doctor_check_slow_links(topology, fresh());
    assert_contains(report(DOCTOR_WARNING), "l1/5 - n5 ");
    assert_contains(report(DOCTOR_WARNING), "is 4xSDR");
    ck_assert_uint_eq(json_array_size(json_object_get(json_array_get(findings, 0), "details")), 2);
}
END_TEST

#define RACK_A "a0:a[1-4]/x a1:a[1-4]/y a2:a[1-4]/z "
#define RACK_B "b0:b[1-4]/x b1:b[1-4]/y "
#define LEAVES "l1:n[1-4] l2:n[5-8] l3:n[9-12] "
#define MESH "s1=l[1-3] s2=l[1-3] "

/* The cables, and what the one warning says; NULL where there must be none. */
static const char *const cablings[][2] = {
    {LEAVES MESH MESH, NULL},
    {LEAVES MESH "s1=l[1-3] s2=l[1-2] l3:",
     "1 of 3 leaves lacks uplinks\n            l3 has 3 of 4; lacks 1 to s2; no link on port 8\n"},
    {LEAVES "s1=l[1-3] s2=l[1-2] s3=l[2-3]", "2 of 3 leaves lack uplinks"},
    {LEAVES MESH "s1=l[1-2] s2=l[1-2]", "l3 has 2 of 4; lacks 1 to s1, 1 to s2"},
    {LEAVES MESH MESH "store:m[1-2] store=s[1-2]", NULL},
    {LEAVES MESH "side:m1 side=l[1-2]", NULL},
    {"l1:n1 l2:n2 l3:n3 l4:n4 p=l[1-2] q=l[3-4] c=p,q c=p", "1 of 2 switches of tier 1 lacks"},
    {LEAVES "s1=l[1-3] s2=l[1-3] s3=l[1-3] s4=l[1-3] mgmt:m[1-2] mgmt=s4 mgmt=s4", NULL},
    {RACK_A RACK_B "b2:b[1-4]/z", NULL},
    {RACK_A "a0:a5/x a2:a5/z", "a5 lacks y, which belongs on a1"},
    {RACK_B "b0:b5/x", "b5 lacks y, which belongs on b1"},
    {RACK_B "b0:login1/x", NULL},
    {RACK_A "a0:a5/y a1:a5/x a2:a5/z", "a5 x is on a1/5, the leaf for y; it belongs on a0"},
    {RACK_A "a0:ufm/p a1:ufm/q a2:login/x", NULL},
    {RACK_A RACK_B,
     "no leaf for the rail z, which other racks have\n            its hosts: b[1-4]"},
    {RACK_A RACK_B "c0:c[1-4]/x c1:c[1-4]/y", NULL},
    {RACK_A "a3:a[1-4]/w " RACK_B, NULL},
    {"l1:n[1-4]/x l1:n[1-4]/y l2:n[5-8]/x l2:n[5-8]/y", NULL},
};

TEST_EACH(cabling_is_judged_by_how_most_of_it_is, cablings)
{
    AUTO_TOPOLOGY struct topology *topology = cable(cablings[_i][0]);
    doctor_check_cabling(topology, NULL, fresh());
    const char *text = report(cablings[_i][1] ? DOCTOR_WARNING : DOCTOR_OK);
    if (cablings[_i][1]) {
        assert_contains(text, cablings[_i][1]);
        ck_assert_ptr_null(strstr(text + 1, "WARNING"));
    }
}
END_TEST

TEST(members_are_compared)
{
    json_auto_t *members =
        parse("[{'name':'a','facts':{'opensm_version':'3.3.23','gpus':8}},{'name':'c'},"
              "{'name':'b','facts':{'opensm_version':'3.3.24','services':"
              "[{'unit':'opensm.service','state':'enabled'}]}}]");
    doctor_check_members(members, fresh());
    const char *text = report(DOCTOR_CRITICAL);
    ck_assert_ptr_nonnull(text_after(text, "CRITICAL  opensm.service is enabled on b"));
    assert_contains(text, "a runs on a GPU node");
    assert_contains(text, "b: 3.3.24");
    assert_contains(text, "c could not be asked");
}
END_TEST

static const char *const options[][2] = {
    {"{'sweep_interval':'10','qos_sl2vl':'(null)','log_flags':'0x03','packet_life_time':'0x12'}",
     "no risky OpenSM option"},
    {"{'reassign_lids':'TRUE'}", "WARNING   OpenSM's `reassign_lids TRUE`"},
    {"{'sweep_interval':'0x0'}", "`sweep_interval 0x0`"},
    {"{'no_clients_rereg':'TRUE'}", "rejoining their multicast groups"},
    {"{'client_rereg_mode':'0'}", "rejoining their multicast groups"},
    {"{'head_of_queue_lifetime':'0x14'}", "never drops a stuck packet"},
    {"{'qos_vlarb_low':'0:64'}", "`qos` is not TRUE"},
    {"{'qos':'TRUE','max_op_vls':'1'}", "QoS does nothing"},
    {"{'routing_engine':'updn','root_guid_file':'(null)'}", "guesses the roots"},
};

TEST_EACH(risky_options_are_named, options)
{
    json_auto_t *set = parse(options[_i][0]);
    doctor_check_options(set, fresh());
    doctor_print(findings, &printed);
    ck_assert_uint_eq(json_array_size(findings), 1);
    assert_contains(buf_text(&printed), options[_i][1]);
}
END_TEST

struct ring {
    struct topology *topology;
    struct topo_node *switches[RING_SIZE];
    struct topo_switch_tables *tables;
    int lane_reads;
};

/* All routes run clockwise, but those that would pass from the last switch to the first turn back
 * unless the ring is `closed`. */
static struct ring make_ring(bool closed)
{
    struct ring ring = {.topology = cable("r0:n0 r1:n1 r2:n2 r3:n3")};
    ring.tables = xcalloc(ring.topology->nodes.count, sizeof(*ring.tables));
    for (int i = 0; i < RING_SIZE; i++)
        ring.switches[i] = ring.topology->switches.items[i];
    for (int i = 0; i < RING_SIZE; i++) {
        struct topo_switch_tables *table = &ring.tables[ring.switches[i]->index];
        topo_connect(ring.switches[i], 2, ring.switches[(i + 1) % RING_SIZE], 3,
                     (struct topo_rate){0});
        ring.switches[i]->ports[1].peer->ports[1].lid = (uint16_t)(i + 1);
        table->lid_count = RING_SIZE + 1;
        table->ports = xcalloc(table->lid_count, 1);
        for (int to = 0; to < RING_SIZE; to++)
            table->ports[to + 1] = to == i ? 1 : to > i || closed ? 2 : 3;
    }
    return ring;
}

/* SL 0 stays on lane 0 and SL 1 on lane 1. SL 2 is dropped. SL 3 enters on lane 0, and is forwarded
 * on lane 1 by the last switch only, which still leaves a loop. SL 4 is dropped there instead. */
static bool read_lanes(void *context, struct topo_switch_tables *tables)
{
    struct ring *ring = context;
    for (int i = 0; i < RING_SIZE; i++) {
        const struct topo_node *node = ring->switches[i];
        uint64_t *lanes = tables[node->index].lanes = xcalloc(16, sizeof(*lanes));
        lanes[topo_lane_slot(node, 1, 2)] = 0x00f10;
        lanes[topo_lane_slot(node, 3, 2)] = i == RING_SIZE - 1 ? 0xf1f10 : 0x00f10;
    }
    return ++ring->lane_reads;
}

static void check_ring(struct ring *ring, const char *classes, const char *engine)
{
    json_auto_t *list = parse(classes);
    doctor_check_loops(ring->topology, ring->tables, list, engine, read_lanes, ring, fresh());
    topo_tables_free(ring->tables, ring->topology->nodes.count);
    topo_free(ring->topology);
}

TEST(open_routes_have_no_loop_and_need_no_lanes)
{
    struct ring ring = make_ring(false);
    check_ring(&ring, "[{'name':'x','sl':0}]", "updn");
    assert_contains(report(DOCTOR_OK), "among 4 dependencies");
    ck_assert_int_eq(ring.lane_reads, 0);
}
END_TEST

TEST(each_class_is_judged_on_its_lanes)
{
    struct ring ring = make_ring(true);
    check_ring(&ring,
               "[{'name':'b','sl':1},{'name':'c','sl':2},{'name':'d','sl':3},"
               "{'name':'e','sl':4}]",
               "minhop");
    const char *text = report(DOCTOR_CRITICAL);
    assert_contains(text, "class b (SL 1): these 4 links can deadlock\n"
                          "            r0/2 -> r1/3 on VL1\n            r1/2 -> r2/3 on VL1\n"
                          "            r2/2 -> r3/3 on VL1\n            r3/2 -> r0/3 on VL1\n");
    assert_contains(text, "no credit loop in class c");
    assert_contains(text, "r2/2 -> r3/3 on VL0\n            r3/2 -> r0/3 on VL1\n");
    assert_contains(text, "no credit loop in class e");
}
END_TEST

TEST(the_engine_qualifies_the_verdict)
{
    struct ring ring = make_ring(true);
    check_ring(&ring, "[{'name':'x','sl':0}]", "lash");
    assert_contains(report(DOCTOR_WARNING), "lash avoids credit loops by giving each path an SL");
    ring = make_ring(false);
    check_ring(&ring, "[]", "ar_updn");
    assert_contains(report(DOCTOR_NOTE), "static routes only");
}
END_TEST

TEST(gaps_in_the_tables_are_reported)
{
    struct ring ring = make_ring(false);
    ring.tables[ring.switches[0]->index].ports[4] = 0xff;
    free(ring.tables[ring.switches[3]->index].ports);
    ring.tables[ring.switches[3]->index] = (struct topo_switch_tables){0};
    check_ring(&ring, "[]", "updn");
    assert_contains(report(DOCTOR_CRITICAL), "at 1 forwarding entry, such as from r0 to r3");
    assert_contains(report(DOCTOR_CRITICAL), "tables of 1 switch could not be read");
}
END_TEST

TEST(a_management_controller_is_no_gpu)
{
    static const char *const devices[][3] = {{"bmc", "0x030000\n", "0x1a03\n"},
                                             {"h100", "0x030200\n", "0x10de\n"},
                                             {"mi300", "0x120000\n", "0x1002\n"},
                                             {"adapter", "0x020700\n", "0x15b3\n"}};
    for (size_t i = 0; i < ARRAY_LEN(devices); i++) {
        AUTO_FREE char *class = xasprintf("pci/%s/class", devices[i][0]);
        AUTO_FREE char *vendor = xasprintf("pci/%s/vendor", devices[i][0]);
        ck_assert(dir_create_for(scratch_path(class), 0700, NULL));
        scratch_file(class, devices[i][1]);
        scratch_file(vendor, devices[i][2]);
    }
    ck_assert_int_eq(doctor_count_gpus(scratch_path("pci")), 2);
}
END_TEST

#define TWO_LEAVES "l1=s[1-3] l2=s[1-3] l1:m[1-12] l2:n[1-12]"

/* Each digit is the port by which l1 reaches the next of the hosts n1, n2, ... */
static const struct {
    const char *cables, *exits, *engine, *text;
    enum doctor_severity severity;
} spreads[] = {
    {TWO_LEAVES, "123123123123", "minhop", "4 to 4 routes on each of 3 uplinks", DOCTOR_OK},
    {TWO_LEAVES, "111112222333", "minhop", "3 to 5 routes", DOCTOR_OK},
    {TWO_LEAVES, "222222111333", "updn", "most on port 2; 4 would be even", DOCTOR_WARNING},
    {TWO_LEAVES, "222222111333", "ftree", "the engine's own choice", DOCTOR_NOTE},
    {"l1=s[1-4] l2=s[1-4] l1:m[1-9] l2:n[1-9]", "123123123", "", "1 unused", DOCTOR_WARNING},
    /* No routing could do better where only one uplink leads to the hosts. */
    {"l1=s[1-3] l2=s1 l1:m[1-9] l2:n[1-9]", "111111111", "minhop", "0 to 9 routes", DOCTOR_OK},
};

TEST_EACH(the_spread_of_routes_is_judged_by_what_the_cables_allow, spreads)
{
    AUTO_TOPOLOGY struct topology *topology = cable(spreads[_i].cables);
    struct topo_switch_tables *tables = xcalloc(topology->nodes.count, sizeof *tables);
    struct topo_switch_tables *leaf = &tables[node_named(topology, "l1")->index];
    *leaf =
        (struct topo_switch_tables){xcalloc(TOPO_LAST_LID + 1, 1), .lid_count = TOPO_LAST_LID + 1};
    for (size_t i = 0; spreads[_i].exits[i]; i++) {
        AUTO_FREE char *host = xasprintf("n%zu", i + 1);
        leaf->ports[node_named(topology, host)->ports[1].lid] = spreads[_i].exits[i] - '0';
    }
    doctor_check_spread(topology, tables, spreads[_i].engine, fresh());
    assert_contains(report(spreads[_i].severity), spreads[_i].text);
    topo_tables_free(tables, topology->nodes.count);
}
END_TEST
