/* The status document: the core's state, and what an operator should know about it. */
#include "smwarden/inventory/inventory.h"
#include "upkeep.h"

int report_masters_seen(const struct report_sources *sources)
{
    int masters = core_masters_seen(member_core(sources->member));
    LIST_EACH(stranger, watch_strangers(sources->watch))
        masters += stranger->seen.presence == SEEN_SM && stranger->seen.state == SM_MASTER;
    return masters;
}

static enum presence presence_of(const struct report_sources *sources, int member)
{
    const struct evidence *evidence = member_evidence(sources->member);
    return member == sources->node->self ? evidence->local.seen.presence
                                         : evidence->peers[member].seen.presence;
}

static json_t *reasons_of(const struct report_sources *sources, int member,
                          const struct member_view *view)
{
    const struct node *node = sources->node;
    const struct core *core = member_core(sources->member);
    json_t *reasons = json_array();
    const struct fence_record *fence = &core_report(core)->agreement.fences[member];
    const char *failure = node_heartbeat(node, member) ? node_heartbeat(node, member)->failure : "";
    enum presence presence = presence_of(sources, member);
    if (fence->active)
        json_array_append_new(
            reasons,
            json_textf("fenced %s ago%s",
                       text_duration(MAX(clock_wall_ms() - fence->wall_ms, 0) / 1000 * 1000).text,
                       core_fence_view(core, member).lapsed ? ", but the fence no longer holds"
                                                            : ""));
    bool hidden = core_cannot_see(core, member);
    if (!view->heard)
        json_array_append_new(reasons, json_string(hidden ? "this member neither sees nor hears it"
                                                          : "its supervisor is silent"));
    for (unsigned bit = 1; bit; bit <<= 1)
        if (view->unready & bit & ~(unsigned)UNREADY_FENCED)
            json_array_append_new(reasons, json_string(unready_text(bit)));
    if (*failure && view->unready & (UNREADY_NOT_RUNNING | UNREADY_STARTING))
        json_array_append_new(reasons, json_text(failure));
    if (member != node->self && !hidden &&
        (presence == SEEN_UNREACHABLE || presence == SEEN_ABSENT || presence == SEEN_SILENT ||
         presence == SEEN_NOTHING))
        json_array_append_new(reasons,
                              json_string(presence == SEEN_SILENT
                                              ? "its port does not answer SMInfo"
                                              : "its port cannot be reached on the fabric"));
    if (!view->ready && !json_array_size(reasons))
        json_array_append_new(reasons,
                              json_string(view->role == ROLE_MASTER ? "in its first sweep"
                                          : view->role == ROLE_HELD ? "held"
                                                                    : "not yet seen as standby"));
    return reasons;
}

static void add_member_problems(const struct node *node, const struct core *core, int member,
                                json_t *status)
{
    const char *name = node_name(node, member);
    const struct heartbeat *heartbeat = node_heartbeat(node, member);
    struct fence_view fence = core_fence_view(core, member);
    struct advice disagreement = core_disagreement(core, member);
    AUTO_FREE char *cancel = xasprintf("to cancel that, run: smwarden unfence %s", name);
    if (fence.fencer != NOBODY)
        status_problem(status, SEVERITY_WARNING, cancel, "%s is fencing %s",
                       node_name(node, fence.fencer), name);
    if (fence.failure)
        status_problem(status, SEVERITY_WARNING, "repair the fence method, or power that node off",
                       "%s", fence.failure);
    uint64_t guid = node->config->members.items[member].port_guid;
    if (heartbeat && heartbeat->guid != guid)
        snprintf(disagreement.text, sizeof disagreement.text,
                 "its port_guid is " GUID_FORMAT " there and " GUID_FORMAT " here", heartbeat->guid,
                 guid);
    if (*disagreement.text)
        status_problem(status, SEVERITY_WARNING,
                       "make the files agree, and on each member run: smwarden config reload",
                       "smwarden.yaml differs on %s: %s", name, disagreement.text);
    add_version_problem(node, member, status);
}

