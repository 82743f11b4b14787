/* Another port: SMInfo while it answers, and the cause when it does not. */
#include "probing.h"

#include "smwarden/base/clock.h"
#include "smwarden/fabric/survey.h"

enum {
    SLOW_ROUND_MS = 250,
    STRANGER_ROUND_MS = 1000,
    LONG_SILENCE_MS = 2000,
    CUT_LINKS_PER_ROUND = 4,
    MUTE_SURVEY_MS = 2000,
};

struct watch {
    struct prober *prober;
    struct target wanted;
    struct survey survey; /* of the newest map that has the target's switch */
    bool fresh_survey, map_outdated, mapped_whole;
    int at_switch;
    size_t next_cut;
    struct questions questions;
    enum presence presence;
    struct sm_info info;
    int64_t asked_us, doubt_since;
    unsigned sent, lost;
};

/* After a split, the new map lacks the way back, so the old one is kept. */
static void follow_map(struct watch *watch, struct fabric_map *map)
{
    uint64_t guid = watch->wanted.location.switch_guid;
    watch->mapped_whole = map->whole;
    if (map != watch->survey.map && (map_find_switch(map, guid) >= 0 || !watch->survey.map ||
                                     map_find_switch(watch->survey.map, guid) < 0))
        survey_assume(&watch->survey, map);
    watch->at_switch = map_find_switch(watch->survey.map, guid);
}

static struct route route_to_port(const struct watch *watch, bool detour)
{
    const struct survey *survey = &watch->survey;
    if (watch->at_switch < 0)
        return route_extend(&(struct route){0}, mad_port_number(watch->prober->port));
    struct route route =
        detour ? survey_detour(survey, watch->at_switch) : survey->routes[watch->at_switch];
    return watch->wanted.location.port ? route_extend(&route, watch->wanted.location.port) : route;
}

static bool ask_sm(struct watch *watch, bool detour)
{
    struct mad_port *port = watch->prober->port;
    questions_ask(&watch->questions, port, route_to_port(watch, detour));
    watch->asked_us =
        questions_collect(&watch->questions, port, HEDGE_MS, watch->wanted.guid, &watch->info);
    watch->sent++;
    watch->lost += !watch->asked_us;
    return watch->asked_us;
}

static void resurvey(struct watch *watch)
{
    survey_repeat(&watch->survey, watch->prober->port);
    watch->fresh_survey = true;
}

static bool cut_has_healed(struct watch *watch)
{
    const struct survey *survey = &watch->survey;
    if (survey->mute || !survey->cut.count)
        return clock_ms() - survey->started > MUTE_SURVEY_MS;
    for (size_t i = 0; i < MIN(survey->cut.count, CUT_LINKS_PER_ROUND); i++) {
        struct switch_port link = survey->cut.items[watch->next_cut++ % survey->cut.count];
        struct smp info = smp_get(survey->routes[link.at_switch], IB_ATTR_PORT_INFO, link.port);
        if (!smp_try(watch->prober->port, &info, 3, HEDGE_MS) ||
            smp_field(&info, IB_PORT_STATE_F) >= PORT_INIT)
            return true;
    }
    return false;
}

/* SEEN_SILENT here means only that the link is up. */
static enum presence probe_switch_port(struct watch *watch)
{
    struct survey *survey = &watch->survey;
    for (int round = 0; round < 2; round++) {
        if (round || (!survey->reached[watch->at_switch] && cut_has_healed(watch)))
            resurvey(watch);
        if (!survey->reached[watch->at_switch])
            return survey->mute ? SEEN_NOTHING : SEEN_UNREACHABLE;
        struct smp info = smp_get(survey->routes[watch->at_switch], IB_ATTR_PORT_INFO,
                                  watch->wanted.location.port);
        if (!probe_port_info(watch->prober->port, &info, 3))
            continue;
        if (!watch->wanted.location.port || smp_field(&info, IB_PORT_STATE_F) >= PORT_INIT)
            return SEEN_SILENT;
        return smp_field(&info, IB_PORT_PHYS_STATE_F) == PHYS_DISABLED ? SEEN_DISABLED
                                                                       : SEEN_LINK_DOWN;
    }
    return SEEN_NOTHING;
}

