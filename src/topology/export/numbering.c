/* Names and block numbers that last. A numbering has a list of slots for each of the keys below. */
#include "formats.h"

#include "smwarden/topology/names.h"

#define GROUPS "groups"
#define UNITS(by_domain) ((by_domain) ? "domains" : "leaves")

/* Not a root that only joins others, nor the leaf that is invented for the hosts on a spine. */
static bool is_of_switches(const struct export_job *job, const struct topo_group *group)
{
    return group->switches.count > 0 &&
           topo_find_switch(job->topology, group->switches.items[0])->tier == group->tier;
}

/* A slot for each group, which is empty unless that is named after switches. */
static struct slots list_groups(const struct export_job *job,
                                const struct topo_hierarchy *hierarchy)
{
    struct slots slots = {0};
    LIST_EACH(group, &hierarchy->groups) {
        struct slot *slot = slots_add(&slots, (*group)->name);
        for (size_t i = 0; is_of_switches(job, *group) && i < (*group)->switches.count; i++)
            hostlist_add(&slot->members, (*group)->switches.items[i]);
    }
    return slots;
}

/* Any name is better than a GUID. A group that has the name itself has had first call on it. */
static bool may_keep(const struct export_job *job, const struct topo_group *group, const char *name)
{
    return *name && (topo_is_guid_name(group->name) || !topo_is_guid_name(name)) &&
           (!topo_find_switch(job->topology, name) || hostlist_contains(&group->switches, name));
}

void export_keep_names(const struct export_job *job, struct topo_hierarchy *hierarchy)
{
    AUTO_SLOTS struct slots past = slots_read(json_object_get(job->options->numbering, GROUPS));
    if (past.count == 0)
        return;
    AUTO_SLOTS struct slots today = list_groups(job, hierarchy);
    AUTO_FREE size_t *found = slots_match(&past, &today);
    for (size_t i = 0; i < today.count; i++) {
        struct topo_group *group = hierarchy->groups.items[i];
        if (found[i] == NO_SLOT || !may_keep(job, group, past.items[found[i]].name))
            continue;
        free(group->name);
        group->name = xstrdup(past.items[found[i]].name);
    }
    topo_hierarchy_arrange(hierarchy);
}

struct slots export_list_units(const struct export_job *job, const struct topo_hierarchy *hierarchy,
                               bool by_domain)
{
    struct slots units = {0};
    json_auto_t *numbers = json_object();
    LIST_EACH(leaf, &hierarchy->leaves)
        LIST_EACH(host, &(*leaf)->hosts) {
            const char *name = by_domain ? export_domain(job, *host) : (*leaf)->name;
            if (name && !json_get_int(numbers, name)) {
                slots_add(&units, name);
                json_object_set_new(numbers, name, json_integer((json_int_t)units.count));
            }
            if (name)
                hostlist_add(&units.items[json_get_int(numbers, name) - 1].members, *host);
        }
    return units;
}

/* A numbering knows hosts by the source's names. */
static size_t *match_units(const struct export_job *job, const struct slots *past,
                           const struct slots *units)
{
    AUTO_SLOTS struct slots originals = {0};
    LIST_EACH(unit, units) {
        struct slot *slot = slots_add(&originals, unit->name);
        LIST_EACH(host, &unit->members)
            hostlist_add(&slot->members,
                         json_string_value(json_object_get(job->originals, *host)) ?: *host);
    }
    return slots_match(past, &originals);
}

static void move_unit(struct slot *unit, struct slots *to)
{
    *LIST_ADD(to) = *unit;
    *unit = (struct slot){0};
}

/* Unless this export never had it, as with a leaf of storage servers. */
static void add_vacancy(const struct export_job *job, const struct hostlist *only,
                        const struct slot *past, struct slots *to)
{
    struct slot vacancy = {.vacant = true};
    LIST_EACH(host, &past->members)
        if (export_admits(job, only, *host))
            hostlist_add(&vacancy.members, *host);
    if (vacancy.members.count > 0)
        move_unit(&vacancy, to);
}

void export_keep_order(const struct export_job *job, const struct hostlist *only, bool by_domain,
                       struct slots *units)
{
    AUTO_SLOTS struct slots past =
        slots_read(json_object_get(job->options->numbering, UNITS(by_domain)));
    if (past.count == 0)
        return;
    AUTO_FREE size_t *found = match_units(job, &past, units);
    AUTO_FREE struct slot **holders = xcalloc(past.count, sizeof(*holders));
    struct slots ordered = {0};
    size_t left = units->count;
    for (size_t i = 0; i < units->count; i++)
        if (found[i] != NO_SLOT)
            holders[found[i]] = &units->items[i];
    for (size_t i = 0; i < past.count && left > 0; i++) {
        left -= holders[i] != NULL;
        if (holders[i])
            move_unit(holders[i], &ordered);
        else
            add_vacancy(job, only, &past.items[i], &ordered);
    }
    for (size_t i = 0; i < units->count; i++)
        if (found[i] == NO_SLOT)
            move_unit(&units->items[i], &ordered);
    slots_free(units);
    *units = ordered;
}

/* Takes `today`. */
static void update(json_t *numbering, const char *key, struct slots today)
{
    AUTO_SLOTS struct slots past = slots_read(json_object_get(numbering, key));
    json_object_set_new(numbering, key, slots_update(&past, &today));
    slots_free(&today);
}

json_t *topo_numbering_update(const struct topology *topology,
                              const struct topo_export_options *options, bool with_domains)
{
    AUTO_NOTES struct topo_notes notes = {0};
    AUTO_HIERARCHY struct topo_hierarchy hierarchy = {0};
    CLEANUP(export_job_free) struct export_job job = {topology, NULL, options, .notes = &notes};
    json_t *numbering = json_copy(options->numbering) ?: json_object();
    export_name_hosts(&job);
    if (!export_hierarchy(&job, NULL, &hierarchy))
        return numbering;
    update(numbering, GROUPS, list_groups(&job, &hierarchy));
    update(numbering, UNITS(false), export_list_units(&job, &hierarchy, false));
    if (with_domains)
        update(numbering, UNITS(true), export_list_units(&job, &hierarchy, true));
    return numbering;
}
