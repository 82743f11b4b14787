/* The agreed topology, by which the sides of a split, and another subnet, are told apart. The
 * leader keeps it. */
#include "state.h"

enum {
    HOST_SAMPLE = 64,
    KNOWN_LIMIT = 16384
};

static bool has_every_member(const struct watch *watch)
{
    bool all_here = true;
    EACH_PEER(i, watch->node) {
        all_here &= map_find_switch(watch->node->map, watch_location(watch, i).switch_guid) >= 0;
    }
    return all_here;
}

static json_t *guids_on(const struct node *node)
{
    json_t *guids = json_object();
    size_t hosts = 0;
    LIST_EACH(port, &node->map->ports)
        if (port->node_type == IB_NODE_SWITCH ||
            (config_member_by_guid(node->config, port->guid) == NOBODY && hosts++ < HOST_SAMPLE))
            json_object_set_new(guids, text_guid(port->guid).text, json_true());
    return guids;
}

/* A fabric that has every member and no other SM is ours, rebuilt. */
static bool shares_nothing(const struct watch *watch)
{
    const struct node *node = watch->node;
    if (!node->map || !node->map->switches.count || !json_object_size(watch->agreed.known) ||
        (node->config->members.count > 1 && has_every_member(watch) && !watch->strangers.count))
        return false;
    LIST_EACH(port, &node->map->ports)
        if (json_object_get(watch->agreed.known, text_guid(port->guid).text))
            return false;
    return true;
}

static void load(void *context)
{
    struct watch *watch = context;
    struct agreed *agreed = &watch->agreed;
    json_auto_t *json = blob_json(replica_blob(agreed->replica));
    json_t *switches = json_object_get(json, "switches"), *weight;
    const char *guid;
    free(agreed->weights.items);
    agreed->weights =
        (struct weights){xcalloc(json_object_size(switches), sizeof(struct switch_weight)), 0};
    json_object_foreach(switches, guid, weight) {
        struct switch_weight *entry = &agreed->weights.items[agreed->weights.count++];
        text_to_guid(guid, &entry->guid);
        entry->weight = json_integer_value(weight);
    }
    json_decref(agreed->known);
    agreed->known = json_incref(json_object_get(json, "known"));
    size_t count = agreed->weights.count;
    prober_set_weights(
        watch->prober,
        (struct weights){xmemdup(agreed->weights.items, count * sizeof(struct switch_weight)),
                         count});
    watch->walk.shares_nothing = shares_nothing(watch);
}

/* The smaller side may not redefine the fabric, unless no member is anywhere else. On another
 * fabric, a member leads only because an operator has said that it is ours. */
static bool may_redefine(const struct watch *watch)
{
    const struct node *node = watch->node;
    return node_is_leader(node) && node->map->whole &&
           (watch->walk.shares_nothing
                ? node->state->forced
                : has_every_member(watch) ||
                      !weights_minority(&watch->agreed.weights, node->map, NULL));
}

/* Every switch that the fabric has had, since the far side of a split is no other subnet; and some
 * hosts, since a small fabric's only switch may be replaced. */
static json_t *known_guids(const struct watch *watch)
{
    json_t *present = guids_on(watch->node), *known = watch->agreed.known;
    if (watch->walk.shares_nothing || json_object_size(known) > KNOWN_LIMIT || !known)
        return present;
    known = json_copy(known);
    json_object_update(known, present);
    json_decref(present);
    return known;
}

void agreed_review(struct watch *watch)
{
    const struct node *node = watch->node;
    watch->walk.shares_nothing = shares_nothing(watch);
    if (!may_redefine(watch))
        return;
    struct weights weights = weights_of(node->map);
    json_t *switches = json_object();
    for (size_t i = 0; i < weights.count; i++)
        json_object_set_new(switches, text_guid(weights.items[i].guid).text,
                            json_integer(weights.items[i].weight));
    free(weights.items);
    replica_publish(
        watch->agreed.replica, node->state->epoch,
        blob_from_json(json_pack("{so so}", "switches", switches, "known", known_guids(watch))));
    load(watch);
}

void agreed_open(struct watch *watch)
{
    watch->agreed.replica =
        replicas_add(watch->node->replicas,
                     &(struct replica_spec){.name = "switches", .arrived = load, .context = watch});
    load(watch);
}
