/* What follows from a model of partitions: the text for OpenSM, and what it will program. */
#include "smwarden/opensm/partitions.h"

static void render_definition(const struct definition *definition, bool has_virtual_ports,
                              struct buf *out)
{
    const char *separator = "";
    buf_printf(out, "%s%s0x%04x%s :\n%s", definition->name, *definition->name ? "=" : "",
               definition->pkey, buf_text(&definition->flags), buf_text(&definition->group_lines));
    LIST_EACH(member, &definition->members) {
        if (member->set == PORTS_VIRTUAL && !has_virtual_ports)
            continue;
        buf_printf(out, "%s    %s=%s", separator,
                   member->set == PORTS_ONE ? text_guid(member->guid).text
                                            : port_set_names[member->set],
                   membership_names[member->level]);
        separator = ",\n";
    }
    /* OpenSM reads past a ';' that starts a line, fails, and then opens the fabric to all. */
    buf_puts(out, *separator ? ";\n" : "    NONE;\n");
}

bool partitions_render(const char *text, bool has_virtual_ports, struct buf *out)
{
    AUTO_PARTITIONS struct partitions partitions;
    if (!partitions_parse("", text, &partitions, NULL))
        return false;
    LIST_EACH(definition, &partitions.definitions)
        render_definition(definition, has_virtual_ports, out);
    /* It does so too for a file that defines nothing. And a running OpenSM keeps the default
     * partition's SL until a definition sets another. */
    if (!partitions.first[DEFAULT_PKEY])
        buf_puts(out, "Default=0x7fff :\n    NONE;\n");
    return true;
}

static int compare_ports(const void *guid, const void *port)
{
    uint64_t wanted = *(const uint64_t *)guid, found = ((const struct partition_port *)port)->guid;
    return (wanted > found) - (wanted < found);
}

const struct partition_port *partitions_find_port(const struct partition_fabric *fabric,
                                                  uint64_t guid)
{
    return bsearch(&guid, fabric->ports, fabric->count, sizeof *fabric->ports, compare_ports);
}

/* The ports among which a member's lie. */
struct port_range {
    size_t first, end;
};

static struct port_range range_of(const struct partition_member *member,
                                  const struct partition_fabric *fabric)
{
    if (member->set != PORTS_ONE && member->set != PORTS_SELF)
        return (struct port_range){0, fabric->count};
    const struct partition_port *port =
        partitions_find_port(fabric, member->guid ?: fabric->master);
    size_t index = port ? (size_t)(port - fabric->ports) : 0;
    return (struct port_range){index, index + (port != NULL)};
}

static bool is_of_kind(const struct partition_member *member, const struct partition_port *port)
{
    return member->set == PORTS_ONE || member->set == PORTS_SELF || member->set == PORTS_ALL ||
           member->set == port->kind;
}

static void add_member(const struct partition_member *member, const struct partition_fabric *fabric,
                       uint8_t *levels)
{
    uint8_t level =
        member->level == MEMBER_BOTH && !fabric->both_keys ? MEMBER_FULL : member->level;
    struct port_range range = range_of(member, fabric);
    for (size_t i = range.first; i < range.end; i++)
        if (is_of_kind(member, &fabric->ports[i]))
            levels[i] = level;
}

void partitions_predict(const struct partitions *partitions, uint16_t pkey,
                        const struct partition_fabric *fabric, uint8_t *levels)
{
    memset(levels, pkey == DEFAULT_PKEY ? MEMBER_LIMITED : MEMBER_NONE, fabric->count);
    if (pkey == DEFAULT_PKEY)
        add_member(&(struct partition_member){PORTS_SELF, MEMBER_FULL}, fabric, levels);
    EACH_DEFINITION(definition, partitions, pkey)
        LIST_EACH(member, &definition->members)
            add_member(member, fabric, levels);
}

/* The last definition with indx0 counts, unless a later one of its partition lacks the flag. */
void partitions_predict_index_0(const struct partitions *partitions,
                                const struct partition_fabric *fabric, uint16_t *firsts)
{
    for (size_t i = 0; i < fabric->count; i++)
        firsts[i] = DEFAULT_PKEY;
    LIST_EACH(definition, &partitions->definitions)
        LIST_EACH(member, &definition->members) {
            struct port_range range = range_of(member, fabric);
            for (size_t i = range.first; i < range.end; i++)
                if (is_of_kind(member, &fabric->ports[i]) &&
                    (definition->at_index_0 || firsts[i] == definition->pkey))
                    firsts[i] = definition->at_index_0 ? definition->pkey : DEFAULT_PKEY;
        }
}

