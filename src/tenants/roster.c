#include "parts.h"

#include "smwarden/topology/names.h"

static int compare_guids(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static int compare_listings(const void *a, const void *b)
{
    const struct listing *x = a, *y = b;
    return compare_guids(a, b)
               ?: (x->member->start > y->member->start) - (x->member->start < y->member->start);
}

static void index_view(struct roster *roster, enum inventory_view view)
{
    LIST_EACH(node, &roster->views[view]->nodes)
        EACH_LINK(port, *node)
            if (topo_is_endpoint(*node) && port->guid)
                *LIST_ADD(&roster->ports[view]) = (struct known_port){port->guid, *node, port};
    LIST_SORT(&roster->ports[view], compare_guids);
}

/* `rest` is what follows a member on its line. */
static char *read_comment(const char *rest)
{
    const char *name = text_after(rest + strcspn(rest, "#\n"), HOST_COMMENT);
    AUTO_FREE char *word = name ? xmemdup(name, strcspn(name, "\n")) : NULL;
    return word && text_is_name(text_trim(word), HOSTLIST_LONGEST_NAME) ? xstrdup(text_trim(word))
                                                                        : NULL;
}

/* What a host calls itself today counts last, since it may have taken another's name. */
static const char *name_in_inventory(const struct roster *roster, uint64_t guid)
{
    static const enum inventory_view order[] = {VIEW_ACCEPTED, VIEW_ABSENT, VIEW_PRESENT};
    for (size_t i = 0; i < ARRAY_LEN(order); i++) {
        const struct known_port *known = roster_port(roster, order[i], guid);
        if (known && known->node->host)
            return known->node->name;
    }
    return NULL;
}

static void index_definition(struct roster *roster, const struct definition *definition,
                             const char *text)
{
    const char *comment = text; /* or the line's end; a line may have thousands of members */
    LIST_EACH(member, &definition->members) {
        if (member->set != PORTS_ONE)
            continue;
        if (comment < text + member->end)
            comment = text + member->end + strcspn(text + member->end, "#\n");
        char *bound_for = read_comment(comment);
        *LIST_ADD(&roster->listings) =
            (struct listing){member->guid, definition, member, bound_for,
                             bound_for ?: name_in_inventory(roster, member->guid)};
    }
}

struct roster roster_of(const struct blob *inventory, const struct partitions *partitions,
                        const char *text)
{
    struct roster roster = {0};
    for (enum inventory_view view = 0; view < VIEWS; view++)
        if (view != VIEW_CABLED && (roster.views[view] = inventory_view(inventory, view)))
            index_view(&roster, view);
    LIST_EACH(definition, &partitions->definitions)
        index_definition(&roster, definition, text ?: NO_PARTITIONS_FILE);
    LIST_SORT(&roster.listings, compare_listings);
    return roster;
}

void roster_free(struct roster *roster)
{
    for (enum inventory_view view = 0; view < VIEWS; view++)
        free(roster->ports[view].items);
    LIST_EACH(listing, &roster->listings)
        free(listing->bound_for);
    free(roster->listings.items);
}

const struct known_port *roster_port(const struct roster *roster, enum inventory_view view,
                                     uint64_t guid)
{
    return LIST_SEARCH(&roster->ports[view], &guid, compare_guids);
}

const struct topo_host *roster_host(const struct roster *roster, enum inventory_view view,
                                    const char *name)
{
    const char *called = roster->views[view] ? topo_host_called(roster->views[view], name) : NULL;
    return called ? topo_find_host(roster->views[view], called) : NULL;
}

const struct listing *roster_listing(const struct roster *roster, uint16_t pkey, uint64_t guid)
{
    const struct listing *first = roster->listings.items,
                         *at = LIST_SEARCH(&roster->listings, &guid, compare_guids);
    while (at && at + 1 < first + roster->listings.count && at[1].guid == guid)
        at++;
    for (; at && at->guid == guid; at = at > first ? at - 1 : NULL)
        if (!pkey || at->definition->pkey == pkey)
            return at;
    return NULL;
}

uint16_t tenant_called(const struct partitions *partitions, const char *name, bool *is_unknown,
                       struct error *error)
{
    uint64_t number = 0;
    uint16_t pkey = text_after(name, "0x") && text_to_u64(name, &number) && number <= UINT16_MAX &&
                            partitions->first[number & DEFAULT_PKEY]
                        ? number & DEFAULT_PKEY
                        : partitions_next_named(partitions, name, 0);
    const struct definition *of_default =
        partitions_definition(partitions, partitions->first[DEFAULT_PKEY]);
    bool is_default =
        pkey == DEFAULT_PKEY || (!pkey && of_default && text_equal(of_default->name, name));
    if (is_unknown)
        *is_unknown = !pkey && !is_default;
    if (is_default)
        return FAIL(error, "%.60s is the default partition, which is no tenant", name);
    if (!pkey)
        return FAIL(error, "there is no tenant %.60s; see: smwarden tenant list", name);
    if (partitions_next_named(partitions, name, pkey))
        return FAIL(error,
                    "several partitions are called %.60s; name one by its P_Key, such as 0x%04x",
                    name, pkey);
    return pkey;
}
