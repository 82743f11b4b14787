/* What the simulator cannot show: counters that wrap, reboots, and the passing of days. */
#include "smwarden/links/history.h"
#include "smwarden/links/report.h"
#include "unit.h"

#define START_MS (500000 * LINK_HOUR_MS)

static const struct config config = {
    .topology = {.flap_count = 4, .flap_window = 600000, .stuck_after = 30000},
    .links = {.suspect_errors = 10, .bad_errors = 240, .suspect_drops = 2, .bad_drops = 5}};

/* One host's link, and the counters that its ends would give. */
struct bench {
    struct link link;
    struct link_table table;
    struct port_counters ends[2];
    int64_t now_ms;
};

static void poll_after(struct bench *b, int64_t ms)
{
    const struct port_counters *readings[2] = {b->ends[0].answered ? &b->ends[0] : NULL,
                                               b->ends[1].answered ? &b->ends[1] : NULL};
    b->now_ms += ms;
    link_table_age(&b->table, config.topology.flap_window, b->now_ms);
    link_table_account(&b->table, readings, true, b->now_ms);
    b->table.head.mapped_ms = b->now_ms;
    link_table_judge(&b->table, &config, NULL);
}

static void set_up(struct bench *b, enum counter_widths widths)
{
    *b = (struct bench){.link.ends = {{1, .port = 2, .is_switch = true, .name = "leaf"},
                                      {2, .port = 1, .name = "host"}},
                        .table = {.items = &b->link, .count = 1},
                        .now_ms = START_MS};
    for (int i = 0; i < 2; i++)
        b->ends[i] = (struct port_counters){
            .widths = widths, .answered = true, .values[COUNTER_SENT] = 4000000000};
    poll_after(b, 0);
}

static void drop(struct bench *b)
{
    link_set_state(&b->table, &b->link, LINK_IS_DOWN, b->now_ms);
    link_set_state(&b->table, &b->link, LINK_IS_UP, b->now_ms);
    b->ends[0].values[COUNTER_DOWNS]++;
    b->ends[1].values[COUNTER_DOWNS]++;
}

TEST(a_counter_that_wraps_is_told_from_one_that_is_cleared)
{
    struct bench b;
    set_up(&b, WIDE_NONE);
    b.ends[0].values[COUNTER_SENT] = 100;
    poll_after(&b, 60000);
    ck_assert_uint_eq(b.link.ends[0].sent, (UINT64_C(1) << 32) - 4000000000 + 100);
    b.ends[0].values[COUNTER_SENT] = 40;
    b.ends[0].values[COUNTER_SYMBOL_ERRORS] = 60000;
    poll_after(&b, 60000);
    ck_assert_uint_eq(b.link.ends[0].sent, (UINT64_C(1) << 32) - 4000000000 + 140);
    b.ends[0].values[COUNTER_SYMBOL_ERRORS] = 3;
    poll_after(&b, 60000);
    ck_assert_uint_eq(link_recent_errors(&b.link), 60003);
}
END_TEST

TEST(errors_count_for_two_hours_and_drops_for_a_day)
{
    struct bench b;
    set_up(&b, WIDE_TRAFFIC);
    b.ends[1].values[COUNTER_RECEIVE_ERRORS] = 240;
    poll_after(&b, LINK_HOUR_MS);
    ck_assert_int_eq(b.link.verdict, LINK_BAD);
    drop(&b);
    poll_after(&b, 2 * LINK_HOUR_MS);
    ck_assert_int_eq(b.link.verdict, LINK_OK);
    poll_after(&b, 20 * LINK_HOUR_MS);
    drop(&b);
    poll_after(&b, 60000);
    ck_assert_int_eq(b.link.verdict, LINK_SUSPECT);
    ck_assert_uint_eq(link_recent_drops(&b.link), 2);
    poll_after(&b, 4 * LINK_HOUR_MS);
    ck_assert_int_eq(b.link.verdict, LINK_OK);
}
END_TEST

static const struct {
    size_t links;
    int64_t stuck_at_ms;
} patience[] = {{1, 30000}, {3999, 30000}, {14000, 210000}};

TEST_EACH(a_link_in_init_gets_the_time_of_a_large_fabrics_sweeps, patience)
{
    AUTO_FREE struct link *links = xcalloc(patience[_i].links, sizeof *links);
    struct link_table table = {.items = links, .count = patience[_i].links};
    link_set_state(&table, links, LINK_IS_INIT, START_MS);
    for (int early_ms = 1; early_ms >= 0; early_ms--) {
        table.head.mapped_ms = START_MS + patience[_i].stuck_at_ms - early_ms;
        link_table_judge(&table, &config, NULL);
        ck_assert_int_eq(link_has(links, FAULT_STUCK), !early_ms);
    }
}
END_TEST

