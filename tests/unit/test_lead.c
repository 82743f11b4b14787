/* Who leads with fabric: roce. */
#include "unit.h"

#include "smwarden/core/lead.h"

enum {
    COUNT = 3
};

static struct lead leads[COUNT];
static bool is_cut[COUNT], is_behind[COUNT];
static int64_t now = 1000;

static void step(int self)
{
    struct core_config config = {COUNT, self, {{"a", 0, 3}, {"b", 0, 2}, {"c", 0, 1}}};
    struct lead_evidence evidence = {now, .state_behind = is_behind[self]};
    for (int i = 0; i < COUNT; i++)
        if (!is_cut[i] && !is_cut[self] && leads[i].stepped_at)
            evidence.peers[i] = &leads[i].report;
    lead_step(&leads[self], &config, &evidence);
}

/* Returns a bit for each member that leads in the end. */
static unsigned run_for(int64_t ms)
{
    unsigned leaders = 0;
    for (int64_t end = now + ms; now < end; now += CORE_TICK_MS)
        for (int i = COUNT; i-- > 0;)
            step(i);
    for (int i = 0; i < COUNT; i++)
        leaders |= (unsigned)leads[i].report.leader << i;
    return leaders;
}

TEST(the_highest_that_is_heard_leads_in_an_epoch_above_all_others)
{
    ck_assert_uint_eq(run_for(900), 0);
    ck_assert_uint_eq(run_for(600), 1);
    is_cut[0] = true;
    ck_assert_uint_eq(run_for(300), 3);
    ck_assert_int_eq(leads[2].leader, 1);
    uint64_t rival = leads[1].report.term;
    is_cut[0] = false;
    ck_assert_uint_eq(run_for(300), 1);
    ck_assert_uint_gt(leads[0].report.term, rival);
    uint64_t settled = leads[0].report.term;
    run_for(5000);
    ck_assert_uint_eq(leads[0].report.term, settled);
}
END_TEST

TEST(a_member_that_returns_leads_only_once_it_has_the_jobs)
{
    run_for(2000);
    leads[0] = (struct lead){0};
    is_behind[0] = true;
    ck_assert_uint_eq(run_for(5000), 2);
    is_behind[0] = false;
    ck_assert_uint_eq(run_for(300), 1);
}
END_TEST

TEST(a_member_that_has_stalled_does_not_take_silence_for_death)
{
    run_for(2000);
    now += 10000;
    is_cut[2] = true;
    step(2);
    ck_assert(!leads[2].report.leader);
}
END_TEST
