/* Matches ports and path queries against a QoS policy. */
#include "smwarden/opensm/qos_policy.h"

static int compare_to_range(const void *key, const void *item)
{
    const struct policy_range *range = item;
    uint64_t value = *(const uint64_t *)key;
    return (value > range->last) - (value < range->first);
}

static bool policy_ranges_have(const policy_ranges *ranges, uint64_t value)
{
    return LIST_SEARCH(ranges, &value, compare_to_range) != NULL;
}

static enum policy_answer either(enum policy_answer one, enum policy_answer other)
{
    return one == POLICY_YES || other == POLICY_NO ? one : other;
}

static enum policy_answer holds_pkey(const struct policy_port *port, const policy_ranges *pkeys)
{
    if (!pkeys->count || !port->pkeys)
        return pkeys->count ? POLICY_CANNOT_TELL : POLICY_NO;
    for (size_t i = 0; i < port->pkey_count; i++)
        if (port->pkeys[i] & DEFAULT_PKEY &&
            policy_ranges_have(pkeys, port->pkeys[i] & DEFAULT_PKEY))
            return POLICY_YES;
    return POLICY_NO;
}

/* Only a switch's port 0 has paths, and a name cannot give that number. */
static enum policy_answer has_name(const struct policy_port *port,
                                   const struct policy_port_name *name)
{
    bool is_switch = port->kind == PORTS_SWITCHES;
    if ((!is_switch && port->number != name->number) ||
        (port->node_name && !text_equal(port->node_name, name->node)))
        return POLICY_NO;
    return port->node_name && !is_switch ? POLICY_YES : POLICY_CANNOT_TELL;
}

static enum policy_answer is_in_group(const struct policy_group *group,
                                      const struct policy_port *port)
{
    if (group->kinds >> port->kind & 1 || policy_ranges_have(&group->guids, port->guid))
        return POLICY_YES;
    enum policy_answer answer = holds_pkey(port, &group->pkeys);
    if (holds_pkey(port, &group->doubtful_pkeys) != POLICY_NO)
        answer = either(answer, POLICY_CANNOT_TELL);
    if (group->kinds >> PORTS_SELF & 1)
        answer = either(answer, port->is_master);
    LIST_EACH(name, &group->names)
        answer = either(answer, has_name(port, name));
    return answer;
}

enum policy_answer policy_admits(const struct path_policy *policy, const policy_group_set *set,
                                 const struct policy_port *port)
{
    enum policy_answer answer = set->count ? POLICY_NO : POLICY_YES;
    LIST_EACH(index, set)
        answer = either(answer, is_in_group(&policy->groups.items[*index], port));
    return answer;
}

static bool meets(const policy_ranges *ranges, bool is_given, uint64_t value)
{
    return !ranges->count || (is_given && policy_ranges_have(ranges, value));
}

const struct policy_level *policy_match(const struct path_policy *policy,
                                        const struct policy_query *query)
{
    LIST_EACH(rule, &policy->rules) {
        if (!meets(&rule->classes, query->has_class, query->qos_class) ||
            !meets(&rule->service_ids, query->has_service_id, query->service_id) ||
            !meets(&rule->pkeys, query->has_pkey, query->pkey & DEFAULT_PKEY))
            continue;
        enum policy_answer from = policy_admits(policy, &rule->sources, query->source),
                           to = policy_admits(policy, &rule->destinations, query->destination);
        if (from != POLICY_NO && to != POLICY_NO)
            return from == POLICY_YES && to == POLICY_YES ? &policy->levels.items[rule->level]
                                                          : NULL;
    }
    return &policy->levels.items[policy->default_level];
}
