#include "smwarden/doctor/site.h"

#include "smwarden/doctor/doctor.h"
#include "smwarden/inventory/inventory.h"

static void check_options(const struct config *config, const struct opensm_options *options,
                          json_t *findings)
{
    json_auto_t *values = json_object();
    bool own_qos = config->qos.classes.count > 0;
    LIST_EACH(option, &options->list)
        if (!own_qos || !text_after(option->name, "qos_"))
            json_object_set_new(values, option->name, json_text(option->value));
    if (own_qos)
        json_object_set_new(values, "qos", json_string("TRUE"));
    doctor_check_options(values, findings);
}

static void review(const struct site_files *files, const struct config *config,
                   const struct live_fabric *fabric, struct preview *preview)
{
    review_options(files, config, fabric, preview);
    review_partitions(files, fabric, preview);
    /* smwarden's own classes turn qos on. */
    if (files->qos || config->qos.classes.count)
        review_policy(files, fabric, preview);
    else if (files->site.texts[SITE_QOS_POLICY])
        preview_warn(preview, "OpenSM ignores the QoS policy without 'qos TRUE' in opensm.conf");
}

void doctor_review_files(const struct site_files *files, const struct config *config,
                         const struct live_fabric *fabric, struct preview *preview)
{
    json_auto_t *risks = json_array();
    review(files, config, fabric, preview);
    check_options(config, &files->options, risks);
    JSON_EACH(risk, risks)
        if (text_equal(json_get_text(risk, "severity"), "warning"))
            preview_warn(preview, "%s", json_get_text(risk, "text"));
}

/* A rebalance would go through the same few roots. */
static void blame_roots(json_t *findings)
{
    JSON_EACH(finding, findings)
        if (text_equal(json_get_text(finding, "check"), "route_spread") &&
            *json_get_text(finding, "advice"))
            json_object_set_new(finding, "advice", json_string("mend root_guid_file first"));
}

static void check_files(const struct doctor_site *site, const struct live_fabric *fabric,
                        json_t *findings)
{
    static const char advice[] = "correct the file, and run `smwarden config apply`";
    AUTO_PREVIEW struct preview found = preview_new();
    check_options(site->config, &site->files->options, findings);
    if (site->files->unusable)
        return;
    review(site->files, site->config, fabric, &found);
    JSON_EACH(text, found.refusals)
        doctor_add(findings, DOCTOR_CRITICAL, "opensm_files", advice, "%s",
                   json_string_value(text));
    JSON_EACH(text, found.warnings)
        doctor_add(findings, DOCTOR_WARNING, "opensm_files", advice, "%s", json_string_value(text));
    if (found.lacks_roots)
        blame_roots(findings);
    doctor_check_tenants(site->files, findings);
}

static json_t *list_members(const struct doctor_site *site)
{
    json_t *members = json_array();
    for (size_t i = 0; i < site->config->members.count; i++) {
        const struct member_config *member = &site->config->members.items[i];
        /* An observer runs no OpenSM for a service to compete with. */
        if (site->config->mode == CONFIG_OBSERVE)
            json_object_del(site->facts[i], "services");
        json_array_append_new(members,
                              json_pack("{ss so so*}", "name", member->name, "port_guid",
                                        json_guid(member->port_guid), "facts", site->facts[i]));
    }
    return members;
}

static json_t *list_classes(const struct config *config)
{
    json_t *classes = json_array();
    LIST_EACH(class, &config->qos.classes)
        json_array_append_new(classes, json_pack("{ss si}", "name", class->name, "sl", class->sl));
    if (config->qos.classes.count == 0)
        json_array_append_new(classes, json_pack("{ss si}", "name", "default", "sl", 0));
    return classes;
}

/* With a daemon the graph is the inventory's, and the walk only finds the ways to the switches. */
static struct topology *find_graph(const struct doctor_site *site, struct discovery *discovery,
                                   struct error *error)
{
    if (site->inventory) {
        discovery->map = map_walk(discovery->port, discovery->abort);
        if (map_is_of_fabric(discovery->map))
            return topo_ref(inventory_view(site->inventory, VIEW_PRESENT));
        return FAIL_NULL(error, DISCOVERY_FOUND_NOTHING);
    }
    AUTO_FREE char *names = site_names_path(site->config, &site->files->options);
    discovery->names_path = names;
    struct topology *topology = discover_fabric(discovery, error);
    discovery->names_path = NULL;
    return topology;
}

static bool examine_fabric(const struct doctor_site *site, const json_t *members,
                           struct discovery *discovery, json_t *findings, struct error *error)
{
    const struct opensm_options *options = &site->files->options;
    AUTO_TOPOLOGY struct topology *topology = find_graph(site, discovery, error);
    if (!topology)
        return false;
    json_auto_t *classes = list_classes(site->config),
                *firmware = discover_firmware(discovery, topology);
    bool by_operator = site->inventory && inventory_of(site->inventory)->head.accepted_ms;
    doctor_check_firmware(topology, firmware, findings);
    doctor_check_placement(topology, members, findings);
    doctor_check_oversubscription(topology, findings);
    doctor_check_cabling(
        topology, by_operator ? inventory_view(site->inventory, VIEW_ACCEPTED) : NULL, findings);
    if (!site->links || !site->links->count)
        doctor_check_slow_links(topology, findings);
    const char *engine =
        *site->engine ? site->engine : opensm_options_get(options, "routing_engine");
    return doctor_examine_tables(discovery, topology, site->orders, classes, engine ?: "",
                                 findings) ||
           FAIL(error, DISCOVERY_ABORTED);
}

void doctor_site_examine(const struct doctor_site *site, struct discovery *discovery,
                         const char *failure, json_t *findings)
{
    json_auto_t *found = json_array(), *members = list_members(site);
    struct error error;
    doctor_check_members(members, findings);
    bool examined = discovery->port && examine_fabric(site, members, discovery, found, &error);
    if (examined)
        json_array_extend(findings, found);
    else
        doctor_add(findings, DOCTOR_WARNING, "fabric",
                   "put that right and run the doctor again, as root, on a member",
                   "the fabric was not examined: %s", discovery->port ? error.text : failure);
    struct live_fabric fabric = {discovery->port, discovery->map,
                                 site->config->members.items[site->config->self].port_guid};
    check_files(site, examined ? &fabric : NULL, findings);
    if (site->links)
        doctor_check_links(site->links, findings);
    map_unref(discovery->map);
    discovery->map = NULL;
}
