#include "smwarden/links/load.h"

#include "smwarden/base/clock.h"

#include <math.h>

#define UNTRACED UINT32_MAX

enum {
    FULL_PERCENT = 90, /* of the rate: such a port hardly waits itself, and makes others wait */
    SWITCH_X = 0xc738,
    SWITCH_IB = 0xcb20,
    SWITCH_IB_2 = 0xcf08,
};

const char *link_measure_name(enum link_measure measure)
{
    static const char *const names[] = {"wait", "discards", "traffic"};
    return names[measure];
}

/* What the port could have sent in one tick of PortXmitWait. ibdiagnet's manual gives it for
 * NVIDIA's switches. Other devices are taken to count like Quantum, whose tick is the shorter. */
static double bytes_per_tick(const struct link_end *end, struct topo_rate rate)
{
    bool is_older = end->model == SWITCH_X || end->model == SWITCH_IB || end->model == SWITCH_IB_2;
    return end->is_switch && is_older ? 32.0 * rate.width : 8;
}

bool link_wait_is_capped(const struct link_end *end)
{
    return link_saturated(end) & 1u << COUNTER_WAIT;
}

struct port_load link_load_of(const struct link *link, int end, const struct link_totals *rise,
                              int64_t ms)
{
    const struct link_end *sender = &link->ends[end];
    double room = 125.0 * (double)topo_rate_mbps(rise->rate) * (double)ms; /* in bytes */
    struct port_load load = {NAN, NAN, rise->discards[end]};
    if (room <= 0 || (rise->unread >> end & 1 &&
                      (rise->state == LINK_IS_UP || rise->state == LINK_IS_UNREACHABLE)))
        return load;
    double waited = (double)rise->wait[end] * bytes_per_tick(sender, rise->rate);
    if (waited > 0 || !link_wait_is_capped(sender))
        load.wait = (float)MIN(100 * waited / room, 100);
    if (rise->sent[end] || !(link_saturated(sender) & 1u << COUNTER_SENT))
        load.traffic = (float)MIN(100 * 4.0 * (double)rise->sent[end] / room, 100);
    return load;
}

/* How likely a port is to hold up those before it; zero if it does not. */
static float pressure_of(const struct port_load *load)
{
    return load->is_congested              ? 100 + load->wait
           : load->traffic >= FULL_PERCENT ? load->traffic
                                           : 0;
}

bool link_load_is_busy(const struct port_load *load)
{
    return pressure_of(load) > 0;
}

/* A port waits for room in the next switch, which has none while its own exits are held up. */
static uint32_t find_origin(const struct link_router *router, struct port_load *loads,
                            uint32_t place)
{
    struct port_load *load = &loads[place];
    if (load->origin != UNTRACED)
        return load->origin;
    load->origin = place; /* which also ends a circle of waiting ports */
    struct places next = load->is_congested ? link_places_after(router, place) : (struct places){0};
    uint32_t worst = place;
    float most = 0;
    LIST_EACH(each, &next) {
        worst = pressure_of(&loads[*each]) > most ? *each : worst;
        most = MAX(most, pressure_of(&loads[*each]));
    }
    free(next.items);
    return load->origin = find_origin(router, loads, worst);
}

static int compare_congestion(const void *a, const void *b)
{
    const struct congestion *x = a, *y = b;
    return (x->wait < y->wait) - (x->wait > y->wait)
               ?: (x->spread < y->spread) - (x->spread > y->spread)
               ?: (x->origin > y->origin) - (x->origin < y->origin);
}

static void gather_congestion(const struct link_router *router, struct link_loads *loads)
{
    size_t places = 2 * loads->table->count;
    AUTO_FREE struct congestion *by_origin = xcalloc(places + 1, sizeof *by_origin);
    for (uint32_t place = 0; place < places; place++) {
        const struct port_load *load = &loads->of[place];
        if (!load->is_congested)
            continue;
        uint32_t origin = find_origin(router, loads->of, place);
        struct congestion *congestion = &by_origin[origin];
        congestion->origin = origin;
        congestion->spread += place != origin;
        congestion->wait = MAX(congestion->wait, load->wait);
        congestion->since_ms = MIN(congestion->since_ms ?: INT64_MAX, load->since_ms);
    }
    for (size_t place = 0; place < places; place++)
        if (by_origin[place].since_ms)
            *LIST_ADD(&loads->congestion) = by_origin[place];
    LIST_SORT(&loads->congestion, compare_congestion);
}