static void add_member(const struct report_sources *sources, int member, json_t *status)
{
    const struct node *node = sources->node;
    const struct core *core = member_core(sources->member);
    struct member_view view = core_shown_view(core, member);
    const struct heartbeat *heartbeat = node_heartbeat(node, member);
    const char *name = node_name(node, member);
    json_t *reasons = reasons_of(sources, member, &view);
    json_array_append_new(
        json_object_get(status, "members"),
        json_pack("{ss ss sb sb so si ss so ss so ss so so so}", "name", name, "role",
                  role_name(view.role), "ready", view.ready, "eligible", view.eligible, "reasons",
                  reasons, "priority", view.priority, "peer",
                  member == node->self ? "self"
                  : view.heard         ? "heard"
                                       : "silent",
                  "port_guid", json_guid(node->config->members.items[member].port_guid), "state",
                  sm_state_name(view.state), "cabled_to",
                  json_text(node_place(node, watch_location(sources->watch, member)).text),
                  "fabric", presence_name(presence_of(sources, member)), "version",
                  json_text(heartbeat ? heartbeat->version.text : NULL), "opensm_version",
                  json_text(heartbeat ? heartbeat->opensm_version.text : NULL), "url",
                  json_textf("http://%s", node->config->members.items[member].address)));
    bool planned = view.unready & UNREADY_DRAINED && view.role != ROLE_FENCED;
    AUTO_BUF struct buf why = {0};
    for (size_t i = 0; i < json_array_size(reasons); i++)
        buf_printf(&why, "%s%s", i ? "; " : "", json_string_value(json_array_get(reasons, i)));
    struct advice advice = core_advise_on_member(core, member);
    bool unknown = !view.heard && !view.unready && core_cannot_see(core, member);
    if (!view.ready && !unknown)
        status_problem(status, planned ? SEVERITY_NOTICE : SEVERITY_WARNING,
                       *advice.text ? advice.text : NULL, "%s is not ready: %s", name,
                       buf_text(&why));
    add_member_problems(node, core, member, status);
}

static void add_strangers(const struct report_sources *sources, json_t *status)
{
    const struct node *node = sources->node;
    LIST_EACH(stranger, watch_strangers(sources->watch)) {
        const struct sighting *seen = &stranger->seen;
        if (seen->presence != SEEN_SM && seen->presence != SEEN_SILENT)
            continue;
        const char *state = seen->presence == SEEN_SM ? sm_state_name(seen->state) : "silent";
        struct short_text place = node_place(node, stranger->location);
        json_array_append_new(json_object_get(status, "strangers"),
                              json_pack("{so so ss si sb so}", "guid", json_guid(stranger->guid),
                                        "description", json_text(stranger->description), "state",
                                        state, "priority", seen->priority, "same_key",
                                        seen->same_key, "cabled_to", json_text(place.text)));
        const struct map_port *port = node->map ? map_find_port(node->map, stranger->guid) : NULL;
        struct advice advice = core_advise_on_stranger(member_core(sources->member), stranger->guid,
                                                       port && port->node_type == IB_NODE_SWITCH);
        status_problem(status, SEVERITY_WARNING, advice.text,
                       "the stranger " GUID_FORMAT " (%s) at %s is %s%s", stranger->guid,
                       stranger->description, place.text, state,
                       seen->presence == SEEN_SM && !seen->same_key ? ", with another sm_key" : "");
    }
}

static void add_fabric(const struct report_sources *sources, json_t *status)
{
    const struct node *node = sources->node;
    if (!node->inventory)
        return;
    const struct inventory_counts *counts = &inventory_of(node->inventory)->counts;
    size_t switches = counts->switches, adapters = counts->adapters,
           others = json_array_size(json_object_get(status, "strangers"));
    const char *engine = node_engine(node);
    json_object_set_new(status, "fabric",
                        json_pack("{sI sI sI so sb}", "switches", (json_int_t)switches, "adapters",
                                  (json_int_t)adapters, "ports_in_init",
                                  (json_int_t)watch_stuck_ports(sources->watch), "engine",
                                  json_text(*engine ? engine : NULL), "smaller_side",
                                  node->state->smaller_side));
    struct short_text other_sms = text_count(others, "other SM");
    status_line(status, "Fabric", "%s, %s%s%s; %s", text_count(switches, "switch").text,
                text_count(adapters, "adapter").text, *engine ? ", routed by " : "", engine,
                others ? other_sms.text : "no other SM");
}

