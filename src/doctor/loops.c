#include "smwarden/doctor/doctor.h"
#include "smwarden/opensm/replay.h"
#include "smwarden/topology/tiers.h"

#define CHECK "credit_loops"
#define LAST_SL 15

static bool is_adaptive(const char *engine)
{
    return strstr(engine, "ar_") || strstr(engine, "dfp");
}

static void add_cycle(const struct topo_loop_check *check, bool with_lanes, json_t *finding)
{
    LIST_EACH(channel, &check->cycle) {
        const struct topo_port *port = &channel->node->ports[channel->port];
        AUTO_FREE char *lane = with_lanes ? xasprintf(" on VL%d", channel->lane) : xstrdup("");
        doctor_add_detail(finding, "%s/%d -> %s/%d%s", channel->node->name, channel->port,
                          port->peer->name, port->peer_port, lane);
    }
}

static void check_class(const struct topology *topology, const struct topo_switch_tables *tables,
                        const json_t *class, const char *engine, json_t *findings)
{
    const char *name = json_get_text(class, "name");
    int sl = (int)json_get_int(class, "sl") & LAST_SL;
    struct topo_loop_check check = topo_check_loops(topology, tables, sl);
    json_t *finding;
    if (check.cycle.count == 0)
        finding =
            doctor_add(findings, DOCTOR_OK, CHECK, NULL,
                       "no credit loop in class %s (SL %d): its lanes break each cycle", name, sl);
    else if (engine_assigns_sls(engine))
        finding = doctor_add(findings, DOCTOR_WARNING, CHECK,
                             "make every job take its SL from the SA's path records, which NCCL "
                             "and UCX do not by default, or use an engine that needs no SLs",
                             "%s avoids credit loops by giving each path an SL; traffic that "
                             "always uses SL %d has this one",
                             engine, sl);
    else
        finding = doctor_add(findings, DOCTOR_CRITICAL, CHECK,
                             "choose a routing_engine without loops: ftree, or updn with a "
                             "root_guid_file; on a tree, look for a cable within a tier or hosts "
                             "on spines",
                             "credit loop in class %s (SL %d): these %zu links can deadlock", name,
                             sl, check.cycle.count);
    add_cycle(&check, true, finding);
    free(check.cycle.items);
}

static void note_limits(const struct topology *topology, const struct topo_switch_tables *tables,
                        const char *engine, json_t *findings)
{
    struct topo_tiers tiers = topo_measure_tiers(topology);
    bool sideways = tiers.count > 1 && tiers.items[tiers.count - 1].sideways;
    size_t unread = 0;
    free(tiers.items);
    LIST_EACH(node, &topology->switches)
        unread += !tables[(*node)->index].ports;
    if (unread > 0)
        doctor_add(findings, DOCTOR_WARNING, CHECK, "check the M_Key, then run the doctor again",
                   "the forwarding tables of %s could not be read, so a loop through "
                   "them would go unseen",
                   text_count(unread, "switch").text);
    if (is_adaptive(engine) || sideways)
        doctor_add(findings, DOCTOR_NOTE, "adaptive_routing",
                   "with adaptive routing on, check its tables too, with the vendor's ibdiagnet",
                   "the loop check follows the static routes only; adaptive routing%s also sends "
                   "packets by other ports and longer paths, from tables that it cannot read",
                   is_adaptive(engine) ? "" : ", which Dragonfly+ fabrics rely on,");
}

void doctor_check_loops(const struct topology *topology, struct topo_switch_tables *tables,
                        const json_t *classes, const char *engine, doctor_lane_reader *read_lanes,
                        void *context, json_t *findings)
{
    struct topo_loop_check merged = topo_check_loops(topology, tables, TOPO_ONE_LANE);
    if (merged.cut_from)
        doctor_add(findings, merged.outdated ? DOCTOR_WARNING : DOCTOR_CRITICAL, "routes",
                   "if no sweep was under way, check OpenSM's log and the root_guid_file",
                   "routes between hosts lead nowhere at %s, such as from %s to %s",
                   text_count(merged.dead_ends + merged.outdated, "forwarding entry").text,
                   merged.cut_from->name, merged.cut_to->name);
    if (merged.cycle.count == 0)
        doctor_add(findings, DOCTOR_OK, CHECK, NULL,
                   "no credit loop in any class, among %s between links",
                   text_count(merged.dependencies, "dependency").text);
    else if (read_lanes(context, tables))
        JSON_EACH(class, classes)
            check_class(topology, tables, class, engine, findings);
    else
        add_cycle(&merged, false,
                  doctor_add(findings, DOCTOR_WARNING, CHECK, "run the doctor again",
                             "these routes form a credit loop unless they change lanes, and the "
                             "SL2VL tables could not be read"));
    note_limits(topology, tables, engine, findings);
    free(merged.cycle.items);
}
