/* From the names in an order to ports. */
#include "parts.h"

#include "smwarden/topology/names.h"

enum {
    MOST_NAMED = 4,
    SHORTEST_GUID = 8
};

static bool is_guid(const char *word, uint64_t *guid)
{
    return text_after(word, "0x") && strlen(word) >= SHORTEST_GUID && text_to_guid(word, guid);
}

static bool fail_for_unknown(struct hostlist *unknown, struct error *error)
{
    AUTO_BUF struct buf names = {0};
    hostlist_compress(unknown, &names);
    return !unknown->count ||
           FAIL(error, "no host on the fabric is called %.400s; nothing was changed", names.data);
}

static bool is_unambiguous(const struct roster *roster, const char *name,
                           const struct topo_host *host, struct error *error)
{
    const struct topology *present = roster->views[VIEW_PRESENT];
    const struct topo_node *clones[2];
    if (host && topo_find_clones(host, clones))
        return FAIL(error,
                    "%s is ambiguous: the adapters " GUID_FORMAT " and " GUID_FORMAT
                    " are both described as \"%s\"; give the port's GUID instead",
                    name, clones[0]->guid, clones[1]->guid, clones[0]->description);
    for (size_t i = 0; !host && present && i < present->hosts.count; i++)
        if (host_is_same(present->hosts.items[i].name, name))
            return FAIL(error, "%s is ambiguous: it fits %s and others; give the whole name", name,
                        present->hosts.items[i].name);
    return true;
}

/* The inventory hears of a new description only at its next discovery. */
static bool is_still_so_called(const struct live_fabric *fabric, const struct topo_node *node,
                               uint64_t guid, struct error *error)
{
    const struct map_port *port = fabric ? map_find_port(fabric->map, guid) : NULL;
    char text[SMP_DATA_SIZE + 1] = "";
    struct topo_node now = {0};
    if (port && !node->mapped_name)
        read_description(fabric->port, map_route_to(fabric->map, port), text);
    topo_describe(&now, text, strlen(text));
    AUTO_FREE char *description = now.description;
    return !*description || text_equal(description, node->description) ||
           FAIL(error, "the port " GUID_FORMAT " of %s has just changed its description; try again",
                guid, node->name);
}

static bool is_in_place_of(const struct topo_port *port, const struct topo_port *other)
{
    return port->peer->guid == other->peer->guid && port->peer_port == other->peer_port;
}

/* A host cannot choose its GUID or its cable. So a port may have a name if it was accepted or bound
 * under it, or has taken the place of one that was; or if both are new. Otherwise this gives the
 * port that had the name, which may be this one under another. */
static uint64_t find_earlier_holder(const struct roster *roster, const struct topo_port *port,
                                    const char *name)
{
    const struct known_port *accepted = roster_port(roster, VIEW_ACCEPTED, port->guid);
    const struct listing *listing = roster_listing(roster, 0, port->guid);
    const char *earlier = accepted && accepted->node->host ? accepted->node->name
                          : listing                        ? listing->bound_for
                                                           : NULL;
    if (earlier)
        return host_is_same(earlier, name) ? 0 : port->guid;
    const struct topo_host *namesake = roster_host(roster, VIEW_ACCEPTED, name);
    uint64_t holder = 0;
    EACH_PORT_OF(other, namesake) {
        if (is_in_place_of(port, other) && !roster_port(roster, VIEW_PRESENT, other->guid))
            return 0;
        holder = other->guid;
    }
    LIST_EACH(other, &roster->listings)
        if (other->bound_for && host_is_same(other->bound_for, name) &&
            (roster_port(roster, VIEW_PRESENT, other->guid) ||
             roster_port(roster, VIEW_ABSENT, other->guid)))
            holder = other->guid;
    return holder;
}

static void object_to_move(const struct roster *roster, const struct topo_port *port,
                           const char *name, struct preview *preview)
{
    uint64_t holder = json_array_size(preview->refusals) < MOST_NAMED
                          ? find_earlier_holder(roster, port, name)
                          : 0;
    AUTO_FREE char *before = holder == port->guid ? xstrdup("which had another name")
                                                  : xasprintf("but was on " GUID_FORMAT, holder);
    if (holder)
        preview_refuse(preview,
                       "the name %s has moved: it is on the port " GUID_FORMAT
                       " at %s/%d, %s. Any host "
                       "can take any name; if this is right, run: smwarden topology accept %s",
                       name, port->guid, port->peer->name, port->peer_port, before, name);
}

