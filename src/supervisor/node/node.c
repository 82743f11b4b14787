#include "attachments.h"

#define CALL_EACH(node, hook, argument)          \
    LIST_EACH(each, &(node)->attached->services) \
        if (each->service->hook)                 \
    each->service->hook(each->state, argument)

struct attachments *attachments_new(void)
{
    return xcalloc(1, sizeof(struct attachments));
}

void node_attach(const struct node *node, const struct service *service, void *state)
{
    *LIST_ADD(&node->attached->services) = (struct attachment){service, state};
}

void *node_start(const struct node *node, const struct service *service)
{
    void *state = service->start(node);
    node_attach(node, service, state);
    return state;
}

void *node_state_of(const struct node *node, const struct service *service)
{
    LIST_EACH(each, &node->attached->services)
        if (each->service == service)
            return each->state;
    return NULL;
}

void node_announce(const struct node *node, enum node_event event)
{
    if (event == NODE_TAKING_OVER || event == NODE_FOLLOWS || event == NODE_STOPPING)
        LIST_EACH(run, &node->attached->on_fabric)
            (*run)->cancelled = true;
    CALL_EACH(node, event, event);
}

void node_add_options(const struct node *node, struct opensm_options *owned)
{
    CALL_EACH(node, opensm_options, owned);
}

void node_add_heartbeat(const struct node *node, struct heartbeat *heartbeat)
{
    CALL_EACH(node, heartbeat, heartbeat);
}

void node_add_status(const struct node *node, json_t *status)
{
    CALL_EACH(node, status, status);
}

void node_add_metrics(const struct node *node, struct metrics *metrics)
{
    CALL_EACH(node, metrics, metrics);
}

void node_nudge(const struct node *node)
{
    node->news->is_urgent = true;
    timer_start(node->tick, 0);
}

const char *node_engine(const struct node *node)
{
    const struct heartbeat *master = node_heartbeat(node, node->state->master);
    return master ? master->engine : "";
}

int node_acting_leader(const struct node *node)
{
    if (node->state->leader != NOBODY || node->config->mode != CONFIG_OBSERVE)
        return node->state->leader;
    EACH_NODE(i, node)
        if (node_heartbeat(node, i) && !(node_heartbeat(node, i)->report.unready & UNREADY_LINK))
            return i;
    return NOBODY;
}

static void free_tables(void *tables)
{
    tables_close(tables);
    free(tables);
}

bool tables_blob_decode(struct blob *blob, struct error *error)
{
    struct fabric_tables tables;
    if (!tables_open(blob->data, blob->size, &tables, error))
        return false;
    blob->value = xmemdup(&tables, sizeof tables);
    blob->free_value = free_tables;
    return true;
}

struct blob *tables_blob(struct fabric_tables *tables, struct error *error)
{
    struct buf bytes = {0};
    tables_encode(tables, &bytes);
    tables_free(tables);
    AUTO_BLOB struct blob *blob = blob_new(&bytes);
    return tables_blob_decode(blob, error) ? blob_ref(blob) : NULL;
}
