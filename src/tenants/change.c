/* One order, as an edit of the partitions file. A new tenant gets a definition with its flags, and
 * each host one of its own, which is a line that can be added and removed without touching another.
 */
#include "parts.h"

#include <ctype.h>

enum {
    FIRST_CHOSEN_PKEY = 0x10,
    MOST_HOSTS = 49152,
    MOST_WARNINGS = 4,
};

struct editing {
    const struct tenant_sources *sources;
    const struct tenant_change *change;
    const struct partitions *partitions;
    struct roster roster;
    uint16_t pkey;
    char **text;
    struct preview *preview;
    struct error *error;
};

bool tenant_change_read(const char *name, const char *pkey, const char *hosts,
                        struct tenant_change *change, struct error *error)
{
    uint64_t number = 0;
    if (!text_is_name(name, sizeof change->name - 1))
        return FAIL(error, "a tenant's name has 1 to %zu letters, digits, '.', '_' and '-'",
                    sizeof change->name - 1);
    TEXT_COPY(change->name, name);
    if (pkey && (!text_to_u64(pkey, &number) || number > UINT16_MAX || !(number & DEFAULT_PKEY) ||
                 (number & DEFAULT_PKEY) == DEFAULT_PKEY))
        return FAIL(error, "'%.40s' is not a P_Key from 0x1 to 0x7ffe", pkey);
    change->pkey = number & DEFAULT_PKEY;
    if (hosts && !hostlist_expand(hosts, MOST_HOSTS, &change->hosts, error))
        return false;
    LIST_EACH(host, &change->hosts)
        if (text_after(*host, "0x") && text_to_guid(*host, &number)) {
            free(*host);
            *host = xstrdup(text_guid(number).text);
        }
    hostlist_sort(&change->hosts);
    /* A script's empty variable must not remove the whole tenant. */
    return change->hosts.count || (change->removes && !hosts) ||
           FAIL(error, "the list of hosts is empty");
}

void tenant_change_describe(const struct tenant_change *change, struct buf *out)
{
    struct hostlist hosts = change->hosts; /* sorted already, so this changes nothing */
    buf_printf(out, "tenant %s %s%s", change->removes ? "remove" : "add", change->name,
               hosts.count ? " --hosts " : "");
    hostlist_compress(&hosts, out);
}

/* A new key comes after the others, since hosts may still remember one that was just removed. */
static uint16_t choose_pkey(const struct partitions *partitions)
{
    uint16_t pkey = DEFAULT_PKEY - 1;
    while (pkey >= FIRST_CHOSEN_PKEY && !partitions_have(partitions, pkey))
        pkey--;
    for (int tried = 0; tried < DEFAULT_PKEY; tried++)
        if (!partitions_have(partitions, pkey = pkey % (DEFAULT_PKEY - 1) + 1))
            return pkey;
    return 0;
}

static bool settle_pkey(struct editing *e)
{
    const struct tenant_change *change = e->change;
    if (e->pkey)
        return !change->pkey || change->pkey == e->pkey ||
               FAIL(e->error, "%s has the P_Key 0x%04x, not 0x%04x", change->name, e->pkey,
                    change->pkey);
    if (!isalpha((unsigned char)*change->name))
        return FAIL(e->error, "a new tenant's name starts with a letter");
    if (change->pkey && partitions_have(e->partitions, change->pkey))
        return FAIL(e->error, "that is the P_Key of %s, and the two would be one partition",
                    partitions_title(e->partitions, change->pkey).text);
    return (e->pkey = change->pkey ?: choose_pkey(e->partitions)) ||
           FAIL(e->error, "no P_Key is left");
}

static enum membership level_of(const struct partitions *partitions, uint16_t pkey, uint64_t guid)
{
    uint8_t level;
    const struct partition_port port = {guid, PORTS_ADAPTERS};
    partitions_predict(partitions, pkey, &(struct partition_fabric){&port, 1}, &level);
    return level;
}

static bool is_among(const bindings *ports, uint64_t guid)
{
    LIST_EACH(port, ports)
        if (port->guid == guid)
            return true;
    return false;
}

/* A host's own definition goes as a whole. */
static bool goes_whole(const struct editing *e, const struct listing *listing, const bool *goes)
{
    const struct definition *definition = listing->definition;
    if (!listing->bound_for ||
        definition == partitions_definition(e->partitions, e->partitions->first[e->pkey]))
        return false;
    LIST_EACH(member, &definition->members) {
        const struct listing *other = roster_listing(&e->roster, e->pkey, member->guid);
        if (!other || !goes[other - e->roster.listings.items])
            return false;
    }
    return true;
}

