#include "cabling.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/topology/links.h"
#include "smwarden/topology/names.h"
#include "smwarden/topology/tiers.h"

/* A management host or two on a non-blocking tree do not make it a blocking one. */
#define NON_BLOCKING_RATIO 1.1

struct device {
    const struct topo_node *node;
    const char *firmware;
};

static int compare_models(const struct topo_node *x, const struct topo_node *y)
{
    if (x->kind != y->kind)
        return (int)x->kind - (int)y->kind;
    if (x->vendor_id != y->vendor_id)
        return x->vendor_id < y->vendor_id ? -1 : 1;
    return (x->device_id > y->device_id) - (x->device_id < y->device_id);
}

static int compare_firmware(const void *a, const void *b)
{
    const struct device *x = a, *y = b;
    int order = compare_models(x->node, y->node);
    return order ? order : hostlist_compare(x->firmware, y->firmware);
}

/* `devices` are of one model, by version. */
static void report_versions(const struct device *devices, size_t count, json_t *findings)
{
    const struct topo_node *model = devices->node;
    json_t *finding = doctor_add(
        findings, DOCTOR_WARNING, "firmware",
        "bring them to one version; mixed firmware causes faults that follow the path",
        "firmware differs among the %zu %s of model %#x:%#x", count,
        model->kind == TOPO_SWITCH ? "switches" : "adapters", model->vendor_id, model->device_id);
    for (size_t start = 0, end = 0; start < count; start = end) {
        AUTO_HOSTLIST struct hostlist names = {0};
        AUTO_BUF struct buf list = {0};
        while (end < count && text_equal(devices[end].firmware, devices[start].firmware))
            hostlist_add(&names, devices[end++].node->name);
        hostlist_compress(&names, &list);
        doctor_add_detail(finding, "%s on %zu: %.300s%s", devices[start].firmware, end - start,
                          buf_text(&list), list.size > 300 ? "..." : "");
    }
}

void doctor_check_firmware(const struct topology *topology, const json_t *versions,
                           json_t *findings)
{
    LIST(struct device) known = {0};
    size_t unknown = 0, before = json_array_size(findings);
    LIST_EACH(node, &topology->nodes) {
        if ((*node)->kind != TOPO_SWITCH && (*node)->kind != TOPO_ADAPTER)
            continue;
        const char *firmware = json_string_value(json_array_get(versions, (*node)->index));
        if (firmware)
            *LIST_ADD(&known) = (struct device){*node, firmware};
        else
            unknown++;
    }
    LIST_SORT(&known, compare_firmware);
    for (size_t start = 0, end = 0; start < known.count; start = end) {
        while (end < known.count &&
               compare_models(known.items[start].node, known.items[end].node) == 0)
            end++;
        if (!text_equal(known.items[start].firmware, known.items[end - 1].firmware))
            report_versions(known.items + start, end - start, findings);
    }
    if (known.count > 0 && json_array_size(findings) == before)
        doctor_add(findings, DOCTOR_OK, "firmware", NULL,
                   "each model has one firmware version, on %s",
                   text_count(known.count, "device").text);
    if (unknown > 0)
        doctor_add(findings, DOCTOR_NOTE, "firmware",
                   "compare them with the vendor's tools; only NVIDIA devices tell their version, "
                   "on a running fabric and with no vendor-specific key set",
                   "the firmware of %s is not known", text_count(unknown, "device").text);
    free(known.items);
}

static void describe_tier(const struct topo_tier *tier, size_t number, json_t *finding)
{
    if (!tier->worst)
        return;
    doctor_add_detail(
        finding, "tier %zu: %.2f:1, %" PRId64 " Gb/s down and %" PRId64 " Gb/s %s on %s", number,
        topo_tier_ratio(tier), tier->down_mbps / 1000, tier->up_mbps / 1000,
        tier->sideways ? "sideways" : "up", text_count(tier->switches, "switch").text);
    if (tier->oversubscribed > 0)
        doctor_add_detail(finding, "tier %zu: %zu above 1:1; the worst is %s at %.2f:1", number,
                          tier->oversubscribed, tier->worst->name, tier->worst_ratio);
}

void doctor_check_oversubscription(const struct topology *topology, json_t *findings)
{
    if (topology->switches.count == 0) {
        doctor_add(findings, DOCTOR_NOTE, "no_switch",
                   "give the members a fence agent, since no switch port can be disabled",
                   "there is no switch: the adapters are cabled back to back");
        return;
    }
    struct topo_tiers tiers = topo_measure_tiers(topology);
    double highest = 0;
    bool sideways = false;
    LIST_EACH(tier, &tiers) {
        highest = MAX(highest, topo_tier_ratio(tier));
        sideways |= tier->sideways;
    }
    const char *use_qos = "use QoS classes to say who goes first, and give the scheduler the "
                          "topology so that jobs stay close";
    json_t *finding;
    if (highest > NON_BLOCKING_RATIO)
        finding = doctor_add(findings, DOCTOR_NOTE, "oversubscription", use_qos,
                             "the fabric is oversubscribed by up to %.2f:1, so jobs compete for "
                             "links and QoS can have an effect",
                             highest);
    else if (sideways)
        finding = doctor_add(findings, DOCTOR_NOTE, "oversubscription", use_qos,
                             "no tier is oversubscribed, but the fabric is not a tree: routes "
                             "share the links within a tier, so QoS can have an effect");
    else
        finding = doctor_add(findings, DOCTOR_NOTE, "oversubscription",
                             "expect QoS to help only where routes collide, links have failed or "
                             "jobs share a host's port",
                             "the fabric is non-blocking, so QoS has little effect");
    LIST_EACH(tier, &tiers)
        describe_tier(tier, (size_t)(tier - tiers.items), finding);
    free(tiers.items);
}

static void add_notes(const struct topo_notes *notes, json_t *finding)
{
    LIST_EACH(note, notes)
        doctor_add_detail(finding, "%s", *note);
}

void doctor_check_cabling(const struct topology *topology, const struct topology *accepted,
                          json_t *findings)
{
    AUTO_NOTES struct topo_notes names = {0};
    topo_note_doubtful_names(topology, &names);
    if (names.count > 0)
        add_notes(&names, doctor_add(findings, DOCTOR_WARNING, "host_names",
                                     "name them, or a scheduler's topology will lack their hosts",
                                     "some adapters do not say which host they are in"));
    if (topology->notes.count > 0)
        add_notes(&topology->notes,
                  doctor_add(findings, DOCTOR_NOTE, "source",
                             "look into these; the other findings cover only what was seen",
                             "not all of the fabric may have been seen"));
    doctor_check_uplinks(topology, accepted, findings);
    doctor_check_rails(topology, findings);
}
