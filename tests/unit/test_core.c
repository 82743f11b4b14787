/* What the model does not cover: the table itself, health, keys and modes. */
#include "unit.h"

#include "smwarden/core/order.h"
#include "smwarden/core/view.h"

struct bench {
    struct core *core;
    struct core_config config;
    struct evidence evidence;
    bool sa_works, busy, hears_sm3;
    unsigned done; /* a bit per kind of action */
    int priority;  /* that was last asked for */
};

static struct bench bench;

static void begin_among(int count, enum core_mode mode, enum sm_state ours, enum sm_state theirs)
{
    struct core_config config = {.count = count,
                                 .members = {{"sm1", 0x20, 10}, {"sm2", 0x30, 9}, {"sm3", 0x40, 8}},
                                 .mode = mode,
                                 .master_priority = 15,
                                 .flap_limit = 2,
                                 .fence_methods = 1,
                                 .hold_timeout = 60000,
                                 .freeze_timeout = 600,
                                 .hang_timeout = 10000,
                                 .busy_timeout = 600000,
                                 .init_timeout = 60000,
                                 .flap_window = 600000};
    free(bench.core);
    bench = (struct bench){.config = config,
                           .sa_works = true,
                           .evidence = {.now = 1000,
                                        .walk = {.started = 1, .finished = 1},
                                        .local = {.running = ours != SM_STOPPED,
                                                  .seen = {ours ? SEEN_SM : SEEN_NO_SM, ours,
                                                           ours == SM_MASTER ? 15 : 10},
                                                  .link = LINK_UP,
                                                  .link_up_at = 1,
                                                  .logs_sweeps = true}}};
    bench.evidence.peers[1] = (struct peer_evidence){
        .supervised = true,
        .seen = {theirs ? SEEN_SM : SEEN_NO_SM, theirs, theirs == SM_MASTER ? 15 : 9, true, true}};
    bench.core = core_new(&config, &bench.evidence, &(struct agreement){.epoch_owner = NOBODY}, 0);
}

static void begin(enum core_mode mode, enum sm_state ours, enum sm_state theirs)
{
    begin_among(2, mode, ours, theirs);
}

static bool did(enum action_kind kind)
{
    return bench.done & 1u << kind;
}

/* Stops early at a kill. */
static void run(int seconds)
{
    struct evidence *evidence = &bench.evidence;
    bench.done = 0;
    for (int i = 0; i < seconds * 10 && !did(ACTION_AUTOPSY); i++) {
        struct actions actions;
        int64_t now = evidence->now += CORE_TICK_MS;
        evidence->local.answered_at = evidence->local.seen.at = evidence->walk.started =
            evidence->peers[1].seen.at = evidence->stranger_master.seen.at = now;
        evidence->local.sa_answered_at = bench.sa_works ? now : evidence->local.sa_answered_at;
        evidence->local.busy_at = bench.busy ? now : evidence->local.busy_at;
        evidence->peers[2].heard_at = bench.hears_sm3 ? now : evidence->peers[2].heard_at;
        core_step(bench.core, &actions);
        for (int j = 0; j < actions.count; j++) {
            bench.done |= 1u << actions.items[j].kind;
            bench.priority = actions.items[j].kind == ACTION_PRIORITY ? actions.items[j].priority
                                                                      : bench.priority;
        }
    }
}

TEST(a_busy_master_is_left_alone_and_an_idle_one_is_not)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    run(1);
    bench.sa_works = false;
    bench.busy = true;
    run(300);
    ck_assert(!did(ACTION_AUTOPSY));
    bench.busy = false;
    run(11);
    ck_assert(did(ACTION_AUTOPSY));
}
END_TEST

TEST(an_sa_probe_that_never_worked_proves_nothing)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    bench.sa_works = false;
    run(1000);
    ck_assert(!did(ACTION_AUTOPSY));
}
END_TEST

TEST(stuck_ports_get_a_sweep_then_a_kill_but_not_for_ever)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    bench.evidence.walk.stuck_since = bench.evidence.now;
    run(50);
    ck_assert(did(ACTION_SWEEP) && !did(ACTION_AUTOPSY));
    for (int kills = 0; kills < 2; kills++) {
        run(20);
        ck_assert(did(ACTION_AUTOPSY));
    }
    run(2000);
    ck_assert(!did(ACTION_AUTOPSY));
    assert_contains(core_cluster_state(bench.core)->situation, "follows the role");
}
END_TEST