/* The preview of the fabric cannot show these. */
static void tell_of_absent(const struct editing *e, const bool *goes)
{
    int64_t count = 0;
    for (size_t i = 0; i < e->roster.listings.count; i++)
        count +=
            goes[i] && !roster_port(&e->roster, VIEW_PRESENT, e->roster.listings.items[i].guid);
    if (count)
        preview_change(e->preview, "%s is taken from %s not on the fabric now", e->change->name,
                       text_count(count, "port").text);
}

/* Takes the named hosts' ports out of the tenant, but for those in `staying`. */
static void cut_hosts(struct editing *e, const bindings *staying)
{
    const struct listing *listings = e->roster.listings.items;
    AUTO_HOSTLIST struct hostlist keys = {0};
    AUTO_FREE bool *goes = xcalloc(e->roster.listings.count + 1, sizeof *goes);
    AUTO_FREE char *old = *e->text;
    struct cuts cuts = cuts_new(old);
    LIST_EACH(name, &e->change->hosts)
        hostlist_add(&keys, *name);
    hostlist_to_keys(&keys);
    LIST_EACH(listing, &e->roster.listings)
        goes[listing - listings] = listing->definition->pkey == e->pkey &&
                                   hosts_cover(&e->change->hosts, &keys, listing) &&
                                   !is_among(staying, listing->guid);
    LIST_EACH(listing, &e->roster.listings)
        if (goes[listing - listings] && goes_whole(e, listing, goes))
            cuts_add_definition(&cuts, listing->definition);
        else if (goes[listing - listings])
            cuts_add_member(&cuts, listing->member);
    *e->text = cuts_apply(&cuts);
    tell_of_absent(e, goes);
}

/* The last definition of a partition gives its SL, so each repeats it. */
static void start_definition(const struct editing *e, uint16_t pkey, struct buf *out)
{
    const struct definition *first =
        partitions_definition(e->partitions, e->partitions->first[pkey]);
    const char *name = first ? first->name : pkey == DEFAULT_PKEY ? "Default" : e->change->name;
    buf_printf(out, "%s%s0x%04x", name, *name ? "=" : "", pkey);
    if (partitions_sl(e->partitions, pkey))
        buf_printf(out, ", sl=%u", partitions_sl(e->partitions, pkey));
}

static void add_tenant(const struct editing *e, struct buf *out)
{
    preview_change(e->preview, "%s is a new tenant, with the P_Key 0x%04x", e->change->name,
                   e->pkey);
    start_definition(e, e->pkey, out);
    buf_printf(out, ", ipoib, indx0%s : NONE;\n", partitions_ipoib_settings(e->partitions).text);
}

struct line {
    uint16_t pkey;
    bool at_index_0;
    enum membership level;
};

static void add_port(const struct editing *e, struct line line, const struct binding *port,
                     struct buf *out)
{
    start_definition(e, line.pkey, out);
    buf_printf(out, "%s : " GUID_FORMAT "=%s;%s%s\n", line.at_index_0 ? ", indx0" : "", port->guid,
               membership_names[line.level], port->host ? " " HOST_COMMENT : "", port->host ?: "");
}

static bool wants_index_0(const struct editing *e)
{
    EACH_DEFINITION(definition, e->partitions, e->pkey)
        if (definition->at_index_0)
            return true;
    return !partitions_have(e->partitions, e->pkey);
}

/* The tenant whose key the port has at index 0, other than this one; or zero. */
static uint16_t other_tenant_of(const struct editing *e, uint64_t guid)
{
    const struct listing *last = roster_listing(&e->roster, 0, guid);
    for (const struct listing *at = last; at && at->guid == guid;
         at = at > e->roster.listings.items ? at - 1 : NULL)
        if (at->definition->at_index_0 && at->definition->pkey != e->pkey &&
            at->definition->pkey != DEFAULT_PKEY)
            return at->definition->pkey;
    return 0;
}

