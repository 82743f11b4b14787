/* Three decisions outside the core, each in a small world of its own: whether to replay the saved
 * routes, to trust a path table, and to roll applied files back. */
#include "../../src/supervisor/site/rollout.h"
#include "smwarden/cluster/saved_routes.h"
#include "smwarden/paths/trust.h"
#include "world.h"

enum {
    STEP_MS = 100,
    STEPS = 150,
    MEMBERS = 3
};

/* A lineage is all the tables that come from one fresh routing, by keeping or replaying routes. */
struct routes_world {
    int64_t now;
    int leader;
    int64_t tables, last_tables; /* that the switches hold */
    struct lineage {
        uint32_t routing;
        bool engine_suits;
        int64_t ended_at;
    } lineages[STEPS + 2], *lineage, *lineage_of[STEPS + 2];
    struct router {
        struct saved_routes saved;
        int64_t tables;
        uint32_t routing;
        bool hears;
    } members[MEMBERS];
};

static void route(struct world *world, struct routes_world *w, bool afresh)
{
    w->tables = ++w->last_tables;
    if (afresh) {
        w->lineage->ended_at = w->now;
        w->lineage = &w->lineages[w->tables];
        *w->lineage = (struct lineage){w->members[w->leader].routing, chance(world, 85)};
    }
    w->lineage_of[w->tables] = w->lineage;
    saved_routes_outdate(&w->members[w->leader].saved, afresh);
}

static void send_heartbeat(struct world *world, struct routes_world *w)
{
    struct router *leader = &w->members[w->leader];
    struct snapshot_status status = {.told = true, .routed_with = w->lineage->routing};
    saved_routes_tell(&leader->saved, leader->tables, chance(world, 70), &status);
    for (struct router *member = w->members; member < w->members + MEMBERS; member++) {
        member->hears ^= chance(world, member->hears ? 2 : 5);
        if (member->hears || member == leader)
            saved_routes_hear(&member->saved, w->leader, &status, w->lineage->engine_suits, w->now);
        if (member->hears && chance(world, 40))
            member->tables = leader->tables;
    }
}

static void fail_over(struct world *world, struct routes_world *w)
{
    struct router *old = &w->members[w->leader],
                  *new = &w->members[(w->leader + draw(world, 1, MEMBERS - 1)) % MEMBERS];
    struct takeover_facts facts = {w->leader, w->now, new->tables, new->routing};
    const char *obstacle = saved_routes_obstacle(&new->saved, &facts);
    struct lineage *saved = w->lineage_of[new->tables];
    bool is_ideal = new->hears && old->saved.announced &&new->tables == w->tables &&
                    w->lineage->engine_suits &&new->routing == w->lineage->routing;
    if (obstacle && is_ideal)
        violate(world, "P4: current routes were not replayed: %s", obstacle);
    if (!obstacle && (!saved->engine_suits || saved->routing != new->routing))
        violate(world, "routes of another engine or other options were replayed");
    if (!obstacle && saved != w->lineage && w->now - saved->ended_at >= 2000)
        violate(world, "routes were replayed long after a fresh routing had replaced them");
    saved_routes_outdate(&old->saved, true);
    saved_routes_offered(&new->saved, obstacle ? 0 : new->tables);
    w->leader = (int)(new - w->members);
    if (!obstacle) {
        w->lineage->ended_at = w->now;
        w->lineage = saved;
    }
    route(world, w, obstacle);
}

static void check_replays(struct world *world)
{
    struct routes_world w = {.now = STEP_MS, .lineage = w.lineages};
    for (int i = 0; i < MEMBERS; i++)
        w.members[i] = (struct router){.routing = 1 + chance(world, 10), .hears = true};
    route(world, &w, true);
    for (int step = 0; step < STEPS && !world->failed; step++, w.now += STEP_MS) {
        struct router *leader = &w.members[w.leader];
        send_heartbeat(world, &w);
        if (chance(world, 3))
            fail_over(world, &w);
        else if (chance(world, 5))
            route(world, &w, chance(world, 40));
        else if (!leader->saved.current && chance(world, 15))
            saved_routes_read_back(&leader->saved, leader->tables = w.tables,
                                   w.lineage->engine_suits);
    }
}

enum {
    FREEZE_TIMEOUT_MS = 2000,
    TRUST_STEP_MS = 500
};

static void change_leaders_table(struct world *world, struct trust *leader,
                                 struct trust_facts *facts)
{
    if (chance(world, 4))
        trust_doubt(leader, "the SA answered otherwise", true);
    else if (chance(world, 10))
        trust_agree(leader, (struct table_id){facts->now, facts->settings + chance(world, 10)},
                    facts->now);
}

