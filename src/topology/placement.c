#include "smwarden/topology/placement.h"

#include "smwarden/topology/domains.h"

#define SPACE " \t"

enum key {
    HOSTS,
    TIERS,
    DOMAIN,
    KEYS
};

static const char *const keys[KEYS] = {"hosts=", "tiers=", "domain="};

struct reading {
    struct topo_placement *placement;
    json_t *places, *hosts; /* by name: a place's index plus one, and a host's line */
    size_t line;
    struct error error;
};

static enum key key_of(const char *word)
{
    enum key key = 0;
    while (key < KEYS && strncasecmp(word, keys[key], strlen(keys[key])) != 0)
        key++;
    return key;
}

bool topo_is_placement(const char *text)
{
    while (*(text += strspn(text, "\xef\xbb\xbf\r\n" SPACE)) == '#')
        text += strcspn(text, "\r\n");
    return key_of(text) != KEYS;
}

static void drop_spaces_by_commas(char *line)
{
    char *to = line;
    for (const char *c = line; *c;) {
        size_t spaces = strspn(c, SPACE);
        if (!spaces || (c[spaces] != ',' && (to == line || to[-1] != ',')))
            *to++ = *c;
        c += spaces ?: 1;
    }
    *to = '\0';
}

static bool split_line(struct reading *r, char *line, char *values[KEYS])
{
    for (const char *c = line; *c; c++)
        if ((unsigned char)*c > 0x7f)
            return FAIL(&r->error, "has a character that is not ASCII, such as a non-breaking "
                                   "space or a curly quote");
    drop_spaces_by_commas(line);
    for (char *word; (word = strsep(&line, SPACE));) {
        enum key key = key_of(word);
        if (*word && (key == KEYS || values[key]))
            return FAIL(&r->error,
                        "unexpected \"%.60s\"; a line is like "
                        "hosts=gpu[01-18] tiers=leaf1,spine1 domain=nvl1",
                        word);
        if (*word)
            values[key] = word + strlen(keys[key]);
    }
    return (values[HOSTS] && *values[HOSTS]) || FAIL(&r->error, "names no hosts");
}

/* Finds or adds the place below `*index`, and sets that to it. */
static bool descend(struct reading *r, const char *name, int tier, size_t *index)
{
    struct topo_placement *placement = r->placement;
    size_t known = (size_t)json_get_int(r->places, name);
    if (!text_is_name(name, HOSTLIST_LONGEST_NAME))
        return FAIL(&r->error, "tier \"%.60s\" is not 1 to %d letters, digits, '.', '_' and '-'",
                    name, HOSTLIST_LONGEST_NAME);
    if (!known && placement->places.count == TOPO_MOST_NODES)
        return FAIL(&r->error, "more than %d switches", TOPO_MOST_NODES);
    if (!known) {
        *LIST_ADD(&placement->places) = (struct topo_place){xstrdup(name), tier, *index, r->line};
        known = placement->places.count;
        json_object_set_new(r->places, name, json_integer((json_int_t)known));
    }
    const struct topo_place *place = &placement->places.items[known - 1];
    if (place->tier != tier || place->parent != *index)
        return FAIL(&r->error, "%s has another tier, or others above it, in line %zu", name,
                    place->line);
    *index = known - 1;
    return true;
}

static bool read_tiers(struct reading *r, char *text, size_t *leaf)
{
    const char *names[TOPO_MOST_TIERS] = {TOPO_NO_PLACE};
    int count = !text || !*text;
    for (char *rest = count ? NULL : text; rest; count++) {
        if (count == TOPO_MOST_TIERS)
            return FAIL(&r->error, "more than %d tiers", TOPO_MOST_TIERS);
        names[count] = strsep(&rest, ",");
    }
    *leaf = SIZE_MAX;
    while (count-- > 0)
        if (!descend(r, names[count], count, leaf))
            return false;
    return true;
}

