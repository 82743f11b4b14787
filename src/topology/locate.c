#include "smwarden/topology/locate.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/topology/names.h"
#include "smwarden/topology/panel.h"

#define MOST_NAMES 4096
#define SHORTEST_GUID_PART 4

enum fit {
    FIT_NONE,
    FIT_PART,
    FIT_WHOLE
};

struct finder {
    const struct topology *now, *absent;
    const char *text, *digits; /* of a GUID, or NULL */
    struct hostlist names;     /* if the text lists several */
    uint64_t guid, lid;
    enum fit best;
    LIST(const struct topo_node *) found;
};

static bool has_address(const struct finder *f, const struct topo_port *port)
{
    return (f->guid && port->guid == f->guid) ||
           (port->lid && f->lid >= port->lid && f->lid < port->lid + (1u << port->lmc));
}

/* "gpu01" is the whole name of gpu01.example.org too. */
static bool is_named(const struct finder *f, const struct topo_node *node)
{
    AUTO_FREE char *key = f->names.count ? host_key(node->name) : NULL;
    return (node->host ? host_is_same(node->name, f->text)
                       : strcasecmp(node->name, f->text) == 0) ||
           (node->host && strcasecmp(topo_label(node), f->text) == 0) ||
           (key && hostlist_contains(&f->names, key));
}

static bool shows_digits(const struct finder *f, uint64_t guid)
{
    return f->digits && guid && strcasestr(text_guid(guid).text, f->digits);
}

static enum fit fit_of(const struct finder *f, const struct topo_node *node)
{
    bool whole = is_named(f, node) || node->guid == f->guid || has_address(f, node->ports);
    bool part = strcasestr(node->name, f->text) || strcasestr(topo_label(node), f->text) ||
                shows_digits(f, node->guid);
    if (node->kind != TOPO_SWITCH)
        EACH_LINK(port, node) {
            whole |= has_address(f, port);
            part |= port->guid != node->guid && shows_digits(f, port->guid);
        }
    return whole ? FIT_WHOLE : part && node->kind != TOPO_AGGREGATOR ? FIT_PART : FIT_NONE;
}

static void search_graph(struct finder *f, const struct topology *graph)
{
    LIST_EACH(node, &graph->nodes) {
        enum fit fit = fit_of(f, *node);
        if (fit > f->best) {
            f->best = fit;
            f->found.count = 0;
        }
        if (fit && fit == f->best)
            *LIST_ADD(&f->found) = *node;
    }
}

/* Zero for the adapters of one host, and for a node and its copy among the absent. */
static int compare_found(const void *a, const void *b)
{
    const struct topo_node *x = *(const struct topo_node *const *)a,
                           *y = *(const struct topo_node *const *)b;
    return hostlist_compare(x->name, y->name) ?: (int)x->kind - (int)y->kind;
}

static const char *kind_of(const struct topo_node *node)
{
    return node->host ? "host" : topo_kind_name(node->kind);
}

static const char *state_of(const struct topo_port *port)
{
    static const char *const names[TOPO_STATE_COUNT] = {"up", "init", "armed", "active"};
    return names[port->state];
}

static json_t *describe_end(const struct topo_node *node, int number)
{
    const struct topo_port *address = topo_address(node, number);
    json_t *end = json_pack("{ss ss so si so si}", "name", node->name, "kind", kind_of(node),
                            "description", json_text(topo_label(node)), "port", number, "guid",
                            json_guid(address->guid ?: node->guid), "lid", address->lid);
    struct short_text panel = panel_label(node, number);
    if (*panel.text)
        json_object_set_new(end, "panel", json_string(panel.text));
    return end;
}

static json_t *describe_port(const struct topo_node *node, int number, bool is_absent)
{
    const struct topo_port *port = &node->ports[number];
    json_t *object = describe_end(node, number);
    const char *state = is_absent ? "down" : port->peer || port->state ? state_of(port) : "unused";
    json_object_set_new(object, "state", json_string(state));
    if (!port->peer)
        return object;
    int64_t missed_ms = is_absent ? node->missed_ms ?: port->peer->missed_ms : 0;
    json_object_update_new(object,
                           json_pack("{ss so ss*}", "rate", topo_rate_text(port->rate).text, "peer",
                                     describe_end(port->peer, port->peer_port), "missed",
                                     missed_ms ? clock_format(missed_ms).text : NULL));
    return object;
}

static bool has_link(const struct topo_node *node, int number)
{
    return node && number <= node->port_count &&
           (node->ports[number].peer || node->ports[number].state);
}

/* A switch shows its unused ports too. */
static void add_ports(const struct finder *f, uint64_t guid, json_t *ports)
{
    const struct topo_node *live = topo_find(f->now, guid);
    const struct topo_node *gone = f->absent ? topo_find(f->absent, guid) : NULL;
    const struct topo_node *node = live ?: gone;
    for (int number = 1; node && number <= node->port_count; number++)
        if (has_link(gone, number) && !has_link(live, number))
            json_array_append_new(ports, describe_port(gone, number, true));
        else if (has_link(live, number) || node->kind == TOPO_SWITCH)
            json_array_append_new(ports, describe_port(node, number, false));
}

static int compare_adapters(const void *a, const void *b)
{
    const struct topo_node *x = *(struct topo_node *const *)a, *y = *(struct topo_node *const *)b;
    return hostlist_compare(topo_label(x), topo_label(y))
               ?: (x->guid > y->guid) - (x->guid < y->guid);
}

