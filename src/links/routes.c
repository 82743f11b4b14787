#include "smwarden/links/routes.h"

#include "smwarden/qos/jobs.h"

static int compare_endpoints(const void *a, const void *b)
{
    return strcmp(((const struct endpoint *)a)->host, ((const struct endpoint *)b)->host);
}

static int compare_places(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

static void add_endpoint(struct link_router *router, const struct link *link, int at_switch)
{
    const struct table_port *port =
        router->tables && link_is_up(link) ? tables_port(router->tables, link->ends[1].guid) : NULL;
    bool is_routed = port && port->lid && port->switch_guid == link->ends[0].guid;
    *LIST_ADD(&router->endpoints) =
        (struct endpoint){host_key(link->host), link, is_routed ? at_switch : -1,
                          is_routed ? port->lid : 0, is_routed ? port->lmc : 0};
}

struct link_router link_router_of(const struct link_table *table, const struct fabric_map *map,
                                  const struct fabric_tables *tables)
{
    struct link_router router = {table, map, tables,
                                 xcalloc(map->switches.count + 1, sizeof *router.switches),
                                 xcalloc(2 * table->count + 1, sizeof *router.switch_at)};
    for (size_t i = 0; i < map->switches.count; i++) {
        router.switches[i].row = tables ? tables_routes(tables, map->switches.items[i].guid) : NULL;
        memset(router.switches[i].places, -1, sizeof router.switches[i].places);
    }
    for (size_t place = 0; place < 2 * table->count; place++) {
        const struct link_end *end = link_end_at_place(table, place);
        int at = router.switch_at[place] = end->is_switch ? map_find_switch(map, end->guid) : -1;
        if (at >= 0)
            router.switches[at].places[end->port] = (int)place;
        if (!end->is_switch)
            add_endpoint(&router, link_at_place(table, place), router.switch_at[place ^ 1]);
    }
    LIST_SORT(&router.endpoints, compare_endpoints);
    return router;
}

void link_router_free(struct link_router *router)
{
    LIST_EACH(endpoint, &router->endpoints)
        free(endpoint->host);
    free(router->endpoints.items);
    free(router->switches);
    free(router->switch_at);
}

static int exit_to(const struct link_router *router, int at, unsigned lid)
{
    const uint8_t *row = router->switches[at].row;
    return row && lid < router->tables->lid_count ? row[lid] : NO_ROUTE;
}

/* Follows routes, and marks the places that they cross. */
struct marking {
    const struct link_router *router;
    unsigned lid;
    unsigned *passed; /* by switch: the LID whose route from there has been marked */
    bool *is_marked;  /* by place */
    struct places places;
};

static void mark(struct marking *marking, int place)
{
    if (place >= 0 && !marking->is_marked[place]) {
        marking->is_marked[place] = true;
        *LIST_ADD(&marking->places) = place;
    }
}

static int mark_exit(int at, void *context)
{
    struct marking *marking = context;
    int exit =
        marking->passed[at] == marking->lid ? NO_ROUTE : exit_to(marking->router, at, marking->lid);
    marking->passed[at] = marking->lid;
    mark(marking, marking->router->switches[at].places[exit]);
    return exit;
}

typedef LIST(const struct endpoint *) endpoint_list;

static endpoint_list endpoints_of(const struct link_router *router, const char *hostlist,
                                  struct hostlist *unknown)
{
    AUTO_HOSTLIST struct hostlist keys = {0};
    const struct endpoint *first = router->endpoints.items, *end = first + router->endpoints.count;
    endpoint_list found = {0};
    hostlist_expand(hostlist, JOB_HOST_LIMIT, &keys, NULL);
    hostlist_to_keys(&keys);
    LIST_EACH(key, &keys) {
        const struct endpoint *at =
            LIST_SEARCH(&router->endpoints, &(struct endpoint){*key}, compare_endpoints);
        if (!at && unknown)
            hostlist_add(unknown, *key);
        while (at && at > first && text_equal(at[-1].host, *key))
            at--;
        for (; at && at < end && text_equal(at->host, *key); at++)
            *LIST_ADD(&found) = at;
    }
    return found;
}

/* A host sends nothing to itself over the fabric. */
struct source {
    int at_switch;
    const char *only_host; /* NULL if there are several on that switch */
};

static void mark_routes(struct marking *marking, const endpoint_list *endpoints)
{
    const struct link_router *router = marking->router;
    AUTO_FREE size_t *numbers = xcalloc(router->map->switches.count + 1, sizeof *numbers);
    LIST(struct source) sources = {0};
    LIST_EACH(each, endpoints) {
        int at = (*each)->at_switch;
        if (at >= 0 && !numbers[at]) {
            *LIST_ADD(&sources) = (struct source){at, (*each)->host};
            numbers[at] = sources.count;
        } else if (at >= 0 &&
                   !text_equal(sources.items[numbers[at] - 1].only_host, (*each)->host)) {
            sources.items[numbers[at] - 1].only_host = NULL;
        }
    }
    LIST_EACH(each, endpoints) {
        const struct endpoint *target = *each;
        for (unsigned i = 0; target->lid && i < 1u << target->lmc; i++) {
            marking->lid = target->lid + i;
            LIST_EACH(source, &sources)
                if (!text_equal(source->only_host, target->host))
                    map_follow(router->map, source->at_switch, mark_exit, marking);
        }
    }
    free(sources.items);
}

struct places link_places_among(const struct link_router *router, const char *hostlist,
                                struct hostlist *unknown)
{
    AUTO_FREE unsigned *passed = xcalloc(router->map->switches.count + 1, sizeof *passed);
    AUTO_FREE bool *is_marked = xcalloc(2 * router->table->count + 1, sizeof *is_marked);
    struct marking marking = {router, 0, passed, is_marked};
    endpoint_list endpoints = endpoints_of(router, hostlist, unknown);
    LIST_EACH(each, &endpoints)
        for (int end = 0; end < 2; end++)
            mark(&marking, 2 * (int)((*each)->link - router->table->items) + end);
    mark_routes(&marking, &endpoints);
    free((void *)endpoints.items);
    LIST_SORT(&marking.places, compare_places);
    return marking.places;
}

struct places link_places_after(const struct link_router *router, size_t place)
{
    int near = router->switch_at[place], far = router->switch_at[place ^ 1];
    int port = link_end_at_place(router->table, place)->port;
    bool takes_any = near < 0 || !router->switches[near].row, is_used[UINT8_MAX + 1] = {0};
    struct places places = {0};
    if (far < 0)
        return places;
    LIST_EACH(target, &router->endpoints)
        for (unsigned i = 0; !takes_any && target->lid && i < 1u << target->lmc; i++)
            if (exit_to(router, near, target->lid + i) == port)
                is_used[exit_to(router, far, target->lid + i)] = true;
    for (int exit = 1; exit <= UINT8_MAX; exit++) {
        int next = router->switches[far].places[exit];
        if ((takes_any || is_used[exit]) && next >= 0 && (size_t)next != (place ^ 1))
            *LIST_ADD(&places) = next;
    }
    return places;
}

struct crossing {
    const struct link_router *router;
    int place;
    unsigned lid;
    bool is_crossed;
};

static int watch_exit(int at, void *context)
{
    struct crossing *crossing = context;
    int exit = exit_to(crossing->router, at, crossing->lid);
    crossing->is_crossed |= crossing->router->switches[at].places[exit] == crossing->place;
    return exit;
}

/* Marks the endpoints whose route to the target crosses the place, and counts them. */
static size_t mark_senders(const struct link_router *router, int place,
                           const struct endpoint *target, bool *sends)
{
    AUTO_FREE bool *crosses = xcalloc(router->map->switches.count, sizeof *crosses);
    size_t count = 0;
    for (int at = 0; at < (int)router->map->switches.count; at++) {
        struct crossing crossing = {router, place, target->lid};
        map_follow(router->map, at, watch_exit, &crossing);
        crosses[at] = crossing.is_crossed;
    }
    LIST_EACH(source, &router->endpoints) {
        bool uses = source != target && source->at_switch >= 0 && crosses[source->at_switch];
        sends[source - router->endpoints.items] |= uses;
        count += uses;
    }
    return count;
}

static void add_host(struct hostlist *hosts, const struct endpoint *endpoint)
{
    if (*endpoint->link->host)
        hostlist_add(hosts, endpoint->link->host);
}

/* Returns how many pairs of ports the routes that leave by that place join. */
static size_t trace_direction(const struct link_router *router, int place, json_t *directions,
                              struct hostlist *all)
{
    const struct link_end *from = link_end_at_place(router->table, place);
    int at = router->switch_at[place];
    size_t paths = 0;
    AUTO_FREE bool *sends = xcalloc(router->endpoints.count + 1, sizeof *sends);
    AUTO_HOSTLIST struct hostlist sources = {0}, targets = {0};
    LIST_EACH(target, &router->endpoints) {
        bool leaves = at >= 0 && target->lid && exit_to(router, at, target->lid) == from->port;
        size_t senders = leaves ? mark_senders(router, place, target, sends) : 0;
        paths += senders;
        if (senders)
            add_host(&targets, target);
    }
    LIST_EACH(source, &router->endpoints)
        if (sends[source - router->endpoints.items])
            add_host(&sources, source);
    json_array_append_new(directions,
                          json_pack("{so so so sI}", "leaves", json_text(link_end_name(from).text),
                                    "from", link_hosts_json(&sources), "to",
                                    link_hosts_json(&targets), "paths", (json_int_t)paths));
    LIST_EACH(name, &targets)
        hostlist_add(all, *name);
    if (link_joins_switches(link_at_place(router->table, place)))
        LIST_EACH(name, &sources)
            hostlist_add(all, *name);
    return paths;
}

json_t *link_routes(const struct link_router *router, const struct link *link)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    json_t *directions = json_array();
    size_t paths = 0;
    for (int end = 0; end < 2 && link->ends[end].is_switch; end++)
        paths += trace_direction(router, 2 * (int)(link - router->table->items) + end, directions,
                                 &hosts);
    return json_pack("{so sI so}", "hosts", link_hosts_json(&hosts), "paths", (json_int_t)paths,
                     "directions", directions);
}