TEST(ports_may_wait_for_a_later_sweep_as_long_as_it_may_compute)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    bench.evidence.walk.stuck_since = bench.evidence.now;
    bench.busy = true;
    run(590);
    ck_assert(!did(ACTION_AUTOPSY));
    run(20);
    ck_assert(did(ACTION_AUTOPSY));
}
END_TEST

TEST(a_sweep_that_cannot_route_was_not_ignored)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    bench.evidence.local.unrouted_at = bench.evidence.now - 1;
    bench.evidence.walk.stuck_since = bench.evidence.now;
    run(31);
    ck_assert(did(ACTION_SWEEP));
    bench.evidence.local.unrouted_at = bench.evidence.now;
    run(1000);
    ck_assert(!did(ACTION_SWEEP) && !did(ACTION_AUTOPSY));
}
END_TEST

TEST(a_log_that_shows_no_sweeps_proves_nothing)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    bench.evidence.walk.stuck_since = bench.evidence.now;
    bench.evidence.local.logs_sweeps = false;
    run(1000);
    ck_assert(!did(ACTION_AUTOPSY));
}
END_TEST

static const struct {
    unsigned unready;
    bool starts;
} blind_members[] = {{0, true}, {UNREADY_ISOLATION, false}};

TEST_EACH(a_blind_member_starts_opensm_after_the_hold_unless_isolation_would_break, blind_members)
{
    begin(MODE_MANAGE, SM_STOPPED, SM_STOPPED);
    bench.evidence.local.link_up_at = 0;
    bench.evidence.local.link = LINK_UNKNOWN;
    bench.evidence.local.unready = blind_members[_i].unready;
    run(59);
    ck_assert(!did(ACTION_START));
    assert_contains(core_cluster_state(bench.core)->situation, "cannot read the fabric");
    run(2);
    ck_assert(did(ACTION_START) == blind_members[_i].starts);
}
END_TEST

TEST(an_islands_master_is_not_raised_at_the_moment_of_a_merge)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    bench.evidence.walk.minority = true;
    bench.evidence.peers[1].seen.presence = SEEN_UNREACHABLE;
    run(1);
    bench.evidence.local.seen.priority = bench.priority = 10;
    bench.evidence.walk.minority = false;
    bench.evidence.peers[1].seen.presence = SEEN_SM;
    struct actions actions;
    bench.evidence.now += CORE_TICK_MS;
    core_step(bench.core, &actions);
    for (int i = 0; i < actions.count; i++)
        ck_assert(actions.items[i].kind != ACTION_PRIORITY);
    run(3);
    ck_assert_int_eq(bench.priority, 15);
}
END_TEST

static const struct {
    int ticks;
    bool reasserts;
} lingerings[] = {{3, false}, {10, true}};

TEST_EACH(an_old_master_that_lingers_briefly_in_a_handover_is_no_rival, lingerings)
{
    begin(MODE_MANAGE, SM_STANDBY, SM_MASTER);
    run(1);
    struct evidence *evidence = &bench.evidence;
    evidence->local.seen.state = SM_MASTER;
    evidence->local.seen.priority = 15;
    evidence->peers[1].seen.priority = 14;
    for (int i = 0; i < lingerings[_i].ticks; i++) {
        evidence->peers[1].seen.at = evidence->now += CORE_TICK_MS;
        core_step(bench.core, &(struct actions){0});
    }
    evidence->peers[1].seen.state = SM_STANDBY;
    run(1);
    ck_assert(did(ACTION_REASSERT) == lingerings[_i].reasserts);
}
END_TEST

static const struct {
    enum sm_state ours;
    int priority;
} ended_offers[] = {{SM_MASTER, 15}, {SM_STANDBY, 10}};

TEST_EACH(a_successor_is_lowered_only_if_a_probe_after_the_offer_shows_a_standby, ended_offers)
{
    begin(MODE_MANAGE, SM_STANDBY, SM_MASTER);
    struct evidence *evidence = &bench.evidence;
    struct peer_evidence *master = &evidence->peers[1];
    master->report = (struct report){.state = SM_MASTER, .offers_to = 0, .asks_for = NOBODY};
    master->heard_at = evidence->now + 2000; /* so throughout */
    run(1);
    ck_assert_int_eq(bench.priority, 15);
    evidence->local.seen.priority = 15;
    master->report.offers_to = NOBODY;
    for (int i = 0; i < 2; i++) {
        struct actions actions;
        evidence->now += CORE_TICK_MS;
        core_step(bench.core, &actions);
        ck_assert_int_eq(actions.count, 0);
    }
    evidence->local.seen.state = ended_offers[_i].ours;
    master->seen.state = ended_offers[_i].ours == SM_MASTER ? SM_STANDBY : SM_MASTER;
    run(1);
    ck_assert_int_eq(bench.priority, ended_offers[_i].priority);
}
END_TEST

