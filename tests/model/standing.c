/* Applies among members that are cut off, lose their disks and fail, in a small world of its own.
 * Partitions are a bit for each host that is in the tenant, and serve as their own hash. */
#include "smwarden/cluster/standing.h"
#include "world.h"

enum {
    STEPS = 60,
    MEMBERS = 3,
    ALL_HOSTS = 0xff
};

struct files {
    struct version version;
    uint32_t keys, keys_before;
    bool on_trial;
};

struct tenancy {
    struct holder {
        struct files files, backup;
        bool is_cut, was_away;
    } members[MEMBERS], *master;
    uint64_t epoch;
    struct testimony said, begun;
    bool is_dark;                 /* no keys were given since a power cut */
    uint32_t held;                /* by the ports */
    uint32_t must_have, may_have; /* by what was acknowledged, and what has an unknown outcome */
};

static struct testimony testimony_for(const struct files *files)
{
    return testimony_of(files->version,
                        &(struct site_hashes){.all = files->keys, .partitions = files->keys});
}

static bool withholds(const struct tenancy *t)
{
    return standing_withholds(t->said, testimony_for(&t->master->files), t->master->was_away);
}

static void sweep(struct tenancy *t)
{
    if (withholds(t))
        return;
    t->held = t->master->files.keys;
    t->is_dark = false;
}

static bool all_hear_each_other(const struct tenancy *t)
{
    return !t->members[0].is_cut && !t->members[1].is_cut && !t->members[2].is_cut;
}

static void replicate(struct tenancy *t)
{
    for (struct holder *to = t->members; to < t->members + MEMBERS; to++)
        for (const struct holder *from = t->members; from < t->members + MEMBERS; from++)
            if (!to->is_cut && !from->is_cut &&
                compare_versions(from->files.version, to->files.version) > 0)
                to->files = from->files;
    if (!t->said.is_known && all_hear_each_other(t)) {
        t->master->was_away = false;
        t->said = testimony_for(&t->master->files);
    }
    sweep(t);
}

static void publish(struct tenancy *t, uint32_t keys, bool on_trial)
{
    struct files *files = &t->master->files;

    uint32_t in_force = withholds(t) ? t->held : files->keys;
    *files = (struct files){standing_next_version(t->said, t->begun, files->version, t->epoch),
                            keys, in_force, on_trial};
    t->begun = testimony_for(files);
    replicate(t);
}

/* The other members may never hear that the trial has ended. */
static void apply(struct world *world, struct tenancy *t)
{
    struct testimony ours = testimony_for(&t->master->files);
    bool is_behind = standing_is_behind(t->said, ours) || withholds(t);
    if (is_behind && (!t->said.is_known || !chance(world, 20)))
        return;
    uint32_t keys = is_behind ? (uint32_t)draw(world, 0, ALL_HOSTS)
                              : t->master->files.keys ^ 1u << draw(world, 0, 7);
    publish(t, keys, true);
    if (t->held != keys)
        violate(world, "P7: an apply that the master took has no effect");
    t->must_have &= keys;
    t->may_have |= keys;
    if (chance(world, 20))
        return;
    t->said = testimony_for(&t->master->files);
    t->must_have = t->may_have = keys;
    t->master->files.on_trial = false;
}

/* A member that is cut off may take an epoch that another has had. */
static void fail_over(struct world *world, struct tenancy *t)
{
    t->master = &t->members[draw(world, 0, MEMBERS - 1)];
    t->epoch = t->master->is_cut ? (uint64_t)draw(world, 1, (int64_t)t->epoch + 1) : t->epoch + 1;
    sweep(t);
    const struct files *files = &t->master->files;
    if (files->on_trial && !t->is_dark && chance(world, 50) &&
        standing_allows_rollback(t->said, testimony_for(files), false))
        publish(t, files->keys_before, false);
}

/* Once the switches have forgotten, an order survives only on a disk, and then as the newest. */
static void cut_all_power(struct tenancy *t)
{
    const struct files *newest = &t->members[0].files;
    for (const struct holder *member = t->members; member < t->members + MEMBERS; member++)
        if (compare_versions(member->files.version, newest->version) > 0)
            newest = &member->files;
    if (newest->on_trial || standing_withholds(t->said, testimony_for(newest), true))
        return;
    t->said = t->begun = (struct testimony){false};
    t->held = 0;
    t->is_dark = true;
    for (struct holder *member = t->members; member < t->members + MEMBERS; member++) {
        member->was_away = true;
        member->backup = member->files;
    }
}

void check_standing(struct world *world)
{
    struct tenancy t = {.master = t.members, .epoch = 1};
    t.said = testimony_for(&t.master->files);
    for (int step = 0; step < STEPS && !world->failed; step++) {
        struct holder *member = &t.members[draw(world, 0, MEMBERS - 1)];
        if (chance(world, 30))
            apply(world, &t);
        else if (chance(world, 30))
            fail_over(world, &t);
        else if (chance(world, 5))
            cut_all_power(&t);
        else if (t.is_dark || chance(world, 50))
            member->is_cut ^= true;
        else if (chance(world, 50))
            member->backup = member->files;
        else
            member->files = chance(world, 50) ? member->backup : (struct files){0};
        replicate(&t);
        if (t.held & ~t.may_have || (!t.is_dark && t.must_have & ~t.held))
            violate(world, "P7: the ports hold %#x, against the order %#x", t.held, t.must_have);
    }
}
