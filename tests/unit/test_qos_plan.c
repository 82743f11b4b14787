#include "smwarden/base/text.h"
#include "smwarden/qos/plan.h"
#include "unit.h"

#include <math.h>

static const char *lookup(const void *context, const char *name)
{
    for (const char *const *pair = context; *pair; pair += 2)
        if (text_equal(pair[0], name))
            return pair[1];
    return NULL;
}

#define SITE(...) (&(struct qos_site){lookup, (const char *[]){__VA_ARGS__, NULL}})
#define ENGINE(name) SITE("routing_engine", name)

static struct qos_fit running(const char *engine, const char *configured)
{
    struct qos_fit fit = {0};
    TEXT_COPY(fit.engine, engine);
    TEXT_COPY(fit.engines, configured);
    return fit;
}

static struct qos_plan plan_for(struct qos_classes classes, const struct qos_site *site,
                                struct qos_fit fit)
{
    struct qos_plan plan;
    qos_plan_make(&plan, &classes, site, &fit, false);
    return plan;
}

static struct qos_classes three_classes(void)
{
    struct qos_classes classes = {.items = {{"training", 1, 30, QOS_UNSET, QOS_UNSET},
                                            {"inference", 2, 60, QOS_UNSET, QOS_UNSET},
                                            {"default", 0, 10, QOS_UNSET, QOS_UNSET}},
                                  .count = 3};
    ck_assert(qos_classes_complete(&classes, NULL));
    return classes;
}

static void assert_option(const struct qos_plan *plan, const struct qos_site *site,
                          const char *name, const char *value)
{
    json_auto_t *options = qos_plan_options(plan, site);
    ck_assert_str_eq(json_get_text(options, name), value);
}

static void assert_report(const struct qos_plan *plan, const struct qos_site *site,
                          const struct qos_survey *survey, const char *part)
{
    json_auto_t *report = qos_plan_report(plan, site, survey);
    AUTO_BUF struct buf text = {0};
    json_write(&text, report);
    assert_contains(text.data, part);
}

static const struct {
    struct vlarb table;
    double at_4096, at_2048;
} naive[] = {{{{{0, 1}, {1, 4}}, 2}, 50, 50},
             {{{{0, 20}, {1, 80}}, 2}, 66.7, 75},
             {{{{0, 64}, {1, 255}}, 2}, 80, 80}};

TEST_EACH(the_model_sends_whole_packets, naive)
{
    ck_assert_double_eq_tol(arbiter_share(&naive[_i].table, 2, 3, 4096), naive[_i].at_4096, 0.1);
    ck_assert_double_eq_tol(arbiter_share(&naive[_i].table, 2, 3, 2048), naive[_i].at_2048, 0.1);
    ck_assert_double_eq(arbiter_share(&naive[_i].table, 1, 1, 4096), 100);
}
END_TEST

TEST(every_split_from_5_to_95_is_met_at_every_packet_size)
{
    for (int share = 5; share <= 95; share++) {
        struct lane_demand demands[] = {{1, 100 - share}, {2, share}};
        struct vlarb small, large;
        ck_assert(arbiter_compile(demands, 2, 0, 8, &small) && small.count <= 8);
        ck_assert(arbiter_compile(demands, 2, 0, 64, &large) && large.count <= 32);
        ck_assert_double_le(arbiter_error(&small, demands, 2), 1.5);
        ck_assert_double_le(arbiter_error(&large, demands, 2), 1.01);
    }
}
END_TEST

TEST(the_standard_plan_is_four_to_one_and_folds_other_sls)
{
    const struct qos_site *site = ENGINE("ftree");
    struct qos_plan plan = plan_for(qos_classes_standard(), site, (struct qos_fit){0});
    ck_assert_int_eq(plan.state, PLAN_READY);
    assert_option(&plan, site, "qos", "TRUE");
    assert_option(&plan, site, "qos_swe_vlarb_low", "0:64,1:64,1:64,1:64,1:64");
    assert_option(&plan, site, "qos_ca_vlarb_high", "1:0");
    assert_option(&plan, site, "qos_ca_sl2vl", "0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0");
    assert_option(&plan, site, "max_op_vls", "");
}
END_TEST

