/* The inventory over HTTP. */
#include "parts.h"
#include "smwarden/links/verdict.h"
#include "smwarden/topology/locate.h"

#include <strings.h>

enum {
    MOST_ITEMS = 256,
    MOST_CHANGES_LISTED = 1000,
    MOST_FAULTS_LISTED = 200,
    USUAL_MATCHES = 20,
    MOST_MATCHES = 256,
    LONGEST_SEARCH = 1024,
};

static void await(struct request *request, inventory_ready_fn *ready)
{
    bool fresh = text_equal(request_parameter(request, "fresh"), "1");
    inventory_await(request->node, fresh ? INVENTORY_CURRENT : INVENTORY_ANY, ready, request);
}

static void reply_view(struct request *request, enum inventory_view which)
{
    const struct blob *inventory = request->node->inventory;
    const struct view *view = &inventory_of(inventory)->views[which];
    reply(request, 200, JSON_TYPE, inventory->data + view->offset, view->size);
}

static void reply_fabric(const char *failure, void *context)
{
    struct request *request = context;
    if (failure)
        refuse(request, 503, "%s", failure);
    else
        reply_view(request, text_ends_with(request->path, "cabled") ? VIEW_CABLED : VIEW_PRESENT);
}

static void get_fabric(void *state, struct request *request)
{
    await(request, reply_fabric);
}

static void get_accepted(void *state, struct request *request)
{
    if (inventory_view(request->node->inventory, VIEW_ACCEPTED))
        reply_view(request, VIEW_ACCEPTED);
    else
        refuse(request, 404, NONE_ACCEPTED);
}

static json_t *describe_age(const struct node *node)
{
    struct inventory_state state = inventory_state(node);
    int64_t at = state.discovered_wall_ms;
    return json_pack("{so so so sb}", "discovered", json_text(at ? clock_format(at).text : NULL),
                     "age_seconds", at ? json_seconds(MAX(clock_wall_ms() - at, 0)) : json_null(),
                     "failure", json_text(state.failure), "current", state.is_current);
}

/* A summary says itself whether it is current, and an old one helps when the fabric is down. */
static void reply_summary(const char *failure, void *context)
{
    struct request *request = context;
    const struct node *node = request->node;
    if (!node->inventory) {
        refuse(request, 503, "%s", failure);
        return;
    }
    json_auto_t *head = describe_age(node);
    struct buf text = {0};
    json_object_set_new(head, "accepted_ms",
                        json_integer(inventory_of(node->inventory)->head.accepted_ms));
    json_object_set_new(head, "accepted_all_ms",
                        json_integer(inventory_of(node->inventory)->head.accepted_all_ms));
    json_object_set_new(head, "faults",
                        topo_changes_json(topology_faults(node), MOST_FAULTS_LISTED));
    json_write(&text, head);
    /* The two objects become one. */
    text.data[text.size - 1] = ',';
    buf_puts(&text, inventory_of(node->inventory)->summary.data + 1);
    reply_text(request, JSON_TYPE, &text);
}

static void get_summary(void *state, struct request *request)
{
    await(request, reply_summary);
}

static void post_refresh(void *state, struct request *request)
{
    inventory_await(request->node, INVENTORY_NEW, reply_summary, request);
}

/* A member's name stands for its port. */
static void reply_located(const char *failure, void *context)
{
    struct request *request = context;
    const struct node *node = request->node;
    struct topo_search search = {request_parameter(request, "q")};
    uint64_t limit = USUAL_MATCHES;
    LIST_EACH(member, &node->config->members)
        if (strcasecmp(member->name, search.text) == 0)
            search.port_guid = member->port_guid;
    if (!node->inventory) {
        refuse(request, 503, "%s", failure);
    } else if (request_number(request, "limit", &limit)) {
        search.limit = MIN(limit, MOST_MATCHES);
        json_t *answer = topo_locate(inventory_view(node->inventory, VIEW_PRESENT),
                                     inventory_view(node->inventory, VIEW_ABSENT), &search);
        json_object_update_new(answer, describe_age(node));
        reply_json(request, answer);
    }
}

static void get_locate(void *state, struct request *request)
{
    const char *text = request_parameter(request, "q");
    if (text && *text && strlen(text) <= LONGEST_SEARCH)
        await(request, reply_located);
    else
        refuse(request, 400, "q must be a name, GUID or LID of up to %d characters",
               LONGEST_SEARCH);
}

static void reply_accepted(const char *refusal, const struct topo_changes *changes,
                           struct write_outcome outcome, void *context)
{
    struct request *request = context;
    bool has_items = text_ends_with(request->path, "items");
    if (refusal)
        refuse(request, outcome.end == WRITE_TIMED_OUT ? 503 : 409, "%s", refusal);
    else
        reply_json(request,
                   json_pack("{sb sb so*}", "replicated", outcome.replicated, "saved",
                             outcome.saved, "changes",
                             has_items ? topo_changes_json(changes, MOST_CHANGES_LISTED) : NULL));
}

static void post_accept(void *state, struct request *request)
{
    inventory_order_acceptance(request->node, (struct acceptance){0}, reply_accepted, request);
}

static void post_accept_items(void *state, struct request *request)
{
    const json_t *list = json_object_get(request->body, "items");
    struct acceptance acceptance = {0};
    JSON_EACH(item, list)
        if (json_is_string(item) && item_index < MOST_ITEMS)
            hostlist_add(&acceptance.items, json_string_value(item));
    if (!acceptance.items.count || acceptance.items.count != json_array_size(list)) {
        refuse(request, 400, "\"items\" must list 1 to %d hosts, switches or ports", MOST_ITEMS);
        hostlist_free(&acceptance.items);
        return;
    }
    LIST_EACH(item, &acceptance.items) {
        const struct link *link =
            link_table_find(link_table_in(request->node->copies), *item, NULL);
        acceptance.even_if_same |= link && link_awaits_acceptance(link);
    }
    inventory_order_acceptance(request->node, acceptance, reply_accepted, request);
}

ROUTES(&topology_service,
       {"GET", "/v1/fabric", ACCESS_OPEN, get_fabric,
        "Every node, port and link. With ?fresh=1, waits for a discovery that is due."},
       {"GET", "/v1/fabric/cabled", ACCESS_OPEN, get_fabric,
        "The same, with what is off but not accepted as gone. Takes ?fresh=1 too."},
       {"GET", "/v1/fabric/accepted", ACCESS_OPEN, get_accepted, "The accepted topology."},
       {"GET", "/v1/fabric/summary", ACCESS_OPEN, get_summary,
        "Counts, tiers, faulty links, and each switch's hosts and neighbours. Takes ?fresh=1 too."},
       {"POST", "/v1/fabric/refresh", ACCESS_ADMIN, post_refresh,
        "Discovers the fabric now, and gives its summary."},
       {"GET", "/v1/locate", ACCESS_OPEN, get_locate,
        "The ports of the hosts or switches that ?q= names. Takes ?limit=N and ?fresh=1."},
       {"POST", "/v1/fabric/accept", ACCESS_ADMIN, post_accept, "Accepts the fabric as it is.",
        DISCOVERY_MS},
       {"POST", "/v1/fabric/accept-items", ACCESS_ADMIN, post_accept_items,
        "Accepts only some hosts, switches or ports: {items}.", DISCOVERY_MS});
