/* Pairs the plan's cables with the fabric's: first those that are right, then those that are nearly
 * so. What is left of the plan is missing, and what is left of the fabric is extra. */
#include "plan_ends.h"

#include "smwarden/topology/names.h"
#include "smwarden/topology/panel.h"

#include <strings.h>

struct wish {
    const struct planned_cable *cable;
    struct place ends[2]; /* as the cable's */
    int near;             /* the end to look from: a switch, if either is one */
    bool is_settled;
};

struct comparison {
    const struct topology *fabric;
    LIST(struct wish) wishes;
    bool (*claimed)[TOPO_LAST_PORT + 1]; /* by node and port: its cable is some wish's */
    struct topo_changes *changes;
};

static void put_port(const struct topo_node *node, int port, struct buf *out)
{
    struct short_text label = panel_label(node, port);
    buf_puts(out, node->host ? topo_label(node) : node->name);
    if (port)
        buf_printf(out, "/%d", port);
    if (*label.text)
        buf_printf(out, " (panel %s)", label.text);
}

static void put_cable(const struct topo_node *node, const struct topo_port *port, struct buf *out)
{
    put_port(node, topo_port_number(node, port), out);
    buf_puts(out, " - ");
    put_port(port->peer, port->peer_port, out);
}

static void put_wished_end(const struct wish *wish, int end, struct buf *out)
{
    const struct planned_end *written = &wish->cable->ends[end];
    if (wish->ends[end].node)
        put_port(wish->ends[end].node, wish->ends[end].port, out);
    else
        buf_printf(out, "%.100s%s%.40s", written->device, *written->port ? "/" : "", written->port);
    text_make_printable(out->data);
}

static char *wish_name(const struct wish *wish)
{
    struct buf name = {0};
    put_wished_end(wish, wish->near, &name);
    buf_puts(&name, " - ");
    put_wished_end(wish, !wish->near, &name);
    return buf_take(&name);
}

static bool is_switch(struct place place)
{
    return place.node && place.node->kind == TOPO_SWITCH;
}

/* A cable is named from its switch; of two, from the lower. */
static bool comes_before(struct place a, struct place b)
{
    return is_switch(a) && (!is_switch(b) || (a.node->tier - b.node->tier
                                                  ?: strcmp(a.node->name, b.node->name)) < 0);
}

/* What a plan has said of each switch port so far, to find repeats and contradictions. */
static bool note_port(json_t *said, const struct wish *wish, int end, bool *repeats,
                      struct error *error)
{
    AUTO_BUF struct buf port = {0}, far = {0};
    put_wished_end(wish, end, &port);
    put_wished_end(wish, !end, &far);
    json_t *earlier = json_object_get(said, port.data);
    *repeats |= earlier != NULL;
    if (!earlier)
        json_object_set_new(
            said, port.data,
            json_pack("{sI ss}", "line", (json_int_t)wish->cable->line, "far", far.data));
    return !earlier || strcasecmp(json_get_text(earlier, "far"), far.data) == 0 ||
           FAIL(error, "line %" PRId64 " has another cable on %s", json_get_int(earlier, "line"),
                port.data);
}

/* Plans often list a cable from both its ends. */
static bool read_wishes(struct comparison *c, const planned_cables *cables, struct error *error)
{
    CLEANUP(directory_free) struct directory directory = directory_of(c->fabric);
    json_auto_t *said = json_object();
    LIST_EACH(cable, cables) {
        struct wish wish = {cable};
        bool repeats = false;
        if (!place_find(&directory, cable->ends[0], &wish.ends[0], error) ||
            !place_find(&directory, cable->ends[1], &wish.ends[1], error))
            return FAIL(error, "line %zu: %s", cable->line, error->text);
        wish.near = comes_before(wish.ends[1], wish.ends[0]);
        for (int end = 0; end < 2; end++)
            if (is_switch(wish.ends[end]) && !note_port(said, &wish, end, &repeats, error))
                return FAIL(error, "line %zu: %s", cable->line, error->text);
        if (!repeats)
            *LIST_ADD(&c->wishes) = wish;
    }
    return true;
}

enum fit {
    FIT_EXACT,
    FIT_DEVICES, /* it joins the right two, by other ports */
    FIT_ADAPTER, /* it is the adapter's cable, and leads elsewhere */
    FIT_PORT,    /* it is on a port of the planned one, and leads elsewhere */
    FITS
};