struct link_loads link_loads_between(const struct link_router *router, const struct link_poll *from,
                                     const struct link_poll *to, int congested_percent,
                                     const struct link_loads *before)
{
    const struct link_table *table = router->table;
    if (!from->time_ms || to->time_ms <= from->time_ms)
        return (struct link_loads){0};
    struct link_loads loads = {table, from->time_ms, to->time_ms,
                               xcalloc(2 * table->count + 1, sizeof *loads.of)};
    LIST_EACH(link, table) {
        struct link_totals rise =
            link_totals_between(link_poll_find(from, link), link_poll_find(to, link));
        const struct port_load *earlier = link_loads_find(before, link);
        for (int end = 0; end < 2; end++) {
            struct port_load *load = &loads.of[2 * (link - table->items) + end];
            *load = link_load_of(link, end, &rise, to->time_ms - from->time_ms);
            load->is_congested = load->wait >= (float)congested_percent;
            loads.unread += isnan(load->wait) && link->state == LINK_IS_UP;
            load->origin = UNTRACED;
            load->since_ms =
                earlier && earlier[end].is_congested ? earlier[end].since_ms : from->time_ms;
        }
    }
    gather_congestion(router, &loads);
    return loads;
}

void link_loads_free(struct link_loads *loads)
{
    free(loads->of);
    free(loads->congestion.items);
}

const struct port_load *link_loads_find(const struct link_loads *loads, const struct link *link)
{
    const struct link *same = loads && loads->of ? link_table_match(loads->table, link) : NULL;
    return same ? &loads->of[2 * (same - loads->table->items)] : NULL;
}

static double measure_of(const struct port_load *load, enum link_measure measure)
{
    double value = measure == BY_WAIT      ? load->wait
                   : measure == BY_TRAFFIC ? load->traffic
                                           : (double)load->discards;
    return isnan(value) ? -1 : value;
}

struct ranked {
    double value;
    size_t position;
    const struct link *link;
};

static int compare_ranked(const void *a, const void *b)
{
    const struct ranked *x = a, *y = b;
    return (x->value < y->value) - (x->value > y->value)
               ?: (x->position > y->position) - (x->position < y->position);
}

void link_loads_rank(const struct link_loads *loads, enum link_measure measure,
                     const struct link **links, size_t count)
{
    AUTO_FREE struct ranked *all = xcalloc(count + 1, sizeof *all);
    for (size_t i = 0; i < count; i++) {
        const struct port_load *load = link_loads_find(loads, links[i]);
        all[i] = (struct ranked){
            load ? MAX(measure_of(&load[0], measure), measure_of(&load[1], measure)) : -1, i,
            links[i]};
    }
    qsort(all, count, sizeof *all, compare_ranked);
    for (size_t i = 0; i < count; i++)
        links[i] = all[i].link;
}

json_t *link_percent_json(double percent)
{
    return isnan(percent) ? json_null() : json_real((int)(percent * 10 + 0.5) / 10.0);
}

json_t *link_period_json(const struct link_loads *loads)
{
    if (!loads || !loads->of)
        return json_null();
    return json_pack("{sI ss ss so}", "unread_ports", (json_int_t)loads->unread, "from",
                     clock_format(loads->from_ms).text, "to", clock_format(loads->to_ms).text,
                     "seconds", json_seconds(loads->to_ms - loads->from_ms));
}

static json_t *name_place(const struct link_loads *loads, uint32_t place)
{
    return json_text(link_end_name(link_end_at_place(loads->table, place)).text);
}

static json_t *describe_load(const struct link_loads *loads, const struct port_load *load)
{
    const struct link_end *end = link_end_at_place(loads->table, load - loads->of);
    return json_pack("{so so sI sb sb so}", "wait_percent", link_percent_json(load->wait),
                     "traffic_percent", link_percent_json(load->traffic), "discards",
                     (json_int_t)load->discards, "wait_is_capped", link_wait_is_capped(end),
                     "congested", load->is_congested, "starts_at",
                     load->origin == UNTRACED ? json_null() : name_place(loads, load->origin));
}

void link_add_load(const struct link_loads *loads, const struct link *link, json_t *described)
{
    const struct port_load *load = link_loads_find(loads, link);
    JSON_EACH(end, json_object_get(described, "ends"))
        json_object_set_new(end, "load",
                            load ? describe_load(loads, &load[end_index]) : json_null());
}

json_t *link_congestion_json(const struct link_loads *loads, const struct congestion *congestion)
{
    return json_pack("{so so so so sI ss}", "port", name_place(loads, congestion->origin), "link",
                     json_text(link_name(link_at_place(loads->table, congestion->origin)).text),
                     "wait_percent", link_percent_json(congestion->wait), "traffic_percent",
                     link_percent_json(loads->of[congestion->origin].traffic), "spread",
                     (json_int_t)congestion->spread, "since",
                     clock_format(congestion->since_ms).text);
}
