/* The routes for links, but for one link's history. */
#include "state.h"

enum {
    MOST_WAITING = 64,
};

/* Refuses the request if it fails. */
static bool read_filter(struct request *request, struct link_filter *filter)
{
    const char *verdict = request_parameter(request, "verdict") ?: "ok";
    uint64_t limit = INT64_MAX;
    *filter = (struct link_filter){LINK_OK, request_parameter(request, "host") ?: ""};
    while (filter->least < LINK_VERDICTS && !text_equal(verdict, link_verdict_name(filter->least)))
        filter->least++;
    if (filter->least == LINK_VERDICTS) {
        refuse(request, 400, "verdict must be ok, suspect or bad");
        return false;
    }
    bool is_sound = request_number(request, "limit", &limit);
    filter->limit = limit;
    return is_sound;
}

static json_t *list_found(const struct run *run, const json_t *fenced)
{
    struct fenced_ports fences = {0};
    json_t *names = json_array();
    JSON_EACH(at, fenced)
        fences.of[at_index] = location_from_json(at);
    found_ports found = find_disabled_ports(&run->in, link_orders_in(&run->in.copies), &fences);
    LIST_EACH(port, &found)
        json_array_append_new(names, json_text(port->name.text));
    free(found.items);
    return names;
}

static void write_list(struct request *request, const struct run *run, json_t *material)
{
    const struct link_table *table = link_table_in(&run->in.copies);
    const struct link_orders *orders = link_orders_in(&run->in.copies);
    struct link_filter filter;
    struct buf text = {0};
    if (!read_filter(request, &filter))
        return;
    json_auto_t *summary = link_summary_json(table), *ports = json_array();
    LIST_EACH(order, orders)
        if (!link_order_is_drain(order))
            json_array_append_new(ports, json_text(order->port.text));
    json_object_update_new(summary,
                           json_pack("{so sO sO so}", "drained_switches", links_drains_json(orders),
                                     "stale", json_object_get(material, "stale"), "disabled_ports",
                                     ports, "unrecorded_ports",
                                     list_found(run, json_object_get(material, "fences"))));
    json_write(&text, summary);
    buf_truncate(&text, text.size - strlen("}"));
    buf_puts(&text, ",\"links\":");
    link_write_list(table, orders, run->in.inventory, &filter, &text);
    buf_puts(&text, "}\n");
    reply_text(request, JSON_TYPE, &text);
}

void links_list(void *service, struct request *request)
{
    struct fenced_ports fences = fenced_ports_of(request->node);
    json_t *fenced = json_array();
    for (int i = 0; i < MAX_MEMBERS; i++)
        json_array_append_new(fenced, location_to_json(fences.of[i]));
    request_defer(request, write_list,
                  json_pack("{sb so}", "stale", links_are_stale(request->node), "fences", fenced));
}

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
    if (read_filter(request, &(struct link_filter){0}) && admit(service, request, operation))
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
       {"GET", LINKS_PATH, ACCESS_OPEN, links_list,
        "The links, worst first; takes ?limit=N, ?verdict=suspect or bad, and ?host=NAME."},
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