TEST(a_host_that_reboots_has_no_bad_cable)
{
    struct bench b;
    set_up(&b, WIDE_TRAFFIC);
    for (int i = 0; i < 6; i++) {
        drop(&b);
        b.ends[0].values[COUNTER_SYMBOL_ERRORS] += 5000;
        b.ends[1] = (struct port_counters){
            .widths = WIDE_TRAFFIC, .answered = true, .values[COUNTER_SENT] = 100 - i};
        poll_after(&b, 600000);
        ck_assert_int_eq(b.link.verdict, LINK_OK);
    }
    ck_assert_uint_eq(b.link.drops, 6);
}
END_TEST

TEST(a_boot_over_the_network_has_no_bad_cable_but_later_drops_count)
{
    struct bench b;
    set_up(&b, WIDE_ALL);
    for (int boot = 0; boot < 6; boot++) {
        for (int stage = 1; stage <= 2; stage++) {
            drop(&b);
            b.ends[1].values[COUNTER_SENT] = 100 * stage;
            b.ends[1].values[COUNTER_DOWNS] = 0;
            b.ends[0].values[COUNTER_SENT] -= 1000; /* as if another tool had cleared it */
            poll_after(&b, 60000);
            ck_assert_uint_eq(link_recent_drops(&b.link), 0);
        }
        b.ends[1].values[COUNTER_SENT] = 4000000000;
        poll_after(&b, LINK_HOUR_MS);
    }
    drop(&b);
    drop(&b);
    poll_after(&b, 60000);
    ck_assert_int_eq(b.link.verdict, LINK_SUSPECT);
}
END_TEST

static const struct {
    int up, down;
    int64_t up_after_ms, missing_after_ms; /* from when those went down */
} hosts[] = {{3, 1, -1000, 30000}, {1, 1, 60000, 60000 + LINK_BOOT_MS}, {1, 3, -1000, 0}};

TEST_EACH(a_host_lacks_an_adapter_only_if_it_is_up_and_has_booted, hosts)
{
    struct link links[4];
    struct link_table table = {.items = links, .count = hosts[_i].up + hosts[_i].down};
    for (int i = 0; i < (int)table.count; i++)
        links[i] = i < hosts[_i].down
                       ? (struct link){.host = "gpu1", START_MS, .state = LINK_IS_DOWN}
                       : (struct link){.host = "gpu1", START_MS + hosts[_i].up_after_ms};
    for (int early_ms = 1; early_ms >= 0; early_ms--) {
        table.head.mapped_ms = START_MS + (hosts[_i].missing_after_ms ?: LINK_HOUR_MS) - early_ms;
        link_table_judge(&table, &config, NULL);
        ck_assert_int_eq(link_has(links, FAULT_MISSING), hosts[_i].missing_after_ms && !early_ms);
    }
}
END_TEST

TEST(an_end_that_missed_polls_does_not_repeat_drops)
{
    struct bench b;
    set_up(&b, WIDE_ALL);
    b.ends[0].values[COUNTER_DOWNS] = b.ends[1].values[COUNTER_DOWNS] = 1;
    b.ends[1].answered = false;
    poll_after(&b, 60000);
    ck_assert_int_eq(b.link.verdict, LINK_OK);
    poll_after(&b, 60000);
    ck_assert(link_has(&b.link, FAULT_SILENT));
    b.ends[1].answered = true;
    poll_after(&b, 60000);
    ck_assert_int_eq(b.link.verdict, LINK_OK);
    ck_assert_uint_eq(b.link.drops, 1);
}
END_TEST

TEST(the_history_is_bounded_and_loses_no_error_of_the_last_week)
{
    const char *directory = scratch_path("links");
    const int64_t step_ms = LINK_HOUR_MS / 2;
    struct bench b;
    struct error error = {""};
    set_up(&b, WIDE_ALL);
    for (int i = 0; i < 2 * 24 * 11; i++) {
        b.ends[1].values[COUNTER_SYMBOL_ERRORS]++;
        poll_after(&b, step_ms);
        ck_assert_msg(link_history_add(directory, &b.table, 0, &error), "%s", error.text);
    }
    struct link_samples samples = {0};
    link_history_read(directory, link_location(&b.link, 0), &samples);
    json_auto_t *periods =
        link_history_json(&samples, &(struct link){0}, (struct link_window){0, INT64_MAX});
    int64_t span_ms = b.now_ms - samples.items[0].time_ms, errors = 0;
    JSON_EACH(period, periods)
        errors += json_integer_value(json_array_get(json_object_get(period, "errors"), 1));
    ck_assert_uint_eq(samples.count, HISTORY_POLLS + HISTORY_QUARTERS + HISTORY_HOURS);
    ck_assert_int_ge(span_ms, 7 * 24 * LINK_HOUR_MS);
    ck_assert_int_eq(errors, span_ms / step_ms);
    free(samples.items);

    poll_after(&b, step_ms);
    ck_assert(!link_history_add(directory, &b.table, UINT64_C(1) << 60, &error));
    assert_contains(error.text, "MB free");
}
END_TEST
