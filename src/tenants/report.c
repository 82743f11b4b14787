/* The tenants of the files in force, by their hosts' names. */
#include "parts.h"

enum {
    MOST_PROBLEMS = 8
};

static struct roster roster_in(const struct tenant_sources *sources)
{
    return roster_of(sources->inventory, &sources->files->partitions,
                     sources->files->site.texts[SITE_PARTITIONS]);
}

/* What orders call it. */
static struct short_text name_of(const struct partitions *partitions, uint16_t pkey)
{
    struct short_text name;
    const char *given = partitions_definition(partitions, partitions->first[pkey])->name;
    if (text_is_name(given, sizeof(struct tenant_change){0}.name - 1) &&
        tenant_called(partitions, given, NULL, NULL) == pkey)
        TEXT_COPY(name.text, given);
    else
        snprintf(name.text, sizeof name.text, "0x%04x", pkey);
    return name;
}

static bool has_ipoib(const struct partitions *partitions, uint16_t pkey)
{
    LIST_EACH(group, &partitions->groups)
        if (group->pkey == pkey && partition_group_is_broadcast(group))
            return true;
    return false;
}

static json_t *describe_port(const struct roster *roster, const struct listing *listing)
{
    return json_pack("{so so ss sb sb}", "guid", json_guid(listing->guid), "host",
                     json_text(listing->host), "membership",
                     membership_names[listing->member->level], "index_0",
                     listing->definition->at_index_0, "present",
                     roster_port(roster, VIEW_PRESENT, listing->guid) != NULL);
}

/* Adds to `ports`, unless that is NULL. */
static json_t *describe(const struct roster *roster, const struct partitions *partitions,
                        uint16_t pkey, json_t *ports)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    AUTO_BUF struct buf names = {0};
    bool everyone = false;
    json_int_t count = 0;
    EACH_DEFINITION(definition, partitions, pkey)
        LIST_EACH(member, &definition->members) {
            const struct listing *listing = roster_listing(roster, pkey, member->guid);
            everyone |= member->set == PORTS_ALL || member->set == PORTS_ADAPTERS;
            if (!listing || listing->member != member)
                continue;
            count++;
            hostlist_add(&hosts, listing->host ?: text_guid(listing->guid).text);
            if (ports)
                json_array_append_new(ports, describe_port(roster, listing));
        }
    hostlist_compress(&hosts, &names);
    return json_pack("{ss so sb so sI sb so*}", "name", name_of(partitions, pkey).text, "pkey",
                     json_textf("0x%04x", pkey), "ipoib", has_ipoib(partitions, pkey), "hosts",
                     json_text(buf_text(&names)), "port_count", count, "everyone", everyone,
                     "ports", ports);
}

json_t *tenants_list(const struct tenant_sources *sources)
{
    const struct partitions *partitions = &sources->files->partitions;
    AUTO_ROSTER struct roster roster = roster_in(sources);
    json_t *tenants = json_array();
    for (int pkey = 1; pkey < DEFAULT_PKEY; pkey++)
        if (partitions_have(partitions, pkey))
            json_array_append_new(tenants, describe(&roster, partitions, pkey, NULL));
    return json_pack("{so}", "tenants", tenants);
}

json_t *tenants_show(const struct tenant_sources *sources, const char *name, struct error *error)
{
    uint16_t pkey = tenant_called(&sources->files->partitions, name, NULL, error);
    AUTO_ROSTER struct roster roster = roster_in(sources);
    return pkey ? describe(&roster, &sources->files->partitions, pkey, json_array()) : NULL;
}

/* A port that is only down is among the absent. One whose cable leads to another now is not. */
static const struct topo_port *find_successor(const struct roster *roster,
                                              const struct listing *listing)
{
    if (!listing->host || roster_port(roster, VIEW_PRESENT, listing->guid))
        return NULL;
    const struct topo_host *host = roster_host(roster, VIEW_PRESENT, listing->host);
    const struct topo_port *outside = NULL;
    bool is_inside = false;
    EACH_PORT_OF(port, host) {
        bool listed = roster_listing(roster, listing->definition->pkey, port->guid);
        is_inside |= listed;
        outside = listed ? outside : port;
    }
    return is_inside && roster_port(roster, VIEW_ABSENT, listing->guid) ? NULL : outside;
}

json_t *tenants_problems(const struct tenant_sources *sources)
{
    json_t *problems = json_array();
    AUTO_ROSTER struct roster roster = roster_in(sources);
    LIST_EACH(listing, &roster.listings) {
        uint16_t pkey = listing->definition->pkey;
        const struct topo_port *successor =
            pkey == DEFAULT_PKEY ? NULL : find_successor(&roster, listing);
        if (!successor || json_array_size(problems) == MOST_PROBLEMS)
            continue;
        json_array_append_new(
            problems,
            json_pack("{so so}", "text",
                      json_textf("%s has another adapter, which is not in its tenant: " GUID_FORMAT
                                 " at %s/%d, in place of " GUID_FORMAT,
                                 listing->host, successor->guid, successor->peer->name,
                                 successor->peer_port, listing->guid),
                      "advice",
                      json_textf("if you replaced it, run: smwarden tenant add %s --hosts %s",
                                 name_of(&sources->files->partitions, pkey).text, listing->host)));
    }
    return problems;
}