bool partitions_follow_master(const struct partitions *partitions, uint64_t guid)
{
    struct partition_port port = {guid, PORTS_ADAPTERS};
    for (int pkey = DEFAULT_PKEY; pkey > 0; pkey--) {
        uint8_t as_master, otherwise;
        partitions_predict(partitions, pkey, &(struct partition_fabric){&port, 1, guid},
                           &as_master);
        partitions_predict(partitions, pkey, &(struct partition_fabric){&port, 1}, &otherwise);
        if (as_master != otherwise)
            return true;
    }
    return false;
}

bool partitions_isolate(const struct partitions *partitions)
{
    struct partition_port unlisted = {UINT64_MAX, PORTS_ADAPTERS};
    uint8_t level;
    partitions_predict(partitions, DEFAULT_PKEY, &(struct partition_fabric){&unlisted, 1}, &level);
    EACH_DEFINITION(definition, partitions, DEFAULT_PKEY)
        LIST_EACH(member, &definition->members)
            level &= member->set == PORTS_ONE ? member->level : MEMBER_BOTH;
    return !(level & MEMBER_FULL);
}

bool partitions_have(const struct partitions *partitions, uint16_t pkey)
{
    return pkey == DEFAULT_PKEY || partitions->first[pkey];
}

uint8_t partitions_sl(const struct partitions *partitions, uint16_t pkey)
{
    uint8_t sl = 0;
    EACH_DEFINITION(definition, partitions, pkey & DEFAULT_PKEY)
        sl = definition->sl;
    return sl;
}

/* A partition keeps its first name, and OpenSM names the default one before it reads the file. */
uint16_t partitions_next_named(const struct partitions *partitions, const char *name,
                               uint16_t after)
{
    uint16_t lowest = after < DEFAULT_PKEY && text_equal(name, "Default") ? DEFAULT_PKEY : 0;
    LIST_EACH(definition, &partitions->definitions) {
        uint16_t pkey = definition->pkey;
        if (pkey > after && pkey < (lowest ?: DEFAULT_PKEY) && text_equal(definition->name, name) &&
            definition == &partitions->definitions.items[partitions->first[pkey] - 1])
            lowest = pkey;
    }
    return lowest;
}

struct short_text partitions_title(const struct partitions *partitions, uint16_t pkey)
{
    struct short_text title;
    size_t first = partitions->first[pkey];
    const char *name = first                  ? partitions->definitions.items[first - 1].name
                       : pkey == DEFAULT_PKEY ? "Default"
                                              : "";
    snprintf(title.text, sizeof title.text, *name ? "%.40s (0x%04x)" : "%s0x%04x", name, pkey);
    return title;
}

const struct partition_group *partitions_find_group(const struct partitions *partitions,
                                                    const uint64_t gid[2])
{
    LIST_EACH(group, &partitions->groups)
        if (group->gid[0] == gid[0] && group->gid[1] == gid[1])
            return group;
    return NULL;
}

bool partition_group_is_broadcast(const struct partition_group *group)
{
    return (uint16_t)(group->gid[0] >> 32) == 0x401b && group->gid[1] == UINT32_MAX;
}

struct short_text partitions_ipoib_settings(const struct partitions *partitions)
{
    struct short_text flags = {""};
    LIST_EACH(group, &partitions->groups)
        if (!*flags.text && group->pkey == DEFAULT_PKEY && partition_group_is_broadcast(group))
            snprintf(flags.text, sizeof flags.text, ", mtu=%u, rate=%u", group->settings[FLAG_MTU],
                     group->settings[FLAG_RATE]);
    return flags;
}

const struct partition_group *partitions_changed_group(const struct partitions *before,
                                                       const struct partitions *after)
{
    LIST_EACH(group, &after->groups) {
        const struct partition_group *old = partitions_find_group(before, group->gid);
        if (old && group == partitions_find_group(after, group->gid) &&
            memcmp(old->settings, group->settings, sizeof group->settings) != 0)
            return group;
    }
    return NULL;
}
