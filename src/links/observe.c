/* Brings the table's links, their states and their names into line with the fabric. */
#include "smwarden/inventory/inventory.h"
#include "smwarden/links/verdict.h"
#include "smwarden/topology/edit.h"

#include "smwarden/topology/links.h"
#include "smwarden/topology/names.h"

/* Every end of some links, sorted by link_compare. */
struct ends {
    const struct link_end **items;
    size_t count, capacity;
};

static int compare_ends(const void *a, const void *b)
{
    return link_compare(*(const struct link_end *const *)a, *(const struct link_end *const *)b);
}

static struct ends index_ends(const struct link_table *table)
{
    struct ends ends = {0};
    LIST_EACH(link, table)
        for (int end = 0; end < 2; end++)
            *LIST_ADD(&ends) = &link->ends[end];
    LIST_SORT(&ends, compare_ends);
    return ends;
}

static bool shares_an_end(const struct ends *ends, const struct link *link)
{
    const struct link_end *near = &link->ends[0], *far = &link->ends[1];
    return LIST_SEARCH(ends, &near, compare_ends) || LIST_SEARCH(ends, &far, compare_ends);
}

static const struct map_port *own_port(const struct fabric_map *map, int index)
{
    return &map->ports.items[map->switches.items[index].links[0].to_port];
}

static void place_end(struct link_end *end, uint64_t guid, int port, bool is_switch)
{
    end->guid = guid;
    end->port = port;
    end->is_switch = is_switch;
    TEXT_COPY(end->name, text_guid(guid).text);
}

static void take_switch(struct link_end *end, const struct fabric_map *map, int index, int port)
{
    place_end(end, map->switches.items[index].guid, port, true);
    end->lid = own_port(map, index)->lid;
    end->model = own_port(map, index)->device_id;
}

/* False if the port leads nowhere, or the link is listed from its other end. */
static bool read_link(const struct fabric_map *map, int index, int port, struct link *link)
{
    const struct map_link *cable = &map->switches.items[index].links[port];
    *link = (struct link){.rate = cable->rate};
    link->state =
        cable->state == PORT_INIT || cable->state == PORT_ARMED ? LINK_IS_INIT : LINK_IS_UP;
    link->marks = cable->state == PORT_ARMED ? MARK_ARMED : 0;
    take_switch(&link->ends[0], map, index, port);
    if (cable->to_switch >= 0) {
        take_switch(&link->ends[1], map, cable->to_switch, cable->far_port);
        return link_compare(&link->ends[0], &link->ends[1]) < 0;
    }
    if (cable->to_port < 0)
        return false;
    const struct map_port *far = &map->ports.items[cable->to_port];
    place_end(&link->ends[1], far->guid, far->number, false);
    link->ends[1].lid = far->state == PORT_ACTIVE ? far->lid : 0;
    link->ends[1].model = far->device_id;
    link->rate = topo_rate_lower(cable->rate, far->rate);
    return true;
}

static struct link_table links_of(const struct fabric_map *map, int64_t now_ms)
{
    struct link_table found = {0};
    for (int index = 0; index < (int)map->switches.count; index++) {
        for (int port = 1; port <= map->switches.items[index].port_count; port++) {
            struct link link;
            if (!read_link(map, index, port, &link))
                continue;
            link.best = link.rate;
            link.since_ms = now_ms;
            *LIST_ADD(&found) = link;
        }
    }
    LIST_SORT(&found, link_compare);
    return found;
}

void link_set_state(struct link_table *table, struct link *link, enum link_presence state,
                    int64_t now_ms)
{
    if (state > LINK_IS_INIT && link_is_switched_off(link))
        state = LINK_IS_DISABLED;
    if (state == link->state)
        return;
    /* A poll since the walk before this one may have found the same drop in the counter. */
    bool is_news = link_is_up(link) && link->counted_ms <= table->head.mapped_ms;
    if (is_news && (state == LINK_IS_DOWN || state == LINK_IS_DISABLED))
        link->drops_ahead += link->drops_ahead < UINT8_MAX;
    if (is_news && state == LINK_IS_DOWN)
        link_count_drops(table, link, 1);
    if (link->state != LINK_IS_UNREACHABLE)
        link->marks = (link->marks & ~MARK_WAS_UP) | (link->state == LINK_IS_UP ? MARK_WAS_UP : 0);
    link->was_away |= state > LINK_IS_INIT;
    link->excused &= state > LINK_IS_INIT;
    link->state = state;
    link->since_ms = now_ms;
}

