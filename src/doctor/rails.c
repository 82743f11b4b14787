/* In a rail-optimized fabric each leaf has the same adapter, such as mlx5_2, of every host of a
 * rack. An adapter's name is what follows the host's in its description. */
#include "cabling.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/topology/names.h"
#include "smwarden/topology/sets.h"

#define MOST_DETAILS 40

struct leaf {
    const char *rail; /* NULL unless most of its hosts have one adapter here */
    int hosts;
    struct hostlist rails; /* of the whole rack, in the leaf that stands for it */
};

struct layout {
    const struct topology *topology;
    struct leaf *leaves; /* by node index */
    size_t *racks;
};

/* NULL for an adapter that says nothing of rails. */
static const char *adapter_name(const struct topo_node *node)
{
    const char *space = node->host ? strchr(topo_label(node), ' ') : NULL;
    return space && node->host->adapter_count > 1 ? space + 1 : NULL;
}

static void find_rail(const struct topo_node *node, struct leaf *leaf)
{
    EACH_LINK(port, node)
        leaf->hosts += adapter_name(port->peer) != NULL;
    EACH_LINK(port, node) {
        const char *name = adapter_name(port->peer);
        int votes = 0;
        EACH_LINK(other, node)
            votes += name && text_equal(name, adapter_name(other->peer));
        if (votes > 1 && 2 * votes > leaf->hosts) {
            leaf->rail = name;
            return;
        }
    }
}

/* Leaves that have most of their hosts in common are one rack's. */
static void join_rack(const struct layout *layout, const struct topo_node *node)
{
    AUTO_FREE int *shared = xcalloc(layout->topology->nodes.count, sizeof(*shared));
    EACH_LINK(port, node)
        for (size_t i = 0; adapter_name(port->peer) && i < port->peer->host->adapter_count; i++)
            EACH_LINK(cable, port->peer->host->adapters[i]) {
                const struct leaf *other = &layout->leaves[cable->peer->index];
                if (other->rail && 2 * ++shared[cable->peer->index] >
                                       MAX(other->hosts, layout->leaves[node->index].hosts))
                    sets_join(layout->racks, node->index, cable->peer->index);
            }
}

static struct hostlist *rails_of_rack(const struct layout *layout, const struct topo_node *leaf)
{
    return &layout->leaves[sets_find(layout->racks, leaf->index)].rails;
}

/* Returns how many leaves have a rail. */
static size_t survey(struct layout *layout)
{
    const struct topology *topology = layout->topology;
    size_t count = 0;
    LIST_EACH(node, &topology->switches)
        find_rail(*node, &layout->leaves[(*node)->index]);
    LIST_EACH(node, &topology->switches)
        if (layout->leaves[(*node)->index].rail)
            join_rack(layout, *node);
    LIST_EACH(node, &topology->switches)
        if (layout->leaves[(*node)->index].rail) {
            hostlist_add(rails_of_rack(layout, *node), layout->leaves[(*node)->index].rail);
            count++;
        }
    LIST_EACH(node, &topology->switches)
        hostlist_sort(&layout->leaves[(*node)->index].rails);
    return count;
}

/* The leaf of that rail in the same rack as `leaf`, or NULL. */
static const struct topo_node *leaf_for(const struct layout *layout, const struct topo_node *leaf,
                                        const char *rail)
{
    LIST_EACH(node, &layout->topology->switches)
        if (text_equal(layout->leaves[(*node)->index].rail, rail) &&
            rails_of_rack(layout, *node) == rails_of_rack(layout, leaf))
            return *node;
    return NULL;
}

/* A management host has only a few adapters, and takes whatever ports are free. */
static bool follows_rails(const struct topo_host *host, const struct hostlist *rails)
{
    size_t matching = 0;
    for (size_t i = 0; i < host->adapter_count; i++)
        matching += hostlist_contains(rails, adapter_name(host->adapters[i]) ?: "");
    return 2 * matching > rails->count;
}

static bool find_crossings(const struct layout *layout, const struct topo_host *host,
                           struct hostlist *lines)
{
    size_t before = lines->count;
    for (size_t i = 0; i < host->adapter_count; i++) {
        const char *name = adapter_name(host->adapters[i]);
        EACH_LINK(port, host->adapters[i]) {
            const char *rail = layout->leaves[port->peer->index].rail;
            if (!name || !rail || text_equal(name, rail) ||
                !follows_rails(host, rails_of_rack(layout, port->peer)))
                continue;
            const struct topo_node *right = leaf_for(layout, port->peer, name);
            if (right)
                *LIST_ADD(lines) =
                    xasprintf("%s %s is on %s/%d, the leaf for %s; it belongs on %s", host->name,
                              name, port->peer->name, port->peer_port, rail, right->name);
        }
    }
    return lines->count > before;
}

static void add_details(json_t *finding, const struct hostlist *lines)
{
    for (size_t i = 0; i < MIN(lines->count, MOST_DETAILS); i++)
        doctor_add_detail(finding, "%s", lines->items[i]);
    if (lines->count > MOST_DETAILS)
        doctor_add_detail(finding, "and %zu more", lines->count - MOST_DETAILS);
}

static void check_crossings(const struct layout *layout, json_t *findings)
{
    AUTO_HOSTLIST struct hostlist lines = {0};
    size_t hosts = 0;
    LIST_EACH(host, &layout->topology->hosts)
        hosts += find_crossings(layout, host, &lines);
    if (!hosts)
        return;
    json_t *finding = doctor_add(
        findings, DOCTOR_WARNING, "crossed_rails",
        "move those cables; traffic that should stay on one leaf now crosses the spines",
        "%s %s crossed rails", text_count(hosts, "host").text, hosts == 1 ? "has" : "have");
    add_details(finding, &lines);
}