static bool read_line(struct reading *r, char *line)
{
    struct topo_placement *placement = r->placement;
    json_auto_t *domains = json_object();
    char *values[KEYS] = {0};
    size_t leaf, first = placement->hosts.count;
    if (!split_line(r, line, values) || !read_tiers(r, values[TIERS], &leaf) ||
        !hostlist_expand(values[HOSTS], TOPO_MOST_NODES, &placement->hosts, &r->error))
        return false;
    for (size_t i = first; i < placement->hosts.count; i++) {
        const char *host = placement->hosts.items[i];
        if (json_object_get(r->hosts, host))
            return FAIL(&r->error, "%s is also in line %" PRId64, host,
                        json_get_int(r->hosts, host));
        json_object_set_new(r->hosts, host, json_integer((json_int_t)r->line));
        *LIST_ADD(&placement->leaves) = leaf;
        if (values[DOMAIN] && *values[DOMAIN])
            json_object_set_new(domains, host, json_text(values[DOMAIN]));
    }
    topo_domains_update(placement->domains, domains);
    return topo_domains_check(domains, &r->error);
}

bool topo_placement_parse(char *text, struct topo_placement *placement, struct error *error)
{
    json_auto_t *places = json_object(), *hosts = json_object();
    struct reading r = {placement, places, hosts};
    placement->domains = json_object();
    for (char *line; (line = text_next_line(&text));) {
        r.line++;
        line[strcspn(line, "#")] = '\0';
        line = text_trim(line);
        if (*line && !read_line(&r, line))
            return FAIL(error, "line %zu: %s", r.line, r.error.text);
    }
    return placement->hosts.count > 0 || FAIL(error, "names no hosts");
}

void topo_placement_free(struct topo_placement *placement)
{
    LIST_EACH(place, &placement->places)
        free(place->name);
    free(placement->places.items);
    free(placement->leaves.items);
    hostlist_free(&placement->hosts);
    json_decref(placement->domains);
    *placement = (struct topo_placement){0};
}

/* `groups` is by index in `places`. */
static struct topo_group *group_of(const struct topo_placement *placement, size_t index,
                                   struct topo_group **groups, struct topo_hierarchy *hierarchy)
{
    const struct topo_place *place = &placement->places.items[index];
    if (groups[index])
        return groups[index];
    struct topo_group *group = groups[index] = xcalloc(1, sizeof(*group));
    group->name = xstrdup(place->name);
    group->tier = place->tier;
    *LIST_ADD(&hierarchy->groups) = group;
    if (place->parent != SIZE_MAX) {
        group->parent = group_of(placement, place->parent, groups, hierarchy);
        *LIST_ADD(&group->parent->children) = group;
    }
    return group;
}

void topo_placement_hierarchy(const struct topo_placement *placement, const char *const *names,
                              struct topo_hierarchy *hierarchy)
{
    AUTO_FREE struct topo_group **groups = xcalloc(placement->places.count + 1, sizeof(*groups));
    for (size_t i = 0; i < placement->hosts.count; i++)
        if (names[i])
            hostlist_add(&group_of(placement, placement->leaves.items[i], groups, hierarchy)->hosts,
                         names[i]);
    LIST_EACH(group, &hierarchy->groups)
        hostlist_sort(&(*group)->hosts);
    topo_hierarchy_arrange(hierarchy);
}

/* A place's GUID is its index plus one, and a place comes after its parent. */
static bool add_node(struct topology *topology, enum topo_kind kind, const char *name,
                     size_t parent, struct error *error)
{
    struct topo_node *node = topo_add(topology, topology->nodes.count + 1, kind);
    struct topo_node *above = parent == SIZE_MAX ? NULL : topo_find(topology, parent + 1);
    if (!node)
        return FAIL(error, "more than %d nodes", TOPO_MOST_NODES);
    if (above && above->port_count == TOPO_LAST_PORT)
        return FAIL(error, "in this format %s is a switch, which has at most %d ports",
                    above->description, TOPO_LAST_PORT);
    topo_describe(node, name, SIZE_MAX);
    return !above || topo_connect(node, 1, above, above->port_count + 1, (struct topo_rate){0});
}

struct topology *topo_placement_graph(const struct topo_placement *placement, struct error *error)
{
    struct topology *topology = topo_new();
    bool ok = true;
    LIST_EACH(place, &placement->places)
        ok = ok && add_node(topology, TOPO_SWITCH, place->name, place->parent, error);
    for (size_t i = 0; ok && i < placement->hosts.count; i++)
        ok = add_node(topology, TOPO_ADAPTER, placement->hosts.items[i], placement->leaves.items[i],
                      error);
    if (!ok) {
        topo_free(topology);
        return NULL;
    }
    topo_finish(topology, NULL);
    return topology;
}