TEST(a_long_first_sweep_is_not_neglect)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    bench.evidence.walk.stuck_since = bench.evidence.now;
    bench.sa_works = false;
    run(120);
    bench.sa_works = true;
    run(20);
    ck_assert(!did(ACTION_SWEEP) && !did(ACTION_AUTOPSY));
}
END_TEST

static const struct {
    int priority;
    uint64_t guid;
    bool same_key, claims, holds;
} strangers[] = {{14, 0x10, true, true, false},
                 {15, 0x40, true, true, false},
                 {15, 0x10, true, false, false},
                 {1, 0x40, false, false, true}};

TEST_EACH(a_stranger_master_is_asked_only_where_it_would_yield, strangers)
{
    begin(MODE_MANAGE, SM_STANDBY, SM_STANDBY);
    bench.evidence.stranger_master = (struct stranger_evidence){
        strangers[_i].guid,
        {SEEN_SM, SM_MASTER, strangers[_i].priority, strangers[_i].same_key, true, 0, 0}};
    run(5);
    ck_assert_int_eq(bench.priority == 15, strangers[_i].claims);
    ck_assert_int_eq(did(ACTION_HOLD), strangers[_i].holds);
    ck_assert(!did(ACTION_DISCOVER) && !did(ACTION_FENCE));
}
END_TEST

static const struct {
    bool supervised, answered_before, fenced;
} suspects[] = {{true, true, true}, {false, true, false}, {true, false, false}};

TEST_EACH(only_a_supervised_member_that_once_answered_is_fenced, suspects)
{
    begin(MODE_MANAGE, SM_STANDBY, SM_MASTER);
    bench.evidence.peers[1].supervised = suspects[_i].supervised;
    bench.evidence.peers[1].seen = (struct sighting){
        .presence = SEEN_SILENT, .answered_before = suspects[_i].answered_before, .since = 1};
    run(59);
    ck_assert_int_eq(did(ACTION_FENCE), suspects[_i].fenced);
    ck_assert(did(ACTION_HOLD) && !did(ACTION_DISCOVER));
    run(2);
    ck_assert(did(ACTION_DISCOVER));
}
END_TEST

TEST(an_observer_only_takes_notes)
{
    begin(MODE_OBSERVE, SM_STANDBY, SM_STOPPED);
    run(100);
    ck_assert_uint_eq(bench.done, 1u << ACTION_NOTE);
}
END_TEST

static const struct {
    enum presence first;
    bool adopted;
} first_probes[] = {{SEEN_NOTHING, true}, {SEEN_SILENT, true}, {SEEN_NO_SM, false}};

TEST_EACH(a_foreign_master_is_adopted_unless_the_port_had_no_sm, first_probes)
{
    begin(MODE_OBSERVE, SM_STOPPED, SM_STANDBY);
    bench.evidence.local.seen.presence = first_probes[_i].first;
    run(1);
    bench.evidence.local.seen = (struct sighting){SEEN_SM, SM_MASTER, 10};
    run(1);
    ck_assert(core_cluster_state(bench.core)->reigning);
    ck_assert(core_cluster_state(bench.core)->adopted == first_probes[_i].adopted);
}
END_TEST

TEST(under_pacemaker_only_a_promotion_takes_over_and_a_master_vetoes_it)
{
    struct order promote = {.kind = ORDER_TAKEOVER, .force = true};
    begin(MODE_PACEMAKER, SM_STANDBY, SM_MASTER);
    run(1);
    ck_assert(!core_order(bench.core, &promote));
    assert_contains(promote.text, "sm2 is a working master");
    bench.evidence.peers[1].seen.presence = SEEN_NO_SM;
    run(30);
    ck_assert(!did(ACTION_DISCOVER));
    ck_assert(core_order(bench.core, &promote));
    run(1);
    ck_assert(did(ACTION_DISCOVER));
}
END_TEST