TEST(tables_fit_the_smallest_port_of_each_type)
{
    struct qos_port ports[] = {{.type = QOS_ADAPTER, .lanes = 2, .low_capacity = 2},
                               {.type = QOS_ADAPTER, .lanes = 8, .low_capacity = 8},
                               {.type = QOS_SWITCH, .lanes = 8, .low_capacity = 8}};
    struct qos_fit fit = {0};
    const struct qos_site *site = ENGINE("updn");
    qos_fit_learn(&fit, &(struct qos_survey){ports, ARRAY_LEN(ports), 0}, false);
    struct qos_plan plan = plan_for(qos_classes_standard(), site, fit);
    assert_option(&plan, site, "qos_ca_vlarb_low", "0:64,1:255");
    assert_option(&plan, site, "qos_swe_vlarb_low", "0:64,1:64,1:64,1:64,1:64");
    plan = plan_for(three_classes(), site, fit);
    assert_contains(plan.reason.text, "adapters hold only 2");
}
END_TEST

TEST(on_a_narrow_link_the_largest_class_keeps_its_lane)
{
    struct qos_plan plan = plan_for(three_classes(), ENGINE("minhop"), (struct qos_fit){0});
    assert_option(&plan, ENGINE("minhop"), "qos_ca_sl2vl", "0,2,1,0,0,0,0,0,0,0,0,0,0,0,0,0");
    struct qos_port port = {.name = "old/1",
                            .lanes = 2,
                            .low_capacity = 8,
                            .has_sl2vl = true,
                            .counts_link = true,
                            .low = plan.tables[QOS_ADAPTER].low};
    for (int sl = 0; sl < SL_COUNT; sl++)
        port.sl_lanes[sl] = sl == 2 ? 2 : 1;
    struct error why;
    ck_assert(!qos_port_matches(&plan, &port, &why));
    for (size_t i = 0; i < port.low.count; i++)
        port.low.entries[i].lane &= 1;
    ck_assert_msg(qos_port_matches(&plan, &port, &why), "%s", why.text);
    assert_report(&plan, ENGINE("minhop"), &(struct qos_survey){&port, 1, 0}, "such as old/1");
    port.high = (struct vlarb){{{0, 4}}, 1};
    ck_assert(!qos_port_matches(&plan, &port, &why));
    assert_contains(why.text, "high-priority table is 0:4");
}
END_TEST

static const struct {
    const char *configured, *engine, *nue_lanes;
    enum qos_plan_state state;
} engines[] = {{"lash", "lash", "1", PLAN_REFUSED},
               {"dfsssp", "", "1", PLAN_REFUSED},
               {"nue", "nue", "4", PLAN_REFUSED},
               {"nue", "nue", "0", PLAN_REFUSED},
               {"nue", "nue", "1", PLAN_READY},
               {"kdor-hc", "kdor-hc", "1", PLAN_REFUSED},
               {"ar_updn", "ar_updn", "1", PLAN_READY},
               {"ftree,dfsssp", "", "1", PLAN_WAITING},
               {"ftree,dfsssp", "ftree", "1", PLAN_READY},
               {"ftree,dfsssp", "dfsssp", "1", PLAN_REFUSED},
               {"lash", "minhop", "1", PLAN_READY},
               {"dfp2", "dfp2", "1", PLAN_LEARNING}};

TEST_EACH(the_running_engine_decides, engines)
{
    const struct qos_site *site =
        SITE("routing_engine", engines[_i].configured, "nue_max_num_vls", engines[_i].nue_lanes);
    struct qos_plan plan =
        plan_for(qos_classes_standard(), site, running(engines[_i].engine, engines[_i].configured));
    ck_assert_int_eq(plan.state, engines[_i].state);
    json_auto_t *options = qos_plan_options(&plan, site);
    ck_assert_int_eq(json_object_size(options) > 1, plan.state == PLAN_READY);
}
END_TEST

