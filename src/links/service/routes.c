/* The routes for links, but for their list, their history and paths. */
#include "state.h"

enum {
    MOST_WAITING = 64,
};

static void write_ports(struct request *request, const struct run *run, json_t *nothing)
{
    struct metrics metrics = {.cluster = run->in.config->cluster};
    link_write_port_metrics(link_table_in(&run->in.copies), &metrics);
    reply_text(request, METRICS_TYPE, &metrics.text);
}

static void get_ports(void *service, struct request *request)
{
    request_defer(request, write_ports, NULL);
}

static void get_lanes(void *service, struct request *request)
{
    const struct lane_shares *lanes = &link_table_in(request->node->copies)->head.lanes;
    json_t *percent = json_array();
    for (int sl = 0; sl < LANES && lanes->measured_ms; sl++)
        json_array_append_new(percent, json_real(lanes->per_mille[sl] / 10.0));
    reply_json(request,
               json_pack("{sI si si so}", "time_ms", (json_int_t)lanes->measured_ms, "ports",
                         lanes->ports, "saturated_ports", lanes->saturated, "percent", percent));
}

static bool check_text(const json_t *body, const char *name, bool required, size_t longest,
                       struct error *error)
{
    const char *text = json_get_text(body, name);
    if (required && !text[strspn(text, " \t")])
        return FAIL(error, "the %s is missing", name);
    return strlen(text) <= longest || FAIL(error, "the %s is over %zu bytes long", name, longest);
}

static bool check_flag(const json_t *body, const char *name, struct error *error)
{
    const json_t *flag = json_object_get(body, name);
    return !flag || json_is_boolean(flag) || FAIL(error, "%s must be true or false", name);
}

/* Refuses the request if it fails. */
static bool admit(const struct link_service *service, struct request *request,
                  enum link_operation operation)
{
    json_t *body = request->body;
    bool on_switch = operation == OP_DRAIN || operation == OP_RESUME,
         disables =
             (operation == OP_DISABLE || operation == OP_DRAIN) && !json_get_bool(body, "dry_run");
    struct error error;
    if (!*json_get_text(body, "by"))
        json_object_set_new(body, "by", json_string("an operator"));
    if (!check_flag(body, "dry_run", &error) || !check_flag(body, "cut_off", &error) ||
        !check_flag(body, "accept_loss", &error) ||
        !check_text(body, on_switch ? "switch" : "link", operation != OP_POLL,
                    sizeof(struct link_name), &error) ||
        !check_text(body, "reason", disables, LINK_LONGEST_REASON, &error) ||
        !check_text(body, "by", false, LINK_LONGEST_BY, &error))
        refuse(request, 400, "%s", error.text);
    else if ((disables || operation == OP_ENABLE || operation == OP_CLEAR ||
              operation == OP_RESUME) &&
             service->node->config->mode == CONFIG_OBSERVE)
        refuse(request, 409, "in observe mode smwarden changes nothing");
    else if (on_switch && service->node->state->paused)
        refuse(request, 409, "smwarden is paused, and asks for no sweep; run: smwarden pause off");
    else if (!service->leader_since)
        refuse(request, 503, "the subnet has no leader just now; try again");
    else if (service->waiting.count >= MOST_WAITING)
        refuse(request, 503, "%d orders are waiting already; try again", MOST_WAITING);
    else
        return true;
    return false;
}

static void enqueue(struct request *request, enum link_operation operation)
{
    struct link_service *service = node_state_of(request->node, &links_service);
    *LIST_ADD(&service->waiting) = (struct waiting_order){request, operation, clock_ms()};
    if (operation == OP_POLL)
        node_announce(service->node, NODE_WANTS_WALK);
    links_step(service);
}

static void post_order(void *service, struct request *request)
{
    static const char *const verbs[] = {
        [OP_POLL] = "poll",    [OP_DISABLE] = "disable", [OP_ENABLE] = "enable",
        [OP_CLEAR] = "clear",  [OP_ACCEPT] = "accept",   [OP_DRAIN] = "drain",
        [OP_RESUME] = "resume"};
    enum link_operation operation = OP_POLL;
    while (!text_ends_with(request->path, verbs[operation]))
        operation++;
    if (links_read_filter(request, &(struct link_filter){0}) && admit(service, request, operation))
        enqueue(request, operation);
}

static void accepted(const char *refusal, const struct topo_changes *changes,
                     struct write_outcome outcome, void *context)
{
    struct request *request = context;
    if (refusal) {
        refuse(request, outcome.end == WRITE_TIMED_OUT ? 503 : 409, "cannot accept it: %s",
               refusal);
        return;
    }
    json_object_set_new(request->body, "outcome", links_outcome_json(request->node, outcome));
    enqueue(request, OP_ACCEPT);
}

/* It is `topology accept SWITCH/PORT`, for a link by any of its names. */
static void post_accept(void *service, struct request *request)
{
    const struct node *node = request->node;
    struct error error;
    if (!admit(service, request, OP_ACCEPT))
        return;
    const struct link *link =
        link_table_find(link_table_in(node->copies), json_get_text(request->body, "link"), &error);
    if (!link) {
        refuse(request, 404, "%s", error.text);
    } else if (!link_awaits_acceptance(link)) {
        refuse(request, 409, "cannot accept %s: it is neither lost nor slow", link_name(link).text);
    } else {
        const struct link_end *end =
            &link->ends[link->ends[0].lost_ms && link_joins_switches(link)];
        struct acceptance acceptance = {.even_if_same = true};
        *LIST_ADD(&acceptance.items) = xasprintf(GUID_FORMAT "/%d", end->guid, end->port);
        inventory_order_acceptance(node, acceptance, accepted, request);
    }
}

ROUTES(&links_service,
       {"GET", LINKS_PATH "/lanes", ACCESS_OPEN, get_lanes, "The measured share of each SL."},
       {"GET", LINKS_PATH "/metrics", ACCESS_OPEN, get_ports, "Prometheus metrics for every port."},
       {"POST", LINKS_PATH "/poll", ACCESS_ADMIN, post_order,
        "Walk the fabric and read the counters now, then list the links.", DISCOVERY_MS},
       {"POST", LINKS_PATH "/disable", ACCESS_ADMIN, post_order,
        "Move the routes off a link, and disable it: {link, reason, by, dry_run, cut_off, "
        "accept_loss}.",
        DISCOVERY_MS},
       {"POST", LINKS_PATH "/enable", ACCESS_ADMIN, post_order, "Enable a link: {link, by}.",
        DISCOVERY_MS},
       {"POST", LINKS_PATH "/clear", ACCESS_ADMIN, post_order,
        "Clear a link's error counters, and judge it anew: {link, by}.", DISCOVERY_MS},
       {"POST", LINKS_PATH "/accept", ACCESS_ADMIN, post_accept,
        "Accept that a link is down, or its rate: {link, by}.", DISCOVERY_MS},
       {"POST", "/v1/switches/drain", ACCESS_ADMIN, post_order,
        "Move the routes off a switch: {switch, reason, by, dry_run, accept_loss}.", DISCOVERY_MS},
       {"POST", "/v1/switches/resume", ACCESS_ADMIN, post_order,
        "Give a drained switch its share of the routes again: {switch, by}.", DISCOVERY_MS});