TEST(a_member_that_would_break_isolation_never_takes_over)
{
    begin(MODE_MANAGE, SM_STANDBY, SM_STOPPED);
    bench.evidence.local.unready = UNREADY_ISOLATION;
    run(200);
    ck_assert(did(ACTION_HOLD) && !did(ACTION_DISCOVER) && !did(ACTION_RELEASE));
}
END_TEST

static bool is_evidence_for(enum trigger trigger, bool master)
{
    if (master)
        return trigger == ON_DEPOSED || trigger == ON_RIVAL;
    return trigger == ON_ELECTED || (trigger >= ON_LINK_DOWN && trigger <= ON_NO_MASTER);
}

TEST(every_phase_has_a_row_for_all_that_the_fabric_can_show_it)
{
    for (enum phase phase = 0; phase < PHASES; phase++)
        for (enum trigger trigger = 0; trigger < TRIGGERS; trigger++)
            ck_assert_msg(!is_evidence_for(trigger, phase >= PHASE_PROVISIONAL) ||
                              transition_find(phase, trigger),
                          "%s: %s", phase_words[phase].name, trigger_words[trigger]);
    ck_assert_ptr_null(transition_find(PHASE_ELSEWHERE, ON_TAKE_OVER));
    ck_assert_ptr_null(transition_find(PHASE_CONTESTED, ON_OFFER));
}
END_TEST

TEST(a_stop_that_times_out_has_no_more_effect)
{
    struct order stop = {.kind = ORDER_STOP, .member = NOBODY};
    begin(MODE_MANAGE, SM_STANDBY, SM_MASTER);
    run(1);
    ck_assert(core_order(bench.core, &stop));
    run(179);
    ck_assert(did(ACTION_KILL) && stop.state == ORDER_RUNNING);
    run(2);
    ck_assert_int_eq(stop.state, ORDER_FAILED);
    run(60);
    ck_assert(!did(ACTION_KILL));
    ck_assert_uint_eq(core_report(bench.core)->unready, 0);
}
END_TEST

TEST(an_automatic_fence_that_ends_late_leaves_an_operators_fence_manual)
{
    begin(MODE_MANAGE, SM_STANDBY, SM_MASTER);
    struct peer_evidence *peer = &bench.evidence.peers[1];
    peer->seen = (struct sighting){.presence = SEEN_SILENT, .answered_before = true, .since = 1};
    run(5);
    ck_assert(did(ACTION_FENCE));
    peer->heard_at = bench.evidence.now;
    peer->report.agreement.fences[1] = (struct fence_record){1, .active = true, .manual = true};
    run(1);
    ck_assert(did(ACTION_CANCEL));
    core_fence_done(bench.core, 1, &(struct fence_record){.active = true}, "too late to stop");
    run(1);
    ck_assert(core_report(bench.core)->agreement.fences[1].manual);
}
END_TEST

static const struct {
    bool heard;
    unsigned fencing;
} other_fencer_ends[] = {{true, 0}, {false, 1u << 1}};

TEST_EACH(a_member_fences_only_once_another_has_given_up_or_is_silent, other_fencer_ends)
{
    begin_among(3, MODE_MANAGE, SM_STANDBY, SM_MASTER);
    bench.evidence.peers[1].seen =
        (struct sighting){.presence = SEEN_SILENT, .answered_before = true, .since = 1};
    struct report *sm3 = &bench.evidence.peers[2].report;
    *sm3 = (struct report){.state = SM_NOTACTIVE, .fencing = 1u << 1};
    bench.hears_sm3 = true;
    run(20);
    ck_assert(!did(ACTION_FENCE));
    bench.hears_sm3 = other_fencer_ends[_i].heard;
    sm3->fencing = other_fencer_ends[_i].fencing;
    run(1);
    ck_assert(did(ACTION_FENCE));
}
END_TEST

TEST(a_fence_order_fails_if_a_reload_removes_every_method_before_it_runs)
{
    begin(MODE_MANAGE, SM_MASTER, SM_STANDBY);
    run(1);
    struct order order = {.kind = ORDER_FENCE, .member = 1};
    ck_assert(core_order(bench.core, &order));
    bench.config.fence_methods = 0;
    core_configure(bench.core, &bench.config);
    run(1);
    ck_assert(!did(ACTION_FENCE) && order.state == ORDER_FAILED);
    assert_contains(order.text, "no fence method");
}
END_TEST
