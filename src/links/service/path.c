/* The paths between two ports, as the switches and the SA give them at this moment. */
#include "state.h"

#include "smwarden/fabric/pkeys.h"
#include "smwarden/fabric/sa.h"
#include "smwarden/links/pairs.h"
#include "smwarden/opensm/replay.h"

#include <endian.h>

enum {
    SA_TIMEOUT_MS = 1500,
    LEADER_MS = 30000,
    FULL_MEMBER = 0x8000,
};

struct tracing {
    struct run run;
    struct request *request;
    struct blob *view;
    struct own_port own;
    bool may_read, is_adaptive, sa_is_silent;
    json_t *paths;
    struct error failure;
};

static const struct link_loads *loads_of(const struct tracing *job)
{
    const struct traffic_view *view = blob_value(job->view);
    return view && view->measured ? &view->measured->loads : NULL;
}

static void add_hop(const struct tracing *job, const struct link *link, int sender, json_t *links)
{
    const struct inputs *in = &job->run.in;
    json_t *hop = link_json(link, link_orders_in(&in->copies), in->inventory);
    link_add_load(loads_of(job), link, hop);
    json_object_set_new(hop, "sender", json_integer(sender));
    json_array_append_new(links, hop);
}

static bool is_active(const struct path_end *end, struct error *why)
{
    AUTO_BUF struct buf reason = {0};
    if (end->port && end->port->lid && (!end->link || end->port->state == PORT_ACTIVE))
        return true;
    if (!end->link)
        return FAIL(why, "%s %s", end->name.text, end->port ? "has no LID" : "is lost");
    link_explain(end->link, &reason);
    return FAIL(why, "the link %s is %s%s%s", link_name(end->link).text,
                end->port ? "not Active" : link_state_name(end->link->state),
                reason.size ? ": " : "", buf_text(&reason));
}

static bool explain_trace(const struct tracing *job, const struct route_trace *trace, uint16_t lid,
                          struct error *why)
{
    static const char *const endings[] = {
        [TRACE_SILENT] = "does not answer, so nothing is known of its route to",
        [TRACE_NO_ENTRY] = "has no route to",
        [TRACE_INACTIVE] = "is not Active, and is on the route to",
        [TRACE_LOOPS] = "leads back to an earlier switch on the route to",
        [TRACE_ASTRAY] = "leads to another port, on the route to"};
    if (trace->end == TRACE_ARRIVES)
        return true;
    struct location last = trace->hops[trace->count - 1];
    const struct topo_node *node = inventory_find(job->run.in.inventory, last.switch_guid);
    AUTO_FREE char *port = xasprintf("/%d", last.port);
    return FAIL(why, "%s%s %s LID %d", node ? node->name : text_guid(last.switch_guid).text,
                last.port ? port : "", endings[trace->end], lid);
}

static bool follow(const struct tracing *job, const struct path_end *from,
                   const struct path_end *to, json_t *links, struct error *why)
{
    const struct inputs *in = &job->run.in;
    if (!is_active(from, why) || !is_active(to, why))
        return false;
    if (from->port == to->port || from->port->at_switch < 0)
        return true;
    if (from->link)
        add_hop(job, from->link, 1, links);
    struct route_trace trace = tables_trace(in->port, in->map, from->port->at_switch, to->lid);
    for (const struct location *hop = trace.hops; hop < trace.hops + trace.count; hop++) {
        const struct link *link = link_table_at(link_table_in(&in->copies), *hop);
        if (hop->port && link)
            add_hop(job, link, link->ends[0].guid != hop->switch_guid, links);
    }
    return explain_trace(job, &trace, to->lid, why);
}

static uint16_t common_key(const struct pkey_table *a, const struct pkey_table *b)
{
    for (const uint16_t *x = a->keys; x < a->keys + a->used; x++)
        for (const uint16_t *y = b->keys; y < b->keys + b->used; y++)
            if (!((*x ^ *y) & ~FULL_MEMBER) && (*x | *y) & FULL_MEMBER)
                return *x | FULL_MEMBER;
    return 0;
}

static bool explain_refusal(const struct tracing *job, const struct path_end *from,
                            const struct path_end *to, struct error *why)
{
    struct pkey_table keys[] = {{from->port}, {to->port}};
    pkeys_read(job->run.in.port, job->run.in.map, keys, ARRAY_LEN(keys));
    uint16_t common = common_key(&keys[0], &keys[1]);
    if (!keys[0].size || !keys[1].size)
        return FAIL(why, "the SA gives no path, and the ports' P_Keys cannot be read");
    if (!common)
        return FAIL(why, "the ports share no partition in which one is a full member");
    return FAIL(why,
                "the SA gives this member no path, though the ports share the P_Key 0x%04x; see "
                "the QoS policy and OpenSM's log",
                common);
}