/* Empty unless the master's supervisor says that its OpenSM has stopped answering. */
static struct error describe_silence(const struct node *node, const struct core *core)
{
    struct error text = {""};
    const struct report *master = core_masters_report(core);
    if (!master || !master->silent_ms)
        return text;
    error_set(&text, "the master, %s, has not answered for %s",
              node_name(node, node->state->master),
              text_duration(master->silent_ms / 100 * 100).text);
    if (master->kill_in_ms)
        error_set(&text, "%s; unless it does, it is replaced in %s", text.text,
                  text_duration(master->kill_in_ms / 100 * 100).text);
    else
        error_set(&text, "%s, and is left alone", text.text);
    return text;
}

static void add_master_problems(const struct node *node, const struct core *core, int masters,
                                json_t *status)
{
    struct error silence = describe_silence(node, core);
    bool cut_off = core_is_cut_off(core);
    if (cut_off)
        status_problem(status, masters ? SEVERITY_WARNING : SEVERITY_CRITICAL, "ask another member",
                       "this member cannot see %s%s",
                       node->state->smaller_side ? "the rest of the fabric" : "the fabric",
                       masters ? "" : ", and sees no master");
    if (masters > 1 || (!masters && !cut_off))
        status_problem(status, SEVERITY_CRITICAL, "see why: smwarden events",
                       masters ? "%d SMs are master" : "the subnet has no master", masters);
    else if (masters && !node->state->subnet_up)
        status_problem(status, SEVERITY_CRITICAL, NULL, "%s",
                       *silence.text ? silence.text
                                     : "the master has not brought the subnet up yet");
}

static void add_cluster_problems(const struct report_sources *sources, json_t *status)
{
    const struct node *node = sources->node;
    const struct core *core = member_core(sources->member);
    int masters = report_masters_seen(sources);
    add_master_problems(node, core, masters, status);
    if (*node->state->situation)
        status_problem(status, SEVERITY_WARNING, NULL, "%s", node->state->situation);
    if (node->state->paused)
        status_problem(status, SEVERITY_WARNING, "run: smwarden pause off",
                       "paused: no member takes any automatic action");
    else if (masters == 1 && !core_failover_ready(core) && !core_is_cut_off(core))
        status_problem(status, SEVERITY_WARNING, NULL, "no standby is ready to take over");
    add_upkeep_problems(sources, status);
}

static json_t *summarize(const struct node *node, const struct core *core)
{
    const struct report *master = core_masters_report(core);
    if (core_is_cut_off(core))
        return json_string("this member is cut off; ask another");
    return json_textf("%s, %s",
                      node->state->subnet_up        ? "subnet up"
                      : master && master->silent_ms ? "the master is silent"
                                                    : "subnet without a serving master",
                      core_failover_ready(core) ? "ready to fail over" : "cannot fail over");
}

json_t *report_status(const struct report_sources *sources)
{
    const struct node *node = sources->node;
    const struct core *core = member_core(sources->member);
    const struct cluster_state *state = node->state;
    bool leader_is_master = state->leader != NOBODY && core_is_master(core, state->leader);
    int master = leader_is_master ? state->leader : state->master;
    json_t *status = json_pack(
        "{ss ss ss ss ss sI ss? ss? sb sb sb si s[] s[] s[] s[]}", "cluster", node->config->cluster,
        "node", node_name(node, node->self), "version", SMWARDEN_VERSION, "mode",
        config_mode_names[node->config->mode], "phase", phase_words[state->phase].name, "epoch",
        (json_int_t)state->epoch, "master", master == NOBODY ? NULL : node_name(node, master),
        "leader", state->leader == NOBODY ? NULL : node_name(node, state->leader), "subnet_up",
        state->subnet_up, "failover_ready", core_failover_ready(core), "paused", state->paused,
        "masters_seen", report_masters_seen(sources), "members", "strangers", "lines", "problems");
    add_cluster_problems(sources, status);
    EACH_NODE(i, node)
        add_member(sources, i, status);
    add_strangers(sources, status);
    add_fabric(sources, status);
    node_add_status(node, status);
    json_object_set_new(status, "health", json_string(status_health(status)));
    json_object_set_new(status, "summary", summarize(node, core));
    return status;
}