/* Of a host that is up, a port that is down counts only while it is accepted. */
static void bind_absent(const struct roster *roster, const char *name,
                        const struct topo_host *present, bindings *out)
{
    const struct topo_host *host = roster_host(roster, VIEW_ABSENT, name);
    EACH_PORT_OF(port, host)
        if (port->guid && !roster_port(roster, VIEW_PRESENT, port->guid) &&
            (!present || roster_port(roster, VIEW_ACCEPTED, port->guid)))
            *LIST_ADD(out) = (struct binding){port->guid, (present ?: host)->name};
}

static bool bind_host(const struct roster *roster, const struct live_fabric *fabric,
                      const char *name, bindings *out, struct preview *preview, struct error *error)
{
    const struct topo_host *host = roster_host(roster, VIEW_PRESENT, name);
    if (!is_unambiguous(roster, name, host, error))
        return false;
    EACH_PORT_OF(port, host) {
        if (!is_still_so_called(fabric, roster_port(roster, VIEW_PRESENT, port->guid)->node,
                                port->guid, error))
            return false;
        object_to_move(roster, port, host->name, preview);
        *LIST_ADD(out) = (struct binding){port->guid, host->name};
    }
    bind_absent(roster, name, host, out);
    return true;
}

static bool knows_port(const struct roster *roster, uint64_t guid)
{
    return roster_port(roster, VIEW_PRESENT, guid) || roster_port(roster, VIEW_ABSENT, guid);
}

bool hosts_bind(const struct roster *roster, const struct live_fabric *fabric,
                const struct hostlist *names, bindings *out, struct preview *preview,
                struct error *error)
{
    AUTO_HOSTLIST struct hostlist unknown = {0};
    LIST_EACH(name, names) {
        size_t before = out->count;
        uint64_t guid;
        if (is_guid(*name, &guid) && knows_port(roster, guid))
            *LIST_ADD(out) = (struct binding){guid};
        else if (!bind_host(roster, fabric, *name, out, preview, error))
            return false;
        if (out->count == before)
            hostlist_add(&unknown, *name);
    }
    return fail_for_unknown(&unknown, error);
}

static bool is_listed(const struct roster *roster, const char *name)
{
    LIST_EACH(listing, &roster->listings)
        if (listing->host && host_is_same(listing->host, name))
            return true;
    return false;
}

/* Several hosts may differ only in their domains. */
static bool fits_one_listed_host(const struct roster *roster, const char *name, struct error *error)
{
    const char *found = NULL;
    LIST_EACH(listing, &roster->listings) {
        if (!listing->host || !host_is_same(listing->host, name))
            continue;
        if (found && !host_is_same(found, listing->host))
            return FAIL(error, "%s is ambiguous: it fits %s and %s", name, found, listing->host);
        found = listing->host;
    }
    return true;
}

bool hosts_are_known(const struct roster *roster, const struct hostlist *names, struct error *error)
{
    AUTO_HOSTLIST struct hostlist unknown = {0};
    LIST_EACH(name, names) {
        uint64_t guid;
        if (is_guid(*name, &guid) ? knows_port(roster, guid) || roster_listing(roster, 0, guid)
                                  : roster_host(roster, VIEW_PRESENT, *name) ||
                                        roster_host(roster, VIEW_ABSENT, *name))
            continue;
        if (!fits_one_listed_host(roster, *name, error))
            return false;
        if (!is_listed(roster, *name))
            hostlist_add(&unknown, *name);
    }
    return fail_for_unknown(&unknown, error);
}

bool hosts_cover(const struct hostlist *names, const struct hostlist *keys,
                 const struct listing *listing)
{
    AUTO_FREE char *key = listing->host ? host_key(listing->host) : NULL;
    if (hostlist_contains(names, text_guid(listing->guid).text) ||
        (key && hostlist_contains(names, listing->host)))
        return true;
    for (size_t i = 0; key && hostlist_contains(keys, key) && i < names->count; i++)
        if (host_is_same(names->items[i], listing->host))
            return true;
    return false;
}