static bool fits(enum fit fit, struct place near, struct place far, const struct topo_node *node,
                 const struct topo_port *port)
{
    bool is_on_port = !near.port || near.port == topo_port_number(node, port);
    if (fit == FIT_EXACT)
        return is_on_port && place_has(far, port->peer) &&
               (!far.port || far.port == port->peer_port);
    if (fit == FIT_DEVICES)
        return place_has(far, port->peer);
    return is_on_port && (fit == FIT_ADAPTER ? node->kind != TOPO_SWITCH
                                             : is_switch(near) && is_switch(far) &&
                                                   port->peer->kind == TOPO_SWITCH);
}

static void settle(struct comparison *c, struct wish *wish, enum fit fit,
                   const struct topo_node *node, const struct topo_port *port)
{
    struct buf found = {0};
    wish->is_settled = c->claimed[node->index][topo_port_number(node, port)] =
        c->claimed[port->peer->index][port->peer_port] = true;
    if (fit == FIT_EXACT)
        return;
    buf_puts(&found, "it is ");
    if (node->kind == TOPO_SWITCH)
        put_cable(node, port, &found);
    else
        put_cable(port->peer, &port->peer->ports[port->peer_port], &found);
    topo_change_add(c->changes, TOPO_CABLE_MISPLACED, wish_name(wish), buf_take(&found));
}

static void try_from(struct comparison *c, struct wish *wish, int end, enum fit fit)
{
    struct place near = wish->ends[end];
    size_t count = near.node ? 1 : near.host ? near.host->adapter_count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct topo_node *node = near.node ?: near.host->adapters[i];
        EACH_LINK(port, node)
            if (!wish->is_settled && !c->claimed[node->index][topo_port_number(node, port)] &&
                fits(fit, near, wish->ends[!end], node, port))
                settle(c, wish, fit, node, port);
    }
}

static void add_missing(struct comparison *c, const struct wish *wish)
{
    char *why = NULL;
    for (int end = 0; end < 2 && !why; end++)
        if (!wish->ends[end].node && !wish->ends[end].host)
            text_make_printable(
                why = xasprintf("the fabric has no %.100s", wish->cable->ends[end].device));
    topo_change_add(c->changes, TOPO_CABLE_MISSING, wish_name(wish), why);
}

/* UFM keeps hosts' cables and those between switches in separate plans. What is inside a switch is
 * in none. */
static void add_extra(struct comparison *c)
{
    bool has_kind[2] = {false};
    AUTO_LINKS struct topo_links links = topo_list_links(c->fabric);
    LIST_EACH(wish, &c->wishes)
        if (wish->ends[!wish->near].node || wish->ends[!wish->near].host)
            has_kind[is_switch(wish->ends[0]) && is_switch(wish->ends[1])] = true;
    LIST_EACH(link, &links) {
        struct buf name = {0};
        if (c->claimed[link->nodes[0]->index][link->key.ports[0]] ||
            link->nodes[1]->kind == TOPO_AGGREGATOR ||
            !has_kind[link->nodes[1]->kind == TOPO_SWITCH] ||
            topo_share_chassis(link->nodes[0], link->nodes[1]))
            continue;
        int end = comes_before((struct place){link->nodes[1]}, (struct place){link->nodes[0]});
        put_cable(link->nodes[end], topo_link_port(link, end), &name);
        topo_change_add(c->changes, TOPO_CABLE_EXTRA, buf_take(&name), NULL);
    }
}

bool plan_compare(const planned_cables *cables, const struct topology *fabric,
                  struct topo_changes *changes, struct error *error)
{
    struct comparison c = {fabric, .claimed = xcalloc(fabric->nodes.count + 1, sizeof *c.claimed),
                           changes};
    bool is_sound = read_wishes(&c, cables, error);
    for (enum fit fit = 0; fit < FITS && is_sound; fit++)
        LIST_EACH(wish, &c.wishes) {
            try_from(&c, wish, wish->near, fit);
            try_from(&c, wish, !wish->near, fit);
        }
    LIST_EACH(wish, &c.wishes)
        if (is_sound && !wish->is_settled)
            add_missing(&c, wish);
    if (is_sound)
        add_extra(&c);
    topo_changes_sort(changes);
    free(c.wishes.items);
    free(c.claimed);
    return is_sound;
}
