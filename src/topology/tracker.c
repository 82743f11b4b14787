#include "smwarden/topology/tracker.h"

#include "smwarden/topology/names.h"

#define FORGET_AFTER_MS (7 * 24 * 3600 * INT64_C(1000))

struct topo_link_history {
    struct topo_link_key key;
    struct topo_rate expected;
    bool present, flapping, stuck, downs_known;
    uint8_t downs; /* the switch's counter, plus the downs seen since it was read */
    uint16_t lid;  /* of the adapter at the far end */
    int64_t seen_at, inactive_since;
    char *name;          /* once it has gone down */
    int64_t *down_times; /* the latest TOPO_MOST_FLAPS, newest first; NULL until then */
};

struct update {
    struct topo_tracker *tracker;
    const struct topo_tracker_settings *settings;
    int64_t now_ms;
    struct topo_changes *changes;
};

/* `items` is sorted, and starts with keys. */
static void *find_by_key(const void *key, const void *items, size_t count, size_t size)
{
    return count ? bsearch(key, items, count, size, topo_link_compare) : NULL;
}

#define FIND(key, list) find_by_key(key, (list)->items, (list)->count, sizeof(*(list)->items))

/* Gives each of the links a history. */
static void remember(struct topo_tracker *tracker, const struct topo_links *links, int64_t now_ms)
{
    size_t known = tracker->links.count;
    LIST_EACH(link, links)
        if (!find_by_key(link, tracker->links.items, known, sizeof(struct topo_link_history)))
            *LIST_ADD(&tracker->links) =
                (struct topo_link_history){.key = link->key, .seen_at = now_ms};
    LIST_SORT(&tracker->links, topo_link_compare);
}

static void recheck_by(const struct update *u, int64_t when)
{
    if (!u->tracker->recheck_at || when < u->tracker->recheck_at)
        u->tracker->recheck_at = when;
}

/* Lists a standing fault, and reports it as a change if it `is_new`. Takes `detail`. */
static void add_fault(const struct update *u, enum topo_change_kind kind, const char *name,
                      char *detail, bool is_new)
{
    if (is_new)
        topo_change_add(u->changes, kind, xstrdup(name), xstrdup(detail));
    topo_change_add(&u->tracker->faults, kind, xstrdup(name), detail);
}

static void count_downs(const struct update *u, struct topo_link_history *history,
                        const struct topo_link *link, int count)
{
    if (!history->down_times)
        history->down_times = xcalloc(TOPO_MOST_FLAPS, sizeof(*history->down_times));
    free(history->name);
    history->name = topo_link_name(link);
    for (int i = 0; i < MIN(count, TOPO_MOST_FLAPS); i++) {
        memmove(history->down_times + 1, history->down_times,
                (TOPO_MOST_FLAPS - 1) * sizeof(*history->down_times));
        history->down_times[0] = u->now_ms;
    }
}

/* A link can go down and return between two discoveries; only the switch's counter shows that. */
static void read_counter(const struct update *u, struct topo_link_history *history,
                         const struct topo_link *link)
{
    const struct topo_port *port = topo_link_port(link, 0);
    if (!port->downs_known)
        return;
    if (history->downs_known && port->downs > history->downs)
        count_downs(u, history, link, port->downs - history->downs);
    history->downs = port->downs;
    history->downs_known = true;
}

static void judge_flapping(const struct update *u, struct topo_link_history *history)
{
    int64_t window = u->settings->flap_window_ms;
    int count = 0;
    while (history->down_times && count < TOPO_MOST_FLAPS && history->down_times[count] &&
           u->now_ms - history->down_times[count] < window)
        count++;
    bool was = history->flapping;
    history->flapping = count > 0 && count >= u->settings->flap_count;
    if (!history->flapping)
        return;
    add_fault(
        u, TOPO_LINK_FLAPPING, history->name,
        xasprintf("down %s in %s", text_count(count, "time").text, text_duration(window).text),
        !was);
    recheck_by(u, history->down_times[u->settings->flap_count - 1] + window);
}

