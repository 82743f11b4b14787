#include "cabling.h"

#include "smwarden/topology/names.h"
#include "smwarden/topology/sets.h"
#include "smwarden/topology/tiers.h"

#define MOST_DETAILS 40
#define MOST_SIDE_CABLES 3
#define MOST_TIERS 8 /* a deeper fabric is a chain or a mesh, not a tree */

/* The switches of one tier that are joined by the tier above, and how they are usually cabled. */
struct siblings {
    LIST(const struct topo_node *) below;
    LIST(const struct topo_node *) above;
    int *cables; /* from one below to each one above */
    int uplinks, downlinks;
    bool is_uplink[TOPO_LAST_PORT + 1];
};

struct shortfall {
    const struct topology *accepted;
    size_t switches, lacking, unaccepted;
    json_t *details;
};

/* A small switch that hangs off some leaves, for a few hosts of its own, ranks above them. */
static bool is_side_switch(const struct topo_node *node)
{
    int hosts = topo_endpoint_count(node), switches = 0;
    EACH_LINK(port, node)
        switches += hosts && port->peer->kind == TOPO_SWITCH;
    return hosts && switches <= MOST_SIDE_CABLES;
}

static bool leads_up(const struct topo_node *node, const struct topo_port *port)
{
    return port->peer && port->peer->kind == TOPO_SWITCH && port->peer->tier > node->tier &&
           !is_side_switch(port->peer);
}

/* From outside, a director is one switch, whichever of its chips a cable goes to. */
static bool is_same_switch(const struct topo_node *node, const struct topo_node *a,
                           const struct topo_node *b)
{
    return a == b || (topo_share_chassis(a, b) && !topo_share_chassis(node, a));
}

/* To `upper`, or to any switch if that is NULL. */
static int count_uplinks(const struct topo_node *node, const struct topo_node *upper)
{
    int count = 0;
    EACH_LINK(port, node)
        count += (!upper || is_same_switch(node, port->peer, upper)) && leads_up(node, port);
    return count;
}

static int count_downlinks(const struct topo_node *node)
{
    int count = 0;
    EACH_LINK(port, node)
        count += topo_is_endpoint(port->peer) ||
                 (port->peer->kind == TOPO_SWITCH && port->peer->tier < node->tier);
    return count;
}

/* The commonest count of uplinks; the higher one in a tie, since cables go missing but do not
 * appear. */
static int usual_uplinks(const struct siblings *group, const struct topo_node *upper)
{
    size_t votes[TOPO_LAST_PORT + 1] = {0};
    int usual = 0;
    LIST_EACH(node, &group->below)
        votes[count_uplinks(*node, upper)]++;
    for (int count = 1; count <= TOPO_LAST_PORT; count++)
        if (votes[count] >= votes[usual])
            usual = count;
    return usual;
}

static void keep_one_chip_of_each(struct siblings *group)
{
    size_t kept = 0;
    LIST_EACH(upper, &group->above) {
        bool repeats = false;
        for (size_t i = 0; i < kept; i++)
            repeats |= is_same_switch(group->below.items[0], *upper, group->above.items[i]);
        if (!repeats)
            group->above.items[kept++] = *upper;
    }
    group->above.count = kept;
}

static void learn_pattern(struct siblings *group)
{
    size_t votes[TOPO_LAST_PORT + 1] = {0};
    keep_one_chip_of_each(group);
    group->cables = xcalloc(group->above.count, sizeof(*group->cables));
    for (size_t i = 0; i < group->above.count; i++)
        group->uplinks += group->cables[i] = usual_uplinks(group, group->above.items[i]);
    group->uplinks = MAX(group->uplinks, usual_uplinks(group, NULL));
    LIST_EACH(node, &group->below) {
        group->downlinks = MAX(group->downlinks, count_downlinks(*node));
        EACH_LINK(port, *node)
            votes[topo_port_number(*node, port)] += leads_up(*node, port);
    }
    for (int number = 1; number <= TOPO_LAST_PORT; number++)
        group->is_uplink[number] = 2 * votes[number] >= group->below.count;
}

/* A leaf for storage or management may have fewer uplinks, for fewer hosts. It is then cabled
 * evenly, or has several cables to a switch where the others have fewer. */
static bool is_smaller_by_design(const struct siblings *group, const struct topo_node *node)
{
    int uplinks = count_uplinks(node, NULL);
    bool is_even = true, is_otherwise = false;
    for (size_t i = 0; i < group->above.count; i++) {
        int cables = count_uplinks(node, group->above.items[i]);
        is_even &= cables * (int)group->above.count == uplinks;
        is_otherwise |= cables > group->cables[i];
    }
    return (is_even || is_otherwise) &&
           count_downlinks(node) * group->uplinks <= group->downlinks * uplinks;
}