TEST(a_new_engine_setting_voids_what_was_seen_and_old_tables_are_replaced)
{
    struct qos_fit fit = running("minhop", "minhop");
    fit.programmed = true;
    struct qos_plan plan = plan_for(qos_classes_standard(), ENGINE("lash"), fit);
    ck_assert_int_eq(plan.state, PLAN_REFUSED);
    assert_option(&plan, ENGINE("lash"), "qos", "TRUE");
    assert_option(&plan, ENGINE("lash"), "qos_swe_sl2vl", "");
    plan = plan_for(qos_classes_standard(), ENGINE("minhop"), running("lash", "lash"));
    ck_assert_int_eq(plan.state, PLAN_WAITING);
}
END_TEST

TEST(torus_changes_only_the_qos_bit)
{
    const struct qos_site *site = ENGINE("torus-2QoS");
    struct qos_plan plan = plan_for(qos_classes_standard(), site, (struct qos_fit){0});
    ck_assert_int_eq(plan.sl_mask, 8);
    ck_assert_int_eq(plan.classes.items[0].sl, 8);
    assert_option(&plan, site, "qos_swe_sl2vl", "");
    assert_option(&plan, site, "qos_swe_vlarb_low", "0:64,1:64,2:64,3:64,4:255,5:255,6:255,7:255");
    plan = plan_for(three_classes(), site, (struct qos_fit){0});
    assert_contains(plan.reason.text, "room for two classes");
}
END_TEST

TEST(more_lanes_need_consent_and_name_the_links)
{
    const struct qos_site *site = SITE("max_op_vls", "2", "max_op_vls_ca", "0");
    struct qos_classes classes = three_classes();
    struct qos_port ports[] = {
        {.name = "leaf/1", .counts_link = true, .lanes = 2, .link_lanes = 8},
        {.name = "leaf/2", .counts_link = true, .lanes = 2, .link_lanes = 2}};
    struct qos_plan plan = plan_for(classes, site, (struct qos_fit){0});
    assert_contains(plan.reason.text, "allow_link_bounce");
    assert_option(&plan, site, "max_op_vls", "");
    assert_report(&plan, site, &(struct qos_survey){ports, 2, 0},
                  "{\"count\":1,\"links\":[{\"name\":\"leaf/1\",\"lanes\":2,\"new_lanes\":4}]}");
    qos_plan_make(&plan, &classes, site, &(struct qos_fit){0}, true);
    assert_option(&plan, site, "max_op_vls", "3");
    assert_option(&plan, site, "max_op_vls_ca", "");
}
END_TEST

TEST(clashes_with_the_sites_options_are_named)
{
    const struct qos_site *site = SITE("qos_swe_vlarb_high", "0:255", "qos_high_limit", "-1",
                                       "qos_sl2vl", "(null)", "ar_sl_mask", "0xFFFD");
    struct qos_plan plan = plan_for(qos_classes_standard(), site, (struct qos_fit){0});
    json_auto_t *report = qos_plan_report(&plan, site, NULL);
    ck_assert_int_eq(json_array_size(json_object_get(report, "clashes")), 2);
    assert_report(&plan, site, NULL, "qos_swe_vlarb_high 0:255 is replaced");
    assert_report(&plan, site, NULL, "adaptive routing off for class priority");
}
END_TEST

/* SL2VL tables of one switch, a digit for each SL, for each kind of input port. They are made up
 * after the two-lanes-per-color scheme: no Dragonfly+ engine was at hand to record. */
static const char *const four_lanes[] = {"0202020202020202", "1313131313131313", NULL};
static const char *const eight_lanes[] = {"0246024602460246", "1357135713571357", NULL};
/* Recorded from OpenSM's torus-2QoS on a simulated 5x5 torus: an engine that really does give
 * each color several lanes. */
