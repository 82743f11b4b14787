/* usage: model [--first SEED] [--count N] [--without NAME]
 * Runs N histories. A failure prints its seed and trace. With --without, a rule or a fix is taken
 * out of the real code, and the run passes only if some history then fails. */
#include "world.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    FAULT_PHASE_MS = 20000,
    RECOVERY_MS = 30000,
    CALM_MS = 1000
};

static void run_for(struct world *world, int64_t ms)
{
    for (int64_t end = world->now + ms; world->now < end && !world->failed;)
        world_tick(world);
}

static void settle(struct world *world)
{
    int64_t deadline = world->now + world->config.hold_timeout + RECOVERY_MS;
    for (int64_t calm = 0; calm < CALM_MS && !world->failed;
         calm = is_settled(world) && lids_are_right(world, &world->hosts[world->sole_master])
                    ? calm + CORE_TICK_MS
                    : 0) {
        run_for(world, CORE_TICK_MS);
        if (world->now % 2000 < CORE_TICK_MS)
            tidy_up(world);
        if (world->now > deadline)
            violate(world, is_settled(world) ? "P3: hosts, or the routes to a member, are astray"
                                             : "no single master with its standbys emerged");
    }
}

/* P5 */
static void fail_over_unsupervised(struct world *world)
{
    struct host *master = &world->hosts[world->sole_master];
    trace(world, NULL, "FAULT every supervisor crashes, and then the master");
    EACH_HOST(host, world) {
        supervisor_crash(world, host);
    }
    master->record.disturbed_at = world->now;
    opensm_kill(world, master);
    int64_t deadline = world->now + 2 * world->poll_timeout + 2000;
    for (bool elected = false; !elected && !world->failed; world_tick(world)) {
        EACH_HOST(host, world) {
            elected |= host->opensm.state == SM_MASTER;
        }
        if (world->now > deadline)
            violate(world, "P5: OpenSM's own election found no master");
    }
}

static bool run_history(uint64_t seed, bool tracing)
{
    static struct world storage;
    struct world *world = &storage;
    world_init(world, seed, tracing);
    writes_begin(world);
    lids_begin(world);
    bool harmless = chance(world, 15);
    choose_faults(world, harmless);
    EACH_HOST(host, world) {
        supervisor_start(world, host);
        run_for(world, chance(world, 50) ? 0 : draw(world, 0, 1000));
    }
    if (harmless || chance(world, 80))
        settle(world);
    int master = world->sole_master,
        sweeps = master == NOBODY ? 0 : world->hosts[master].opensm.sweeps;
    for (int64_t end = world->now + draw(world, 1000, FAULT_PHASE_MS);
         world->now < end && !world->failed;) {
        inject_fault(world);
        run_for(world, chance(world, 50) ? draw(world, 0, 400) : draw(world, 0, 5000));
    }
    end_faults(world);
    settle(world);
    check_writes(world);
    if (harmless && !world->failed &&
        (world->sole_master != master || world->hosts[master].opensm.sweeps != sweeps))
        violate(world, "P2: faults of supervisors and their network caused a sweep");
    if (!world->failed && chance(world, 5))
        fail_over_unsupervised(world);
    if (!world->failed)
        check_decisions(world);
    world_end(world);
    return !world->failed;
}

int main(int argc, char **argv)
{
    static const struct option options[] = {{"first", required_argument, NULL, 'f'},
                                            {"count", required_argument, NULL, 'c'},
                                            {"without", required_argument, NULL, 'w'},
                                            {0}};
    unsigned long long first = 1, count = 1000, failed = 0;
    const char *removed = NULL;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == '?')
            return 2;
        unsigned long long value = strtoull(optarg, NULL, 0);
        first = option == 'f' ? value : first;
        count = option == 'c' ? value : count;
        removed = option == 'w' ? optarg : removed;
    }
    if (removed && !mutate(removed))
        return 2;
    for (unsigned long long seed = first; seed < first + count; seed++) {
        if (run_history(seed, count == 1))
            continue;
        if (removed) {
            printf("model: without %s, seed %llu fails, as it should\n", removed, seed);
            return EXIT_SUCCESS;
        }
        if (!failed++ && count > 1)
            run_history(seed, true);
        printf("model: seed %llu fails; run it again with --first %llu --count 1\n", seed, seed);
    }
    printf("model: %llu of %llu histories hold%s\n", count - failed, count,
           removed ? ", though something was removed" : "");
    return failed || removed ? EXIT_FAILURE : EXIT_SUCCESS;
}
