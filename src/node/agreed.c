/* The agreed topology, by which the sides of a split are told apart. The leader keeps it. */
#include "parts.h"

struct agreed {
    struct node *node;
    struct replica *replica;
    struct weights weights;
};

static void load(void *context)
{
    struct agreed *agreed = context;
    json_auto_t *json = replica_json(agreed->replica);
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
    size_t count = agreed->weights.count;
    prober_set_weights(
        agreed->node->prober,
        (struct weights){xmemdup(agreed->weights.items, count * sizeof(struct switch_weight)),
                         count});
}

/* The smaller side may not redefine the fabric, unless no member is anywhere else. */
static bool may_redefine(const struct agreed *agreed)
{
    const struct node *node = agreed->node;
    bool all_here = true;
    EACH_PEER(i, node) {
        all_here &= map_find_switch(node->map, node->ledger.locations[i].switch_guid) >= 0;
    }
    return node_is_leader(node) && node->map->whole &&
           (all_here || !weights_minority(&agreed->weights, node->map, NULL));
}

static void on_event(void *state, enum node_event event)
{
    struct agreed *agreed = state;
    if (event != NODE_MAPPED || !may_redefine(agreed))
        return;
    struct weights weights = weights_of(agreed->node->map);
    json_t *switches = json_object();
    for (size_t i = 0; i < weights.count; i++)
        json_object_set_new(switches, text_guid(weights.items[i].guid).text,
                            json_integer(weights.items[i].weight));
    free(weights.items);
    replica_publish_json(agreed->replica, node_epoch(agreed->node),
                         json_pack("{so}", "switches", switches));
    load(agreed);
}

static void *start(struct node *node, struct error *error)
{
    struct agreed *agreed = xcalloc(1, sizeof *agreed);
    agreed->node = node;
    agreed->replica = replicas_add(
        node->replicas,
        &(struct replica_spec){.name = "switches", .arrived = load, .context = agreed});
    load(agreed);
    return agreed;
}

static const struct feature agreed_feature = {.start = start, .event = on_event};
REGISTER(features, agreed_feature);