/* An SA that is silent does not make the path unusable for those who have it already. */
static bool ask_sa(struct tracing *job, const struct path_end *from, const struct path_end *to,
                   json_t *path, struct error *why)
{
    struct path_record record = {.slid = htobe16(from->lid), .dlid = htobe16(to->lid)};
    enum mad_outcome outcome =
        !job->may_read || job->sa_is_silent
            ? MAD_IDLE
            : sa_ask_path(job->run.in.port, job->own.sm_lid, job->own.sm_sl,
                          PATH_BY_SLID | PATH_BY_DLID, &record, SA_TIMEOUT_MS);
    job->sa_is_silent |= outcome == MAD_LOST;
    if (outcome == MAD_ANSWERED)
        json_object_update_new(path, json_pack("{so si}", "pkey",
                                               json_textf("0x%04x", be16toh(record.pkey)), "sl",
                                               be16toh(record.class_and_sl) & 0xf));
    else if (outcome != MAD_REFUSED)
        json_object_set_new(path, "sa_error",
                            json_string(job->may_read
                                            ? "the SA does not answer"
                                            : "partitions were not checked, which needs a token"));
    return outcome != MAD_REFUSED || explain_refusal(job, from, to, why);
}

static json_t *describe_end(const struct path_end *end)
{
    return json_pack("{so so si si}", "name", json_text(end->name.text), "host",
                     json_text(end->link && *end->link->host ? end->link->host : NULL), "lid",
                     end->lid, "lids", end->port ? 1 << end->port->lmc : 0);
}

static json_t *describe_path(struct tracing *job, const struct path_pair *pair, int source)
{
    const struct path_end *from = &pair->ends[source], *to = &pair->ends[!source];
    json_t *links = json_array(),
           *path = json_pack("{so so ss sb sn sn sn so}", "from", describe_end(from), "to",
                             describe_end(to), "direction", source ? "back" : "forward", "adaptive",
                             job->is_adaptive, "pkey", "sl", "sa_error", "links", links);
    struct error why;
    bool works = follow(job, from, to, links, &why) && ask_sa(job, from, to, path, &why);
    json_object_set_new(path, "error", json_text(works ? NULL : why.text));
    return path;
}

static void trace(void *context)
{
    struct tracing *job = context;
    const struct inputs *in = &job->run.in;
    struct path_pairs pairs = {0};
    if (link_find_pairs(link_table_in(&in->copies), in->map,
                        request_parameter(job->request, "from"),
                        request_parameter(job->request, "to"), &pairs, &job->failure))
        LIST_EACH(pair, &pairs)
            for (int source = 0; source < 2 && !job->run.cancelled; source++)
                json_array_append_new(job->paths, describe_path(job, pair, source));
    free(pairs.items);
}

static void traced(void *context)
{
    struct tracing *job = context;
    json_t *answer =
        json_pack("{so so}", "paths", job->paths, "period", link_period_json(loads_of(job)));
    blob_unref(job->view);
    if (*job->failure.text || job->run.cancelled) {
        json_decref(answer);
        refuse(job->request, job->run.cancelled ? 503 : 404, "%s",
               job->run.cancelled ? GAVE_WAY : job->failure.text);
    } else {
        reply_json(job->request, answer);
    }
}

static void traffic_seen(struct blob *view, void *context)
{
    struct request *request = context;
    struct link_service *service = node_state_of(request->node, &links_service);
    struct tracing job = {.request = request,
                          blob_ref(view),
                          *request->node->own,
                          request_may(request, ACCESS_READ),
                          engine_is_adaptive(node_engine(request->node)),
                          .paths = json_array()};
    RUN_ON_FABRIC(service, tracer, trace, traced, job);
}

static bool is_name(const char *text)
{
    return text && text[strspn(text, " \t")] && strlen(text) < sizeof(struct link_name);
}

static void get_path(void *service, struct request *request)
{
    const struct node *node = request->node;
    if (!is_name(request_parameter(request, "from")) || !is_name(request_parameter(request, "to")))
        refuse(request, 400,
               "from and to must each name a host, an adapter, a GUID or a LID, in "
               "fewer than %zu bytes",
               sizeof(struct link_name));
    else if (!map_is_of_fabric(node->map) || !link_table_in(node->copies)->count)
        refuse(request, 503, "this member sees no link; smwarden status says why");
    else
        traffic_await(node, traffic_seen, request);
}

ROUTES(&links_service,
       {"GET", "/v1/path", ACCESS_OPEN, get_path,
        "Each hop between ?from= and ?to=, both ways and on each rail, with the SA's P_Key and SL.",
        LEADER_MS, .reads_token = true});