static void update_present(struct link_table *table, struct link *link, const struct link *found,
                           int64_t now_ms)
{
    for (int end = 0; end < 2; end++) {
        link->ends[end].lid = found->ends[end].lid;
        link->ends[end].model = found->ends[end].model;
        link->ends[end].lost_ms = 0;
    }
    link->marks = (link->marks & LASTING_MARKS) | found->marks;
    if (found->rate.width)
        link->rate = found->rate;
    link->best = topo_rate_higher(link->best, link->rate);
    link_set_state(table, link, found->state, now_ms);
}

/* The PortState at that end, or zero if it cannot be seen. */
static int look_at_end(struct link_end *end, const struct fabric_map *map, int64_t now_ms,
                       bool *is_disabled)
{
    int index = end->is_switch ? map_find_switch(map, end->guid) : -1;
    end->lid = index >= 0 ? own_port(map, index)->lid : 0;
    if (index >= 0)
        end->lost_ms = 0;
    else if (end->is_switch && map->whole && !end->lost_ms)
        end->lost_ms = now_ms;
    const struct map_switch *node = index >= 0 ? &map->switches.items[index] : NULL;
    if (!node || end->port > node->port_count)
        return 0;
    *is_disabled |= node->links[end->port].is_disabled;
    return node->links[end->port].state;
}

/* A lost MAD must not pass for a lost link, so only a port that says so is down. */
static void update_absent(struct link_table *table, struct link *link, const struct fabric_map *map,
                          int64_t now_ms)
{
    bool is_disabled = false;
    int near = look_at_end(&link->ends[0], map, now_ms, &is_disabled),
        far = look_at_end(&link->ends[1], map, now_ms, &is_disabled), state = near ?: far;
    link->marks = (link->marks & LASTING_MARKS) | (state > PORT_DOWN ? MARK_MUTE : 0) |
                  (state == PORT_ARMED ? MARK_ARMED : 0);
    if (is_disabled)
        link->marks |= MARK_SWITCHED_OFF;
    if (link->ends[0].lost_ms || link->ends[1].lost_ms)
        link->marks |= MARK_RESTARTED; /* its counters may be unknown, or cleared by others too */
    if (state == PORT_DOWN)
        link_set_state(table, link, LINK_IS_DOWN, now_ms);
    else if (state)
        link_set_state(table, link, state == PORT_ACTIVE ? LINK_IS_UP : LINK_IS_INIT, now_ms);
    else if (map->whole)
        link_set_state(table, link, LINK_IS_UNREACHABLE, now_ms);
}

/* A cable whose far end has never answered can be stuck like any other. */
static void add_unanswered(struct link_table *table, const struct link_table *absent,
                           const struct fabric_map *map, int64_t now_ms)
{
    LIST_EACH(node, &map->switches)
        for (int port = 1; port <= node->port_count; port++) {
            const struct map_link *cable = &node->links[port];
            struct link link = {.state = LINK_IS_INIT,
                                .since_ms = now_ms,
                                .marks = MARK_MUTE,
                                .ends[1].name = LINK_NO_ANSWER};
            if (cable->state != PORT_INIT || cable->to_switch >= 0 || cable->to_port >= 0 ||
                link_table_at(absent, (struct location){node->guid, port}))
                continue;
            take_switch(&link.ends[0], map, (int)(node - map->switches.items), port);
            *LIST_ADD(table) = link;
        }
}

