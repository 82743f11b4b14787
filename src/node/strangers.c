/* SMs that are not members. A walk finds them all, and the few that matter most are watched. */
#include "parts.h"

enum {
    STRANGER_LIMIT = 256,
    /* A stranger master that skips a few probes is still there. */
    SILENCE_MS = 2000,
};

static void meet(struct mad_port *mad, const struct fabric_map *map, const struct map_port *port,
                 uint64_t sm_key, struct stranger *stranger)
{
    struct route route = map_route_to(map, port);
    struct sm_info info = {0};
    int64_t now = clock_ms();
    bool answers = sm_info_read(mad, route, port->guid, &info);
    *stranger = (struct stranger){.guid = port->guid,
                                  .location = map_location(map, port),
                                  .seen = {answers ? SEEN_SM : SEEN_SILENT, info.state,
                                           info.priority, info.key == sm_key, answers, now, now}};
    read_description(mad, route, stranger->description);
}

/* Masters first, then those likeliest to become one. */
static int compare_strangers(const void *a, const void *b)
{
    const struct stranger *first = a, *second = b;
    int order = (second->seen.state == SM_MASTER) - (first->seen.state == SM_MASTER);
    order = order ? order : second->seen.priority - first->seen.priority;
    return order ? order : (first->guid > second->guid) - (first->guid < second->guid);
}

void strangers_meet(struct mad_port *port, const struct fabric_map *map,
                    const uint64_t members[MAX_MEMBERS], uint64_t sm_key, strangers_t *found)
{
    LIST_EACH(candidate, &map->ports) {
        bool member = false;
        for (int i = 0; i < MAX_MEMBERS; i++)
            member |= candidate->guid == members[i];
        if (candidate->is_sm && !member && found->count < STRANGER_LIMIT)
            meet(port, map, candidate, sm_key, LIST_ADD(found));
    }
    LIST_SORT(found, compare_strangers);
}

void strangers_take(struct node *node, strangers_t *found)
{
    LIST_EACH(stranger, found) {
        bool known = false;
        LIST_EACH(old, &node->strangers)
            known |= old->guid == stranger->guid;
        if (!known)
            journal_add(
                node->journal, LOG_WARNING, "stranger", NULL,
                "an SM that is not a member runs on " GUID_FORMAT " (%s) at %s, in state %s",
                stranger->guid, stranger->description, node_place(node, stranger->location).text,
                stranger->seen.answered_before ? sm_state_name(stranger->seen.state) : "unknown");
    }
    free(node->strangers.items);
    node->strangers = *found;
    *found = (strangers_t){0};
    for (size_t i = 0; i < STRANGER_SLOTS; i++) {
        struct stranger watched =
            i < node->strangers.count ? node->strangers.items[i] : (struct stranger){0};
        prober_watch(node->prober, MAX_MEMBERS + (int)i, watched.guid, watched.location);
    }
}

void strangers_observe(struct node *node)
{
    struct evidence *evidence = &node->evidence;
    evidence->stranger_master = evidence->stranger_standby = (struct stranger_evidence){0};
    for (size_t i = 0; i < MIN(node->strangers.count, STRANGER_SLOTS); i++) {
        struct stranger *stranger = &node->strangers.items[i];
        const struct sighting *seen = &node->probes.targets[MAX_MEMBERS + i];
        bool doubtful = seen->presence == SEEN_SILENT || seen->presence == SEEN_NOTHING;
        if (seen->at > stranger->seen.at && !(doubtful && seen->at - seen->since < SILENCE_MS))
            stranger->seen = *seen;
        if (stranger->seen.presence != SEEN_SM)
            continue;
        struct stranger_evidence *slot = stranger->seen.state == SM_MASTER
                                             ? &evidence->stranger_master
                                             : &evidence->stranger_standby;
        bool counts = stranger->seen.state == SM_MASTER ||
                      (stranger->seen.state != SM_NOTACTIVE && stranger->seen.same_key);
        if (counts && (!slot->guid || stranger->seen.priority > slot->seen.priority))
            *slot = (struct stranger_evidence){stranger->guid, stranger->seen};
    }
}