static void add_ports(struct editing *e, const bindings *ports)
{
    AUTO_BUF struct buf lines = {0}, limits = {0};
    bool at_index_0 = wants_index_0(e);
    size_t warnings = 0;
    if (!partitions_have(e->partitions, e->pkey))
        add_tenant(e, &lines);
    LIST_EACH(port, ports) {
        uint16_t other = other_tenant_of(e, port->guid);
        if (level_of(e->partitions, e->pkey, port->guid) & MEMBER_FULL)
            continue;
        add_port(e, (struct line){e->pkey, at_index_0 && !other, MEMBER_FULL}, port, &lines);
        if (other && warnings++ < MOST_WARNINGS)
            preview_warn(e->preview,
                         "%s is in %s too, which keeps its index 0; it can reach both tenants",
                         port->host ?: text_guid(port->guid).text,
                         partitions_title(e->partitions, other).text);
        /* Full members of the default partition would reach every other tenant through that. */
        if (at_index_0 && config_member_by_guid(e->sources->config, port->guid) < 0 &&
            level_of(e->partitions, DEFAULT_PKEY, port->guid) != MEMBER_LIMITED)
            add_port(e, (struct line){DEFAULT_PKEY, .level = MEMBER_LIMITED}, port, &limits);
    }
    if (limits.size)
        text_add_definitions(e->text, DEFAULT_PKEY, limits.data);
    if (lines.size)
        text_add_definitions(e->text, e->pkey, lines.data);
}

static enum tenant_outcome add(struct editing *e)
{
    bindings ports = {0};
    if (!settle_pkey(e))
        return TENANT_REFUSED;
    bool bound =
        hosts_bind(&e->roster, e->sources->fabric, &e->change->hosts, &ports, e->preview, e->error);
    if (bound) {
        cut_hosts(e, &ports);
        add_ports(e, &ports);
    }
    free(ports.items);
    return bound ? TENANT_DONE : TENANT_HOST_IN_DOUBT;
}

static enum tenant_outcome remove_hosts(struct editing *e)
{
    if (!hosts_are_known(&e->roster, &e->change->hosts, e->error))
        return TENANT_HOST_IN_DOUBT;
    if (level_of(e->partitions, e->pkey, UINT64_MAX) != MEMBER_NONE) {
        error_set(
            e->error,
            "every adapter is in %s, by ALL or ALL_CAS; edit the partitions file to change that",
            e->change->name);
        return TENANT_REFUSED;
    }
    cut_hosts(e, &(bindings){0});
    return TENANT_DONE;
}

/* A file that says nothing would open the fabric. */
static void remove_tenant(struct editing *e)
{
    AUTO_FREE char *old = *e->text;
    struct cuts cuts = cuts_new(old);
    EACH_DEFINITION(definition, e->partitions, e->pkey)
        cuts_add_definition(&cuts, definition);
    *e->text = cuts_apply(&cuts);
    AUTO_FREE char *left = site_essence(*e->text);
    if (!*left)
        text_add_definitions(e->text, DEFAULT_PKEY, "Default=0x7fff : ALL=limited, SELF=full;\n");
}

/* OpenSM numbers the partitions that have no P_Key in the order of the file. */
static bool spares_the_others(const struct editing *e)
{
    AUTO_PARTITIONS struct partitions after;
    if (strlen(*e->text) > SITE_FILE_LIMIT)
        return FAIL(e->error, "the partitions file would be larger than %d MiB",
                    SITE_FILE_LIMIT >> 20);
    if (!partitions_parse("the partitions file", *e->text, &after, e->error))
        return false;
    LIST_EACH(definition, &e->partitions->definitions) {
        const struct definition *same =
                                    partitions_definition(&after, after.first[definition->pkey]),
                                *first = partitions_definition(
                                    e->partitions, e->partitions->first[definition->pkey]);
        if (definition->pkey != e->pkey && (!same || !text_equal(same->name, first->name)))
            return FAIL(e->error,
                        "%s has no P_Key in the partitions file, and would get another; give it "
                        "its own first",
                        partitions_title(e->partitions, definition->pkey).text);
    }
    return true;
}

enum tenant_outcome tenants_change(const struct tenant_sources *sources,
                                   const struct tenant_change *change, char **text,
                                   struct preview *preview, struct error *error)
{
    const struct partitions *partitions = &sources->files->partitions;
    bool is_unknown;
    uint16_t pkey = tenant_called(partitions, change->name, &is_unknown, error);
    if (!sources->files->knows_partitions) {
        error_set(error, "the partitions file in force cannot be read; apply a sound one first");
        return TENANT_REFUSED;
    }
    if (!pkey && (change->removes || !is_unknown))
        return is_unknown ? TENANT_UNKNOWN : TENANT_REFUSED;
    *text = *text ?: xstrdup(NO_PARTITIONS_FILE);
    struct editing e = {
        sources, change, partitions, roster_of(sources->inventory, partitions, *text),
        pkey,    text,   preview,    error};
    enum tenant_outcome outcome = TENANT_DONE;
    if (change->removes && !change->hosts.count)
        remove_tenant(&e);
    else
        outcome = change->removes ? remove_hosts(&e) : add(&e);
    roster_free(&e.roster);
    return outcome == TENANT_DONE && !spares_the_others(&e) ? TENANT_REFUSED : outcome;
}