static json_t *describe_host(const struct finder *f, const char *name)
{
    const struct topo_host *live = topo_find_host(f->now, name);
    const struct topo_host *gone = f->absent ? topo_find_host(f->absent, name) : NULL;
    LIST(struct topo_node *) adapters = {0};
    json_t *ports = json_array();
    for (size_t i = 0; live && i < live->adapter_count; i++)
        *LIST_ADD(&adapters) = live->adapters[i];
    for (size_t i = 0; gone && i < gone->adapter_count; i++)
        if (!topo_find(f->now, gone->adapters[i]->guid))
            *LIST_ADD(&adapters) = gone->adapters[i];
    LIST_SORT(&adapters, compare_adapters);
    LIST_EACH(adapter, &adapters)
        add_ports(f, (*adapter)->guid, ports);
    free(adapters.items);
    return json_pack("{ss ss sb so}", "name", name, "kind", "host", "present", live != NULL,
                     "ports", ports);
}

static json_t *describe_match(const struct finder *f, const struct topo_node *found)
{
    const struct topo_node *live = topo_find(f->now, found->guid), *node = live ?: found;
    if (node->host)
        return describe_host(f, node->name);
    json_t *ports = json_array();
    add_ports(f, node->guid, ports);
    return json_pack("{ss ss sb so so si so}", "name", node->name, "kind", kind_of(node), "present",
                     live != NULL, "description", json_text(topo_label(node)), "guid",
                     json_guid(node->guid), "lid", node->ports[0].lid, "ports", ports);
}

/* A short number is a LID, and a long one a GUID. */
static void read_text(struct finder *f)
{
    const char *digits = text_after(f->text, "0x") ?: text_after(f->text, "0X") ?: f->text;
    size_t length = strlen(digits);
    uint64_t guid;
    if (length > SHORTEST_GUID_PART + 1 && text_to_guid(f->text, &guid))
        f->guid = f->guid ?: guid;
    bool is_padded = *digits == '0' && digits == f->text; /* as in 017, a part of a name */
    if (is_padded || !text_to_u64(f->text, &f->lid))
        f->lid = 0;
    if (length >= SHORTEST_GUID_PART && strspn(digits, "0123456789abcdefABCDEF") == length)
        f->digits = digits;
    if (strpbrk(f->text, "[,") && hostlist_expand(f->text, MOST_NAMES, &f->names, NULL))
        hostlist_to_keys(&f->names);
}

/* The names in the list that nothing has, or NULL. */
static json_t *list_unknown(const struct finder *f)
{
    AUTO_HOSTLIST struct hostlist found = {0}, unknown = {0};
    AUTO_BUF struct buf names = {0};
    LIST_EACH(node, &f->found)
        hostlist_add(&found, (*node)->name);
    hostlist_to_keys(&found);
    LIST_EACH(name, &f->names)
        if (!hostlist_contains(&found, *name))
            hostlist_add(&unknown, *name);
    hostlist_compress(&unknown, &names);
    return unknown.count ? json_text(names.data) : NULL;
}

static void search_both(struct finder *f)
{
    read_text(f);
    search_graph(f, f->now);
    if (f->best == FIT_WHOLE)
        f->lid = 0; /* whoever had it before has it no longer */
    if (f->absent)
        search_graph(f, f->absent);
}

/* Cuts what is printed around a name or number: "LID 498", "H-0002c903000000b1", or a port as in
 * "leaf03/7 (panel 1/4/1) - spine01/3". Gives that port's number, or zero. */
static const char *strip(char *text, long *port)
{
    char *rest = text;
    for (char *slash = text; !*port && (slash = strchr(slash + 1, '/'));) {
        long number = strtol(slash + 1, &rest, 10);
        if (number > 0 && (!*rest || text_after(rest, " - ") || text_after(rest, " ("))) {
            *slash = '\0';
            *port = number;
        }
    }
    uint64_t number;
    if (strncasecmp(text, "lid", strlen("lid")) == 0 &&
        text_to_u64(text + strspn(text, "LIDlid :"), &number))
        return text + strspn(text, "LIDlid :");
    return *text && strchr("HSRhsr", *text) && text[1] == '-' && text_to_guid(text + 2, &number)
               ? text + 2
               : text;
}

/* As `link show` takes it; NULL unless that port has a cable. */
static json_t *name_link(const struct finder *f, long number)
{
    LIST_EACH(node, &f->found) {
        const struct topo_port *port =
            number && number <= (*node)->port_count ? &(*node)->ports[number] : NULL;
        if (port && port->peer && f->best == FIT_WHOLE)
            return json_textf("%s/%ld", (*node)->host ? topo_label(*node) : (*node)->name, number);
    }
    return NULL;
}

json_t *topo_locate(const struct topology *now, const struct topology *absent,
                    const struct topo_search *search)
{
    struct finder f = {now, absent, search->text, .guid = search->port_guid};
    json_t *matches = json_array();
    size_t count = 0;
    AUTO_FREE char *copy = xstrdup(search->text);
    long port = 0;
    const char *stripped = *copy ? strip(copy, &port) : copy;
    search_both(&f);
    if (f.best != FIT_WHOLE && !text_equal(stripped, f.text)) {
        hostlist_free(&f.names);
        f.text = stripped;
        search_both(&f);
    }
    json_t *link = f.text == stripped ? name_link(&f, port) : NULL;
    LIST_SORT(&f.found, compare_found);
    LIST_EACH(node, &f.found)
        if ((node == f.found.items || compare_found(node - 1, node)) && count++ < search->limit)
            json_array_append_new(matches, describe_match(&f, *node));
    json_t *unknown = list_unknown(&f);
    free(f.found.items);
    hostlist_free(&f.names);
    return json_pack("{sb sI so so* so*}", "exact", f.best == FIT_WHOLE && !unknown, "count",
                     (json_int_t)count, "matches", matches, "unknown", unknown, "link", link);
}