static enum presence probe_adapter(struct watch *watch)
{
    struct mad_port *port = watch->prober->port;
    struct smp node = smp_get(route_to_port(watch, false), IB_ATTR_NODE_INFO, 0),
               info = smp_get(node.route, IB_ATTR_PORT_INFO, 0);
    bool known = watch->presence == SEEN_NO_SM || watch->presence == SEEN_SILENT;
    if (!known && smp_try(port, &node, 1, HEDGE_MS) &&
        smp_field64(&node, IB_NODE_PORT_GUID_F) != watch->wanted.guid) {
        watch->map_outdated = watch->presence != SEEN_ABSENT;
        return SEEN_ABSENT;
    }
    if (smp_try(port, &info, 1, HEDGE_MS) &&
        !(smp_field(&info, IB_PORT_CAPMASK_F) & CAPABILITY_IS_SM))
        return SEEN_NO_SM;
    return ask_sm(watch, watch->presence == SEEN_SM || watch->presence == SEEN_SILENT)
               ? SEEN_SM
               : SEEN_SILENT;
}

static enum presence probe(struct watch *watch)
{
    const struct fabric_map *map = watch->survey.map;
    bool back_to_back = !map->switches.count && map_find_port(map, watch->wanted.guid);
    if (watch->at_switch < 0 && !back_to_back) {
        bool located = watch->wanted.location.switch_guid;
        if (!watch->mapped_whole || (located && map->mute_links))
            return SEEN_NOTHING;
        return located ? SEEN_UNREACHABLE : SEEN_ABSENT;
    }
    bool reached = back_to_back || watch->survey.reached[watch->at_switch];
    if (reached && (watch->presence == SEEN_SM || watch->presence == SEEN_SILENT) &&
        ask_sm(watch, false))
        return SEEN_SM;
    enum presence link = back_to_back ? SEEN_SILENT : probe_switch_port(watch);
    return link == SEEN_SILENT ? probe_adapter(watch) : link;
}

static void publish(struct watch *watch, enum presence presence, int64_t began)
{
    struct prober *prober = watch->prober;
    struct probe_results *results = &prober->results;
    int slot = watch->wanted.slot;
    bool doubtful = presence == SEEN_SILENT || presence == SEEN_NOTHING;
    watch->doubt_since = !doubtful ? 0 : watch->doubt_since ? watch->doubt_since : began;
    if (!doubtful)
        watch->questions.next = 0;
    results->sent += watch->sent;
    results->lost += watch->lost;
    results->map_outdated |= watch->map_outdated;
    if (watch->fresh_survey && !watch->survey.mute)
        prober_record_side(prober, watch->survey.map, watch->survey.reached, watch->survey.started);
    watch->sent = watch->lost = watch->fresh_survey = watch->map_outdated = 0;
    if (prober->targets[slot].guid != watch->wanted.guid ||
        (doubtful && clock_ms() - watch->doubt_since < DOUBT_MS))
        return;
    if (presence == SEEN_SM || presence == SEEN_SILENT)
        results->routes[slot] = route_to_port(watch, false);
    if (presence == SEEN_SM) {
        results->latency_us[slot] = clock_us() - watch->asked_us;
        began = MIN(began, watch->asked_us / 1000);
    }
    watch->presence = presence;
    prober_record(prober, &results->targets[slot], presence, &watch->info, began);
    if (doubtful)
        results->targets[slot].since = watch->doubt_since;
}

/* A master is watched closely, and so is a silence that may soon be a verdict. */
static int round_ms(const struct watch *watch)
{
    if (watch->doubt_since)
        return clock_ms() - watch->doubt_since < LONG_SILENCE_MS ? ROUND_MS : 2 * SLOW_ROUND_MS;
    if (watch->presence == SEEN_SM &&
        (watch->info.state == SM_MASTER || watch->info.state == SM_DISCOVERING))
        return ROUND_MS;
    return watch->wanted.slot < MAX_MEMBERS ? SLOW_ROUND_MS : STRANGER_ROUND_MS;
}

void *watch_target(void *context)
{
    struct target *target = context;
    struct prober *prober = target->prober;
    AUTO_FREE struct watch *watch = xcalloc(1, sizeof *watch);
    watch->prober = prober;
    unsigned hurries = 0;
    for (int64_t began = 0; prober_pause(prober, began + round_ms(watch), &hurries);) {
        began = clock_ms();
        pthread_mutex_lock(&prober->lock);
        if (target->guid != watch->wanted.guid)
            watch->presence = SEEN_NOTHING;
        watch->wanted = *target;
        struct fabric_map *map = map_ref(prober->map);
        bool linked = prober->results.own.link != LINK_DOWN;
        pthread_mutex_unlock(&prober->lock);
        if (map && watch->wanted.guid) {
            follow_map(watch, map);
            enum presence presence = linked ? probe(watch) : SEEN_NOTHING;
            pthread_mutex_lock(&prober->lock);
            publish(watch, presence, began);
            pthread_mutex_unlock(&prober->lock);
        }
        map_unref(map);
    }
    survey_free(&watch->survey);
    return NULL;
}