void link_table_observe(struct link_table *table, const struct fabric_map *map, int64_t walked_ms)
{
    struct link_table found = links_of(map, walked_ms);
    struct ends in_use = index_ends(&found);
    struct link_table absent = {0};
    LIST_EACH(link, table) {
        struct link *same = link_table_match(&found, link);
        if (same) {
            update_present(table, link, same, walked_ms);
            *same = *link;
        } else if (!shares_an_end(&in_use, link)) {
            update_absent(table, link, map, walked_ms);
            if (link->ends[1].guid || link->state == LINK_IS_INIT)
                *LIST_ADD(&absent) = *link;
        }
    }
    free(in_use.items);
    LIST_EACH(link, &absent)
        *LIST_ADD(&found) = *link;
    add_unanswered(&found, &absent, map, walked_ms);
    link_table_free(&absent);
    LIST_SORT(&found, link_compare);
    found.head = table->head;
    found.head.mapped_ms = walked_ms;
    free(table->items);
    *table = found;
}

static void copy_name(char name[LINK_NAME_SIZE], const char *text)
{
    text_copy(name, LINK_NAME_SIZE, text);
    text_make_printable(name);
}

/* The port in the topology at which the same link begins, or NULL. */
static const struct topo_port *find_in(const struct topology *topology, const struct link *link)
{
    const struct topo_node *node = topo_find(topology, link->ends[0].guid);
    if (!node || link->ends[0].port > node->port_count)
        return NULL;
    const struct topo_port *port = &node->ports[link->ends[0].port];
    return port->peer && topo_end_guid(port->peer, port->peer_port) == link->ends[1].guid ? port
                                                                                          : NULL;
}

static void name_link(struct link *link, const struct topology *topology)
{
    for (struct link_end *end = link->ends; end < link->ends + 2; end++) {
        const struct topo_node *node = end->is_switch ? topo_find(topology, end->guid) : NULL;
        if (!node)
            continue;
        copy_name(end->name, node->name);
        /* A top switch that has lost links joins nothing, and so passes for an empty leaf. */
        end->tier = MIN(MAX(node->tier, node->idle ? end->tier : 0), UINT8_MAX);
    }
    const struct topo_port *port = find_in(topology, link);
    /* An adapter has its factory's description while its host boots. */
    if (!port || link_joins_switches(link) || (*link->host && !port->peer->host))
        return;
    const struct topo_node *adapter = port->peer;
    copy_name(link->ends[1].name, adapter->host ? topo_label(adapter) : adapter->name);
    copy_name(link->host, adapter->host ? adapter->host->name : "");
}

/* The accepted cable that the link is, also where a switch has been replaced; or NULL. */
static const struct topo_port *accepted_cable(const struct blob *inventory,
                                              const struct topo_replacements *replacements,
                                              const struct link *link)
{
    const struct topology *accepted = inventory_view(inventory, VIEW_ACCEPTED),
                          *present = inventory_view(inventory, VIEW_PRESENT);
    struct link former = *link;
    for (struct link_end *end = former.ends; end < former.ends + 2 && end->is_switch; end++) {
        const struct topo_node *node = topo_find(present, end->guid),
                               *old = node ? topo_replacement_of(replacements, node) : NULL;
        end->guid = old ? old->guid : end->guid;
    }
    return find_in(accepted, &former);
}

/* A link is held to its accepted rate, or to the best since. Accepting everything does not vouch
 * for one that has always been slower than its neighbours. */
static void expect_rate(struct link *link, const struct topo_port *cable, bool is_news,
                        bool all_is_news)
{
    if ((is_news && cable->singled_out) ||
        (all_is_news && topo_rate_below(cable->rate, link->best)))
        link->best = link->accepted = topo_rate_higher(cable->rate, link->rate);
    else if (!link->accepted.width)
        link->best = topo_rate_higher(link->best, cable->rate);
}

static bool has_cable_at(const struct topology *topology, const struct link *link)
{
    for (const struct link_end *end = link->ends; end < link->ends + 2; end++) {
        const struct topo_node *node = topo_find(topology, end->guid);
        if (node && end->port <= node->port_count && node->ports[end->port].peer)
            return true;
    }
    return false;
}

