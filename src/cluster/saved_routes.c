#include "smwarden/cluster/saved_routes.h"

enum {
    HEARD_WITHIN_MS = 2000
};

void saved_routes_outdate(struct saved_routes *saved, bool afresh)
{
    saved->current = false;
    if (afresh)
        saved_routes_offered(saved, 0);
}

void saved_routes_read_back(struct saved_routes *saved, int64_t tables, bool engine_suits)
{
    saved->current = true;
    /* The standbys have the ones before until they have fetched these. */
    if (tables != saved->kept && engine_suits) {
        saved->kept_before = saved->kept;
        saved->kept = tables;
    }
}

void saved_routes_offered(struct saved_routes *saved, int64_t tables)
{
    saved->kept = tables;
    saved->kept_before = 0;
}

void saved_routes_tell(struct saved_routes *saved, int64_t tables, bool caches_published,
                       struct snapshot_status *status)
{
    saved->announced = saved->current && (saved->announced || caches_published);
    status->tables = saved->announced ? tables : 0;
    status->kept = saved->kept;
    status->kept_before = saved->kept_before;
}

void saved_routes_hear(struct saved_routes *saved, int leader, const struct snapshot_status *status,
                       bool engine_suits, int64_t at)
{
    saved->heard = *status;
    saved->heard_at = at;
    saved->heard_from = leader;
    saved->engine_suits = engine_suits;
}

bool saved_routes_are_recent(const struct saved_routes *saved, const struct takeover_facts *facts)
{
    return saved->heard_at && saved->heard_from == facts->last_master &&
           facts->lost_at - saved->heard_at < HEARD_WITHIN_MS;
}

const char *saved_routes_obstacle(const struct saved_routes *saved,
                                  const struct takeover_facts *facts)
{
    bool kept = saved->heard.kept == facts->tables || saved->heard.kept_before == facts->tables;
    if (!facts->tables)
        return "this member has no snapshot of the tables";
    if (facts->restored)
        return NULL;
    if (!saved_routes_are_recent(saved, facts))
        return "the last master's supervisor was not heard until the end, so the snapshot may be "
               "stale";
    if (!kept && saved->heard.tables != facts->tables)
        return "the snapshot is stale: the tables changed after it was taken";
    if (!kept && !saved->engine_suits)
        return "the last master's routing engine is unknown or keeps more than tables";
    if (!facts->routing || saved->heard.routed_with != facts->routing)
        return "this member's routing options differ from those of the last master";
    return NULL;
}
