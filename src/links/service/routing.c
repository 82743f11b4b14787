/* Gets the forwarding tables and the jobs, as cheaply as they can be had. */
#include "state.h"

#include <pthread.h>

enum {
    /* Anybody may ask, so tables that we read serve for this many times as long as that took. */
    REUSE_FACTOR = 10
};

bool routing_is_current(const struct node *node)
{
    const struct heartbeat *leader = node_heartbeat(node, node->state->leader);
    return leader && leader->snapshot.tables &&
           leader->snapshot.tables == blob_tag(copies_find(node->copies, TABLES_REPLICA));
}

static struct blob *read_tables(const struct run *run, struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct blob *last;
    static int64_t read_at, serves_until;
    const struct fabric_map *map = run->in.map;
    struct fabric_tables tables;
    if (!map || !map->switches.count)
        return FAIL_NULL(error, "this member reaches no switch");
    pthread_mutex_lock(&lock);
    if (!last || clock_ms() >= serves_until || map->started >= read_at) {
        read_at = clock_ms();
        blob_replace(&last, tables_read(run->in.port, map, &run->cancelled, &tables, error)
                                ? tables_blob(&tables, error)
                                : NULL);
        serves_until = clock_ms() + REUSE_FACTOR * (clock_ms() - read_at);
    }
    struct blob *result = blob_ref(last);
    pthread_mutex_unlock(&lock);
    return result;
}

static json_t *jobs_over(const struct run *run, const struct link_router *router,
                         const struct link *link)
{
    json_auto_t *copy = blob_json(copies_find(&run->in.copies, JOBS_REPLICA));
    json_t *ids = json_array();
    JSON_EACH(job, json_object_get(copy, "jobs")) {
        struct places places = link_places_among(router, json_get_text(job, "hosts"), NULL);
        bool crosses = false;
        LIST_EACH(place, &places)
            crosses |= link_at_place(router->table, *place) == link;
        if (crosses)
            json_array_append(ids, json_object_get(job, "id"));
        free(places.items);
    }
    return ids;
}

void routing_describe(const struct run *run, bool is_current, const struct link_table *table,
                      const struct link *link, json_t *object)
{
    struct error error = {"the master is changing"};
    AUTO_BLOB struct blob *tables = is_current && run->in.map
                                        ? blob_ref(copies_find(&run->in.copies, TABLES_REPLICA))
                                        : read_tables(run, &error);
    if (!tables) {
        json_object_update_new(
            object, json_pack("{sn so}", "routes", "routes_error", json_text(error.text)));
        return;
    }
    AUTO_LINK_ROUTER struct link_router router = link_router_of(table, run->in.map, tables->value);
    json_t *routes = link_routes(&router, link);
    json_object_set_new(routes, "jobs", jobs_over(run, &router, link));
    json_object_set_new(object, "routes", routes);
}