/* It led to a switch whose successor has been accepted, and that one's cable is expected instead.
 */
static bool is_superseded(const struct topology *accepted, const struct link *link)
{
    bool has_left = !topo_find(accepted, link->ends[0].guid) ||
                    (link_joins_switches(link) && !topo_find(accepted, link->ends[1].guid));
    return has_left && has_cable_at(accepted, link);
}

static void follow_acceptance(struct link_table *table, const struct blob *inventory)
{
    const struct topology *accepted = inventory_view(inventory, VIEW_ACCEPTED);
    const struct inventory_head *head = &inventory_of(inventory)->head;
    AUTO_REPLACEMENTS struct topo_replacements replacements =
        topo_find_replacements(accepted, inventory_view(inventory, VIEW_PRESENT));
    bool is_news = head->accepted_ms > table->head.accepted_ms,
         all_is_news = head->accepted_all_ms > table->head.accepted_ms;
    size_t kept = 0;
    LIST_EACH(link, table) {
        const struct topo_port *cable = accepted_cable(inventory, &replacements, link);
        if (cable && cable->rate.width)
            expect_rate(link, cable, is_news, all_is_news);
        bool is_meant_gone = is_news && !has_cable_at(accepted, link) &&
                             !has_cable_at(inventory_view(inventory, VIEW_CABLED), link);
        link->marks &= is_meant_gone ? ~MARK_WAS_UP : ~0;
        if (is_meant_gone && link_is_lacking(link)) {
            link->excused = true;
            link_reset(link);
        }
        bool is_forgotten = all_is_news || (is_news && is_superseded(accepted, link));
        if (cable || !is_forgotten || link_is_up(link) || link->ordered_down ||
            link_is_drained(link))
            table->items[kept++] = *link;
    }
    table->count = kept;
    table->head.accepted_ms = MAX(table->head.accepted_ms, head->accepted_ms);
}

struct link_table link_table_of(const struct topology *topology, bool with_adapters, int64_t now_ms)
{
    AUTO_LINKS struct topo_links cables = topo_list_links(topology);
    struct link_table table = {0};
    LIST_EACH(cable, &cables) {
        bool is_wanted = cable->nodes[1]->kind == TOPO_SWITCH ||
                         (with_adapters && cable->nodes[1]->kind == TOPO_ADAPTER);
        if (cable->nodes[0]->kind != TOPO_SWITCH || !is_wanted)
            continue;
        struct link *link = LIST_ADD(&table);
        *link = (struct link){.since_ms = now_ms, .rate = cable->rate, .best = cable->rate};
        for (int end = 0; end < 2; end++) {
            place_end(&link->ends[end], cable->key.guids[end], cable->key.ports[end],
                      cable->nodes[end]->kind == TOPO_SWITCH);
            link->ends[end].model = (uint16_t)cable->nodes[end]->device_id;
        }
        name_link(link, topology);
    }
    return table;
}

static void add_missing(struct link_table *table, const struct topology *accepted, int64_t now_ms)
{
    AUTO_LINK_TABLE struct link_table expected = link_table_of(accepted, false, now_ms);
    struct ends in_use = index_ends(table);
    LIST_EACH(link, &expected)
        link->state = shares_an_end(&in_use, link) ? LINK_IS_UP : LINK_IS_DOWN;
    free(in_use.items);
    LIST_EACH(link, &expected)
        if (link->state == LINK_IS_DOWN)
            *LIST_ADD(table) = *link;
    LIST_SORT(table, link_compare);
}

void link_table_expect(struct link_table *table, const struct blob *inventory, int64_t now_ms)
{
    table->head.inventory_tag = blob_tag(inventory);
    if (!inventory)
        return;
    LIST_EACH(link, table)
        name_link(link, inventory_view(inventory, VIEW_PRESENT));
    if (!inventory_view(inventory, VIEW_ACCEPTED))
        return;
    follow_acceptance(table, inventory);
    add_missing(table, inventory_view(inventory, VIEW_ACCEPTED), now_ms);
}
