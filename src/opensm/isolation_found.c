/* The partitions that the ports' own tables show, as a file. */
#include "smwarden/opensm/isolation.h"

#define HEADING \
    "# The P_Keys that the ports held when this member found its own files out of date.\n"

struct holding {
    uint16_t pkey;
    bool at_index_0;
    uint64_t guid;
    enum membership level;
};

typedef LIST(struct holding) holdings;

static int compare_holdings(const void *a, const void *b)
{
    const struct holding *x = a, *y = b;
    return x->pkey - y->pkey ?: x->at_index_0 - y->at_index_0 ?: (x->guid > y->guid) - (x->guid < y->guid);
}

static void add_holdings(const struct pkey_table *table, holdings *all)
{
    for (size_t i = 0; i < table->used; i++) {
        uint16_t pkey = table->keys[i] & DEFAULT_PKEY;
        *LIST_ADD(all) = (struct holding){
            pkey, pkey != DEFAULT_PKEY && pkey == (table->at_index_0 & DEFAULT_PKEY),
            table->port->guid, isolation_level_in(table, pkey)};
    }
}

/* A port does not show a partition's name or groups. One that the files lack gets IPoIB as the
 * default partition has it, since hosts may be using that. */
static void define(const struct partitions *partitions, uint16_t pkey, struct buf *out)
{
    EACH_DEFINITION(definition, partitions, pkey) {
        AUTO_FREE char *flags = text_replace(buf_text(&definition->flags), ",indx0", "");
        if (definition == partitions_definition(partitions, partitions->first[pkey]) ||
            strstr(flags, ",ipoib") || definition->group_lines.size)
            buf_printf(out, "%s%s0x%04x%s :\n%s    NONE;\n", definition->name,
                       *definition->name ? "=" : "", pkey, flags,
                       buf_text(&definition->group_lines));
    }
    if (!partitions_have(partitions, pkey))
        buf_printf(out, "0x%04x, ipoib%s : NONE;\n", pkey,
                   partitions_ipoib_settings(partitions).text);
}

static void list_members(const struct partitions *partitions, const struct holding *first,
                         const struct holding *end, struct buf *out)
{
    buf_printf(out, "0x%04x, sl=%u%s :", first->pkey, partitions_sl(partitions, first->pkey),
               first->at_index_0 ? ", indx0" : "");
    for (const struct holding *at = first; at < end; at++)
        buf_printf(out, "%s\n    " GUID_FORMAT "=%s", at > first ? "," : "", at->guid,
                   membership_names[at->level]);
    buf_puts(out, first->pkey == DEFAULT_PKEY ? ",\n    SELF=full;\n" : ";\n");
}

static bool are_all_open(const holdings *all)
{
    LIST_EACH(holding, all)
        if (holding->pkey != DEFAULT_PKEY || !(holding->level & MEMBER_FULL))
            return false;
    return true;
}

static bool shows_limited_adapter(const struct partition_fabric *ports,
                                  const struct pkey_table *tables)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->ports[i].kind == PORTS_ADAPTERS && tables[i].size &&
            !(isolation_level_in(&tables[i], DEFAULT_PKEY) & MEMBER_FULL))
            return true;
    return false;
}

static bool shows_other_partition(const struct partitions *partitions,
                                  const struct pkey_table *tables, size_t count)
{
    LIST_EACH(definition, &partitions->definitions)
        if (definition->pkey != DEFAULT_PKEY)
            return true;
    for (size_t i = 0; i < count; i++)
        for (size_t key = 0; key < tables[i].used; key++)
            if ((tables[i].keys[key] & DEFAULT_PKEY) != DEFAULT_PKEY)
                return true;
    return false;
}

static void describe_holdings(const struct partitions *partitions, const holdings *all,
                              struct buf *out)
{
    const struct holding *at = all->items, *end = at ? at + all->count : NULL;
    for (int pkey = 1; pkey <= DEFAULT_PKEY; pkey++) {
        if (partitions_have(partitions, pkey) || (at != end && at->pkey == pkey))
            define(partitions, pkey, out);
        for (const struct holding *first = at; at != end && at->pkey == pkey; first = at) {
            while (at != end && at->pkey == pkey && at->at_index_0 == first->at_index_0)
                at++;
            list_members(partitions, first, at, out);
        }
    }
    /* A file that says nothing would open the fabric. */
    if (!all->count)
        buf_puts(out, "0x7fff : SELF=full;\n");
}

static char *describe_found(const struct site_files *files, const struct live_fabric *fabric,
                            bool may_stay_open, bool *is_open)
{
    const struct partitions *partitions = &files->partitions;
    struct partition_fabric ports = isolation_ports(files, fabric);
    AUTO_FREE struct pkey_table *tables = isolation_read(fabric, &ports, NULL);
    holdings all = {0};
    struct buf out = {0};
    for (size_t i = 0; i < ports.count; i++)
        if (tables[i].is_set_up)
            add_holdings(&tables[i], &all);
    LIST_SORT(&all, compare_holdings);
    buf_puts(&out, HEADING);
    describe_holdings(partitions, &all, &out);
    bool stays_open =
        may_stay_open && !partitions_isolate(partitions) && !shows_limited_adapter(&ports, tables);
    if (stays_open)
        buf_printf(&out, "0x7fff, sl=%u : ALL_CAS=full;\n",
                   partitions_sl(partitions, DEFAULT_PKEY));
    *is_open = may_stay_open ? stays_open && !shows_other_partition(partitions, tables, ports.count)
                             : are_all_open(&all);
    free(all.items);
    free((void *)ports.ports);
    return buf_take(&out);
}

struct site_files *isolation_as_found(const struct config *config, const struct site_files *files,
                                      const struct live_fabric *fabric, bool may_stay_open,
                                      bool *is_open)
{
    AUTO_SITE struct site site = {0};
    site_copy(&site, &files->site);
    free(site.texts[SITE_PARTITIONS]);
    site.texts[SITE_PARTITIONS] = describe_found(files, fabric, may_stay_open, is_open);
    struct site_files *found = site_make_files(config, &site);
    found->applied = files->applied;
    return found;
}
