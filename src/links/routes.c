/* Follows the forwarding tables, to find who sends to whom over a link. */
#include "smwarden/links/graph.h"

#include <strings.h>

/* An adapter's port that is up. */
struct endpoint {
    const struct link *link;
    int at_switch;
    char *host; /* its host_key */
    /* If routes to it use the link: by switch, whether the route from there does. Else NULL. */
    bool *senders;
};

struct tracing {
    const struct link_graph *graph;
    const uint8_t **rows; /* by switch: its forwarding table, or NULL */
    size_t lid_count;
    const struct link *link;
    LIST(struct endpoint) endpoints; /* by host */
};

static int compare_endpoints(const void *a, const void *b)
{
    return strcmp(((const struct endpoint *)a)->host, ((const struct endpoint *)b)->host);
}

static int compare_port_number(const void *key, const void *port)
{
    return *(const uint8_t *)key - ((const struct link_port *)port)->near->port;
}

static const struct link_port *next_hop(const struct tracing *t, int index, uint16_t lid)
{
    if (!t->rows[index] || lid >= t->lid_count)
        return NULL;
    return LIST_SEARCH(&t->graph->switches.items[index], &t->rows[index][lid], compare_port_number);
}

static bool crosses(const struct tracing *t, int index, uint16_t lid)
{
    for (int hops = 0; hops < ROUTE_MAX_HOPS && index >= 0; hops++) {
        const struct link_port *port = next_hop(t, index, lid);
        if (!port || port->link == t->link)
            return port;
        index = port->far_switch;
    }
    return false;
}

static void add_host(struct hostlist *hosts, const struct endpoint *endpoint)
{
    if (*endpoint->link->host)
        hostlist_add(hosts, endpoint->link->host);
}

json_t *link_hosts_json(struct hostlist *hosts)
{
    AUTO_BUF struct buf text = {0};
    hostlist_compress(hosts, &text);
    return json_text(buf_text(&text));
}

/* The routes that leave by one end. Returns how many pairs of ports they join. */
static size_t trace_direction(struct tracing *t, const struct link_end *from, json_t *directions,
                              struct hostlist *all)
{
    int index = link_graph_find(t->graph, from->guid);
    size_t switches = t->graph->switches.count, paths = 0;
    AUTO_FREE bool *sends = xcalloc(t->endpoints.count + 1, sizeof *sends);
    AUTO_HOSTLIST struct hostlist sources = {0}, targets = {0};
    LIST_EACH(target, &t->endpoints) {
        uint16_t lid = target->link->ends[1].lid;
        const struct link_port *port = next_hop(t, index, lid);
        if (!port || port->near != from || target->senders)
            continue;
        target->senders = xcalloc(switches, sizeof *target->senders);
        for (size_t i = 0; i < switches; i++)
            target->senders[i] = crosses(t, (int)i, lid);
        size_t before = paths;
        LIST_EACH(source, &t->endpoints) {
            bool uses = source != target && target->senders[source->at_switch];
            sends[source - t->endpoints.items] |= uses;
            paths += uses;
        }
        if (paths > before)
            add_host(&targets, target);
    }
    LIST_EACH(source, &t->endpoints)
        if (sends[source - t->endpoints.items])
            add_host(&sources, source);
    json_array_append_new(directions,
                          json_pack("{so so so sI}", "leaves", json_text(link_end_name(from).text),
                                    "from", link_hosts_json(&sources), "to",
                                    link_hosts_json(&targets), "paths", (json_int_t)paths));
    LIST_EACH(name, &targets)
        hostlist_add(all, *name);
    if (link_joins_switches(t->link))
        LIST_EACH(name, &sources)
            hostlist_add(all, *name);
    return paths;
}

static bool job_uses(const struct tracing *t, const struct hostlist *hosts)
{
    LIST(const struct endpoint *) own = {0};
    const struct endpoint *end = t->endpoints.items + t->endpoints.count;
    bool uses = false;
    LIST_EACH(host, hosts) {
        AUTO_FREE char *key = host_key(*host);
        const struct endpoint *at =
            LIST_SEARCH(&t->endpoints, &(struct endpoint){.host = key}, compare_endpoints);
        while (at && at > t->endpoints.items && text_equal(at[-1].host, key))
            at--;
        for (; at && at < end && text_equal(at->host, key); at++)
            *LIST_ADD(&own) = at;
    }
    LIST_EACH(target, &own)
        for (size_t i = 0; (*target)->senders && i < own.count && !uses; i++)
            uses = (*target)->senders[own.items[i]->at_switch];
    free(own.items);
    return uses;
}

static json_t *jobs_using(const struct tracing *t, const json_t *jobs)
{
    json_t *ids = json_array();
    JSON_EACH(job, jobs) {
        AUTO_HOSTLIST struct hostlist hosts = {0};
        if (t->endpoints.count &&
            hostlist_expand(json_get_text(job, "hosts"), UINT16_MAX + 1, &hosts, NULL) &&
            job_uses(t, &hosts))
            json_array_append(ids, json_object_get(job, "id"));
    }
    return ids;
}

json_t *link_routes(const struct link_graph *graph, const struct fabric_tables *tables,
                    const struct link *link, const json_t *jobs)
{
    AUTO_FREE const uint8_t **rows = xcalloc(graph->switches.count, sizeof *rows);
    for (size_t i = 0; i < graph->switches.count; i++)
        rows[i] = tables_routes(tables, graph->switches.items[i].guid);
    struct tracing t = {graph, rows, tables->lid_count, link};
    LIST_EACH(each, graph->table)
        if (!link_joins_switches(each) && each->ends[1].lid)
            *LIST_ADD(&t.endpoints) = (struct endpoint){
                each, link_graph_find(graph, each->ends[0].guid), host_key(each->host)};
    LIST_SORT(&t.endpoints, compare_endpoints);
    AUTO_HOSTLIST struct hostlist hosts = {0};
    json_t *directions = json_array();
    size_t paths = 0;
    for (int end = 0; end < 2 && link->ends[end].is_switch; end++)
        paths += trace_direction(&t, &link->ends[end], directions, &hosts);
    json_t *routes =
        json_pack("{so sI so so}", "hosts", link_hosts_json(&hosts), "paths", (json_int_t)paths,
                  "jobs", jobs_using(&t, jobs), "directions", directions);
    LIST_EACH(endpoint, &t.endpoints) {
        free(endpoint->senders);
        free(endpoint->host);
    }
    free(t.endpoints.items);
    return routes;
}