static void check_trust(struct world *world)
{
    struct trust leader = {0}, standby = {0};
    struct trust_facts facts = {.freeze_timeout = FREEZE_TIMEOUT_MS, .settings = 1};
    int64_t confirmed_at = 0, unchecked_at = 0;
    bool hears = true;
    for (int step = 0; step < STEPS && !world->failed; step++) {
        struct paths_status status = {0};
        facts.now += TRUST_STEP_MS;
        change_leaders_table(world, &leader, &facts);
        trust_tell(&leader, &status);
        hears ^= chance(world, 5);
        facts.leader = hears ? &status : NULL;
        facts.replicated =
            hears && status.table && chance(world, 60) ? leader.table : facts.replicated;
        facts.settings += chance(world, 1);
        facts.is_cut_off = chance(world, 2);
        facts.cannot_check = !hears && (facts.cannot_check ^ chance(world, 5));
        int64_t before = standby.table.tag;
        trust_step(&standby, &facts);

        int64_t tag = standby.table.tag;
        bool is_confirmed = hears && tag == status.table,
             may_trust = !facts.is_cut_off && leader.table.settings == facts.settings;
        confirmed_at = is_confirmed ? facts.now : confirmed_at;
        unchecked_at = facts.cannot_check ? facts.now : unchecked_at;
        if (tag && tag != before && !is_confirmed)
            violate(world, "a table was taken up that the leader does not vouch for");
        if (tag && (facts.is_cut_off || standby.table.settings != facts.settings ||
                    (hears && status.disproved)))
            violate(world, "a table is trusted that is known to be wrong");
        if (tag &&
            facts.now - MAX(confirmed_at, unchecked_at) > TRUST_LAPSES_MS + FREEZE_TIMEOUT_MS)
            violate(world, "a table is trusted long after the evidence for it");
        if (hears && may_trust && status.table && status.table == facts.replicated.tag &&
            tag != status.table)
            violate(world, "P3: the leader's table is at hand, and not trusted");
    }
}

enum files {
    SOUND,
    REFUSED,
    UNWRITABLE,
    NOT_SHOWN,
    KINDS_OF_FILES
};

/* Other faults come and go, but none lasts five seconds. */
static void check_rollout(struct world *world)
{
    enum files files = chance(world, 50) ? SOUND : draw(world, REFUSED, KINDS_OF_FILES - 1);
    struct rollout rollout = {STEP_MS, .can_roll_back = chance(world, 80)};
    struct rollout_facts facts = {.now = STEP_MS, .can_read_back = true};
    int64_t taken_at = draw(world, 0, 3000), fault_at = draw(world, 0, 4000),
            fault_ends_at = fault_at + draw(world, 0, 4800);
    int64_t rival_at = chance(world, 20) ? draw(world, 0, 9000) : INT32_MAX,
            rival_in_force_at = rival_at + draw(world, 0, 7000);
    bool fault_fails_members = chance(world, 50);
    enum rollout_action action = ROLLOUT_WAIT;
    while (action <= ROLLOUT_READ_BACK && facts.now < 60000) {
        facts.now += action == ROLLOUT_READ_BACK ? draw(world, 1, 500) : STEP_MS;
        bool has_fault = facts.now >= fault_at && facts.now < fault_ends_at,
             shows = files == SOUND && !has_fault;
        facts.progress = facts.now < taken_at                                        ? WAITING
                         : files == REFUSED                                          ? FAILED
                         : files == UNWRITABLE || (has_fault && fault_fails_members) ? FAILING
                                                                                     : SETTLED;
        facts.is_superseded = facts.now >= rival_in_force_at;
        facts.is_taking = facts.now >= rival_at && !facts.is_superseded;
        facts.read_back = action != ROLLOUT_READ_BACK ? NOT_READ
                          : shows                     ? READ_MATCH
                                                      : READ_MISMATCH;
        action = rollout_step(&rollout, &facts);
    }
    enum rollout_action right = facts.is_superseded     ? ROLLOUT_YIELD
                                : files == SOUND        ? ROLLOUT_CONFIRM
                                : rollout.can_roll_back ? ROLLOUT_ROLL_BACK
                                                        : ROLLOUT_GIVE_UP;
    if (action != right || facts.is_taking)
        violate(world, "P7: an apply of files of kind %d ended in %d, not %d", files, action,
                right);
}

void check_decisions(struct world *world)
{
    check_replays(world);
    check_trust(world);
    check_rollout(world);
    check_standing(world);
    check_link_orders(world);
}