static json_t *describe_shortfall(const struct siblings *group, const struct topo_node *node)
{
    AUTO_BUF struct buf lacks = {0}, dark = {0};
    for (size_t i = 0; i < group->above.count; i++) {
        int missing = group->cables[i] - count_uplinks(node, group->above.items[i]);
        if (missing > 0)
            buf_printf(&lacks, "%s%d to %s", lacks.size ? ", " : "; lacks ", missing,
                       group->above.items[i]->name);
    }
    for (int number = 1; number <= node->port_count; number++)
        if (group->is_uplink[number] && !node->ports[number].peer)
            buf_printf(&dark, "%s%d", dark.size ? ", " : "; no link on port ", number);
    return json_textf("%s has %d of %d%s%s", node->name, count_uplinks(node, NULL), group->uplinks,
                      buf_text(&lacks), buf_text(&dark));
}

static bool is_accepted(const struct topology *accepted, const struct topo_node *node)
{
    const struct topo_node *same = accepted ? topo_find(accepted, node->guid) : NULL;
    return same && count_uplinks(same, NULL) <= count_uplinks(node, NULL);
}

static void judge(struct siblings *group, struct shortfall *shortfall)
{
    learn_pattern(group);
    shortfall->switches += group->below.count;
    LIST_EACH(node, &group->below) {
        if (count_uplinks(*node, NULL) >= group->uplinks || is_smaller_by_design(group, *node))
            continue;
        shortfall->unaccepted += !is_accepted(shortfall->accepted, *node);
        if (shortfall->lacking++ < MOST_DETAILS)
            json_array_append_new(shortfall->details, describe_shortfall(group, *node));
    }
}

/* Indexed by the node that stands for each group. */
static struct siblings **group_tier(const struct topology *topology, int tier)
{
    struct siblings **groups = xcalloc(topology->nodes.count, sizeof(*groups));
    AUTO_FREE size_t *sets = sets_new(topology->nodes.count);
    LIST_EACH(node, &topology->switches)
        EACH_LINK(port, *node)
            if ((*node)->tier == tier && !(*node)->idle && leads_up(*node, port))
                sets_join(sets, (*node)->index, port->peer->index);
    LIST_EACH(node, &topology->switches) {
        if ((*node)->idle || (*node)->tier < tier || (*node)->tier > tier + 1)
            continue;
        struct siblings **group = &groups[sets_find(sets, (*node)->index)];
        *group = *group ?: xcalloc(1, sizeof(**group));
        if ((*node)->tier == tier)
            *LIST_ADD(&(*group)->below) = *node;
        else
            *LIST_ADD(&(*group)->above) = *node;
    }
    return groups;
}

static void report(const struct shortfall *shortfall, int tier, json_t *findings)
{
    AUTO_FREE char *what = tier ? xasprintf("switches of tier %d", tier) : xstrdup("leaves");
    if (!shortfall->lacking) {
        doctor_add(findings, DOCTOR_OK, "uplinks", NULL,
                   "none of the %zu %s lacks an uplink that the others have", shortfall->switches,
                   what);
        return;
    }
    json_t *finding = doctor_add(
        findings, shortfall->unaccepted ? DOCTOR_WARNING : DOCTOR_NOTE, "uplinks",
        shortfall->unaccepted
            ? "reseat or replace those cables; the traffic below shares the uplinks that are left"
            : "nothing, if that is meant; the accepted topology lacks them too",
        "%zu of %zu %s %s uplinks", shortfall->lacking, shortfall->switches, what,
        shortfall->lacking == 1 ? "lacks" : "lack");
    json_object_set(finding, "details", shortfall->details);
    if (shortfall->lacking > MOST_DETAILS)
        doctor_add_detail(finding, "and %zu more", shortfall->lacking - MOST_DETAILS);
}

static void check_tier(const struct topology *topology, const struct topology *accepted, int tier,
                       json_t *findings)
{
    AUTO_FREE struct siblings **groups = group_tier(topology, tier);
    struct shortfall shortfall = {accepted, .details = json_array()};
    for (size_t i = 0; i < topology->nodes.count; i++) {
        struct siblings *group = groups[i];
        if (!group)
            continue;
        if (group->below.count > 1 && group->above.count > 0)
            judge(group, &shortfall);
        free(group->below.items);
        free(group->above.items);
        free(group->cables);
        free(group);
    }
    if (shortfall.switches)
        report(&shortfall, tier, findings);
    json_decref(shortfall.details);
}

void doctor_check_uplinks(const struct topology *topology, const struct topology *accepted,
                          json_t *findings)
{
    int top = 0;
    LIST_EACH(node, &topology->switches)
        top = MAX(top, (*node)->tier);
    for (int tier = 0; tier < MIN(top, MOST_TIERS); tier++)
        check_tier(topology, accepted, tier, findings);
}