/* Whether a host that is named like it, as gpu2 is like gpu7, is on that leaf and has every rail.
 */
static bool has_whole_sibling(const struct topo_host *host, const struct topo_node *leaf,
                              const struct hostlist *rails)
{
    size_t stem = strcspn(host->name, "0123456789");
    EACH_LINK(port, leaf) {
        const struct topo_host *other = port->peer->host;
        if (other && other->adapter_count >= rails->count &&
            strcspn(other->name, "0123456789") == stem &&
            strncmp(other->name, host->name, stem) == 0)
            return true;
    }
    return false;
}

static bool has_rail(const struct topo_host *host, const char *rail)
{
    for (size_t i = 0; i < host->adapter_count; i++)
        if (text_equal(text_after(strchrnul(topo_label(host->adapters[i]), ' '), " "), rail))
            return true;
    return false;
}

/* A host that is off has no adapter on the fabric, so this one is up. */
static void find_lacking(const struct layout *layout, const struct topo_host *host,
                         struct hostlist *lines)
{
    const struct topo_port *cable = topo_next_link(host->adapters[0], host->adapters[0]->ports);
    const struct hostlist *rails = cable ? rails_of_rack(layout, cable->peer) : NULL;
    if (!rails || host->adapter_count >= rails->count ||
        !(follows_rails(host, rails) || has_whole_sibling(host, cable->peer, rails)))
        return;
    LIST_EACH(rail, rails)
        if (!has_rail(host, *rail))
            *LIST_ADD(lines) = xasprintf("%s lacks %s, which belongs on %s", host->name, *rail,
                                         leaf_for(layout, cable->peer, *rail)->name);
}

static void check_hosts(const struct layout *layout, json_t *findings)
{
    AUTO_HOSTLIST struct hostlist lines = {0};
    LIST_EACH(host, &layout->topology->hosts)
        find_lacking(layout, host, &lines);
    if (lines.count)
        add_details(doctor_add(findings, DOCTOR_WARNING, "missing_adapter",
                               "drain those hosts, and check each adapter and its cable; a job "
                               "that uses every rail fails or slows there",
                               "hosts that are up lack %s that the others in their rack have",
                               text_count((int64_t)lines.count, "adapter").text),
                    &lines);
}

static bool holds_all(const struct hostlist *rails, const struct hostlist *others)
{
    LIST_EACH(rail, others)
        if (!hostlist_contains(rails, *rail))
            return false;
    return true;
}

/* The rails of the racks that this one falls short of, or NULL. A rack with half their rails or
 * less, or one of a commoner kind than theirs, is taken to be built that way. */
static const struct hostlist *fuller_rack(const struct layout *layout, const struct hostlist *own)
{
    const struct hostlist *fuller = NULL;
    int balance = 0;
    LIST_EACH(node, &layout->topology->switches) {
        const struct hostlist *rails = &layout->leaves[(*node)->index].rails;
        if (rails->count >= 2 * own->count || !holds_all(rails, own))
            continue;
        balance += rails->count > own->count ? 1 : -1;
        if (rails->count > (fuller ?: own)->count)
            fuller = rails;
    }
    return balance >= 0 ? fuller : NULL;
}

static void report_rack(const struct layout *layout, const struct hostlist *own,
                        const struct hostlist *fuller, json_t *findings)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    AUTO_BUF struct buf missing = {0}, names = {0}, leaves = {0};
    LIST_EACH(rail, fuller)
        if (!hostlist_contains(own, *rail))
            buf_printf(&missing, "%s%s", missing.size ? " or " : "", *rail);
    LIST_EACH(node, &layout->topology->switches) {
        if (rails_of_rack(layout, *node) != own)
            continue;
        buf_printf(&leaves, "%s%s (%s)", leaves.size ? ", " : "", (*node)->name,
                   layout->leaves[(*node)->index].rail);
        EACH_LINK(port, *node)
            if (adapter_name(port->peer))
                hostlist_add(&hosts, port->peer->name);
    }
    hostlist_compress(&hosts, &names);
    json_t *finding = doctor_add(
        findings, DOCTOR_WARNING, "missing_rail",
        "check that leaf's power and uplinks; a job that uses every rail fails or slows there",
        "a rack has no leaf for the rail %s, which other racks have", buf_text(&missing));
    doctor_add_detail(finding, "its hosts: %s", buf_text(&names));
    doctor_add_detail(finding, "its leaves: %s", buf_text(&leaves));
}

void doctor_check_rails(const struct topology *topology, json_t *findings)
{
    AUTO_FREE struct leaf *leaves = xcalloc(topology->nodes.count + 1, sizeof(*leaves));
    AUTO_FREE size_t *racks = sets_new(topology->nodes.count);
    struct layout layout = {topology, leaves, racks};
    size_t before = json_array_size(findings), railed = survey(&layout);
    check_crossings(&layout, findings);
    check_hosts(&layout, findings);
    LIST_EACH(node, &topology->switches) {
        const struct hostlist *own = &leaves[(*node)->index].rails;
        const struct hostlist *fuller = own->count ? fuller_rack(&layout, own) : NULL;
        if (fuller)
            report_rack(&layout, own, fuller, findings);
    }
    if (railed > 1 && json_array_size(findings) == before)
        doctor_add(findings, DOCTOR_OK, "crossed_rails", NULL,
                   "no rail is crossed or missing, among %zu leaves that each serve one", railed);
    LIST_EACH(node, &topology->switches)
        hostlist_free(&leaves[(*node)->index].rails);
}