static void judge_state(const struct update *u, struct topo_link_history *history,
                        const struct topo_link *link)
{
    int near = topo_link_port(link, 0)->state,
        far = link->nodes[1] ? topo_link_port(link, 1)->state : near;
    bool init = near == TOPO_INIT || far == TOPO_INIT, was = history->stuck;
    history->stuck = false;
    if (!init && near != TOPO_ARMED && far != TOPO_ARMED) {
        history->inactive_since = 0;
        return;
    }
    if (!history->inactive_since || !history->present)
        history->inactive_since = u->now_ms;
    if (u->now_ms - history->inactive_since < u->settings->stuck_ms) {
        recheck_by(u, history->inactive_since + u->settings->stuck_ms);
        return;
    }
    AUTO_FREE char *name = topo_link_name(link);
    add_fault(u, TOPO_PORT_STUCK, name, xasprintf("stuck in %s", init ? "Init" : "Armed"), !was);
    history->stuck = true;
}

/* topo_diff reports a link that was up both times, so this reports only one that returns. */
static void judge_rate(const struct update *u, struct topo_link_history *history,
                       const struct topo_link *link)
{
    if (topo_rate_below(link->rate, history->expected)) {
        AUTO_FREE char *name = topo_link_name(link);
        add_fault(u, TOPO_LINK_DEGRADED, name,
                  xasprintf("%s to %s", topo_rate_text(history->expected).text,
                            topo_rate_text(link->rate).text),
                  !history->present);
    }
    history->expected = topo_rate_higher(history->expected, link->rate);
}

static void judge_lid(const struct update *u, struct topo_link_history *history,
                      const struct topo_link *link)
{
    const struct topo_node *node = link->nodes[1];
    uint16_t lid = node ? topo_link_port(link, 1)->lid : 0;
    if (!lid || topo_link_port(link, 1)->is_member)
        return;
    if (!history->present && history->lid && history->lid != lid)
        topo_change_add(
            u->changes, TOPO_LID_CHANGED,
            xasprintf("%s/%d", node->host ? topo_label(node) : node->name, link->key.ports[1]),
            xasprintf("%d to %d", history->lid, lid));
    history->lid = lid;
}

static void update_link(const struct update *u, struct topo_link_history *history,
                        const struct topo_link *old, const struct topo_link *link)
{
    if (link) {
        read_counter(u, history, link);
        judge_state(u, history, link);
        judge_rate(u, history, link);
        judge_lid(u, history, link);
        history->seen_at = u->now_ms;
    } else if (old) {
        count_downs(u, history, old, 1);
        history->downs += history->downs < UINT8_MAX;
    }
    history->present = link;
    judge_flapping(u, history);
}

static void forget(struct topo_link_history *history)
{
    free(history->name);
    free(history->down_times);
}

void topo_tracker_update(struct topo_tracker *tracker, const struct topo_tracker_settings *settings,
                         const struct topology *before, const struct topology *now, int64_t now_ms,
                         struct topo_changes *changes)
{
    struct update u = {tracker, settings, now_ms, changes};
    AUTO_LINKS struct topo_links old = {0}, links = topo_list_links(now);
    if (before) {
        old = topo_list_links(before);
        topo_diff(before, now, changes);
    }
    topo_add_mute_links(now, &links);
    remember(tracker, &links, now_ms);
    topo_changes_free(&tracker->faults);
    tracker->recheck_at = 0;
    size_t kept = 0;
    LIST_EACH(history, &tracker->links) {
        update_link(&u, history, FIND(history, &old), FIND(history, &links));
        if (now_ms - history->seen_at < FORGET_AFTER_MS)
            tracker->links.items[kept++] = *history;
        else
            forget(history);
    }
    tracker->links.count = kept;
    topo_changes_sort(changes);
    topo_changes_sort(&tracker->faults);
}

void topo_tracker_expect(struct topo_tracker *tracker, const struct topology *accepted,
                         int64_t now_ms)
{
    AUTO_LINKS struct topo_links links = topo_list_links(accepted);
    remember(tracker, &links, now_ms);
    LIST_EACH(history, &tracker->links) {
        const struct topo_link *link = FIND(history, &links);
        if (link)
            history->expected = link->rate;
    }
}