static const char *const recorded[] = {"0101010145454545", "2323232367676767", NULL};

static struct qos_fit learn(const char *const *tables, struct qos_port *trunk)
{
    struct qos_port ports[] = {
        {.type = QOS_SWITCH,
         .faces_switch = true,
         .lanes = 8,
         .low_capacity = 8,
         .has_sl2vl = true},
        {.type = QOS_SWITCH, .lanes = 8, .low_capacity = 8, .has_sl2vl = true}};
    for (; *tables; tables++)
        for (int sl = 0; sl < SL_COUNT; sl++) {
            ports[0].sl_lanes[sl] |= 1 << ((*tables)[sl] - '0');
            ports[1].sl_lanes[sl] = 1 << sl % 2; /* towards a host */
        }
    struct qos_fit fit = running("dfp2", "dfp2"), replicated;
    qos_fit_learn(&fit, &(struct qos_survey){ports, 2, 0}, true);
    *trunk = ports[0];
    json_auto_t *json = qos_fit_to_json(&fit);
    qos_fit_from_json(json, &replicated);
    return replicated;
}

TEST(dragonfly_lanes_are_learned_and_weighted_together)
{
    const struct qos_site *site = ENGINE("dfp2");
    struct qos_port trunk;
    struct qos_plan plan = plan_for(qos_classes_standard(), site, learn(four_lanes, &trunk));
    ck_assert_msg(plan.state == PLAN_READY, "%s", plan.reason.text);
    assert_option(&plan, site, "qos_swe_sl2vl", "");
    trunk.low = plan.tables[QOS_SWITCH].low;
    ck_assert_double_eq_tol(arbiter_share(&trunk.low, 0xc, 0xf, 4096), 80, 0.1);
    ck_assert_double_eq(arbiter_share(&trunk.low, 4, 0xc, 4096), 50);
    struct error why;
    ck_assert(qos_port_matches(&plan, &trunk, &why));
    trunk.sl_lanes[1] |= 1;
    ck_assert(!qos_port_matches(&plan, &trunk, &why));
    assert_contains(why.text, "SL1 goes to VL0,2,3, not VL2,3");
    plan = plan_for(three_classes(), site, learn(four_lanes, &trunk));
    assert_contains(plan.reason.text, "only 2 disjoint sets of lanes (SL0 on VL0,1; SL1 on VL2,3)");
}
END_TEST

TEST(dragonfly_lanes_without_a_class_still_move)
{
    struct qos_port trunk;
    struct qos_plan plan = plan_for(three_classes(), ENGINE("dfp2"), learn(eight_lanes, &trunk));
    const struct vlarb *table = &plan.tables[QOS_SWITCH].low;
    ck_assert_int_eq(table->count, 8);
    for (int lane = 0; lane < 8; lane++)
        ck_assert_double_gt(arbiter_share(table, 1 << lane, 0xff, 4096), 0);
}
END_TEST

TEST(recorded_tables_yield_the_sls_to_choose_from)
{
    struct qos_port trunk;
    struct qos_classes classes = qos_classes_standard();
    classes.items[0].sl = 2;
    struct qos_plan plan = plan_for(classes, ENGINE("dfp2"), learn(recorded, &trunk));
    assert_contains(plan.reason.text, "choose from: SL0 on VL0,2; SL1 on VL1,3; SL8 on VL4,6");
    classes.items[0].sl = 8;
    plan = plan_for(classes, ENGINE("dfp2"), learn(recorded, &trunk));
    ck_assert_int_eq(plan.tables[QOS_SWITCH].class_lanes[0], 0x50);
    ck_assert_double_eq_tol(arbiter_share(&plan.tables[QOS_SWITCH].low, 0x50, 0x55, 4096), 80, 0.1);
}
END_TEST
