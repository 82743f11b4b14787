#include "smwarden/doctor/site.h"
#include "smwarden/inventory/inventory.h"

#include "smwarden/doctor/doctor.h"
#include "smwarden/opensm/site.h"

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

json_t *doctor_site_request(const struct config *config, const struct opensm_options *options,
                            const char *engine, json_t *findings)
{
    json_t *members = json_array(), *classes = json_array();
    LIST_EACH(member, &config->members)
        json_array_append_new(members, json_pack("{ss so}", "name", member->name, "port_guid",
                                                 json_guid(member->port_guid)));
    LIST_EACH(class, &config->qos.classes)
        json_array_append_new(classes, json_pack("{ss si}", "name", class->name, "sl", class->sl));
    if (config->qos.classes.count == 0)
        json_array_append_new(classes, json_pack("{ss si}", "name", "default", "sl", 0));
    if (!*engine)
        engine = opensm_options_get(options, "routing_engine");
    check_options(config, options, findings);
    AUTO_FREE char *names = site_names_path(config, options);
    return json_pack("{so so so ss sb}", "members", members, "classes", classes, "engine",
                     json_text(engine), "names", names, "observing",
                     config->mode == CONFIG_OBSERVE);
}

void doctor_site_add_facts(json_t *request, int member, json_t *facts)
{
    /* An observer runs no OpenSM for a service to compete with. */
    if (json_get_bool(request, "observing"))
        json_object_del(facts, "services");
    json_object_set_new(json_array_get(json_object_get(request, "members"), (size_t)member),
                        "facts", facts);
}

static bool examine_fabric(const json_t *request, struct discovery *discovery,
                           const struct link_table *links, const struct blob *inventory,
                           json_t *findings, struct error *error)
{
    discovery->names_path = json_get_text(request, "names");
    discovery->firmware = true;
    AUTO_TOPOLOGY struct topology *topology = discover_fabric(discovery, error);
    if (!topology)
        return false;
    doctor_check_firmware(topology, findings);
    doctor_check_placement(topology, json_object_get(request, "members"), findings);
    doctor_check_oversubscription(topology, findings);
    bool by_operator = inventory && inventory_of(inventory)->head.accepted_ms;
    doctor_check_cabling(topology, by_operator ? inventory_view(inventory, VIEW_ACCEPTED) : NULL,
                         findings);
    if (!links || !links->count)
        doctor_check_slow_links(topology, findings);
    return doctor_examine_tables(discovery, topology, json_object_get(request, "classes"),
                                 json_get_text(request, "engine"), findings) ||
           FAIL(error, DISCOVERY_ABORTED);
}

void doctor_site_examine(const json_t *request, struct discovery *discovery,
                         const struct link_table *links, const struct blob *inventory,
                         const char *failure, json_t *findings)
{
    json_auto_t *found = json_array();
    struct error error;
    doctor_check_members(json_object_get(request, "members"), findings);
    if (discovery->port && examine_fabric(request, discovery, links, inventory, found, &error))
        json_array_extend(findings, found);
    else
        doctor_add(findings, DOCTOR_WARNING, "fabric",
                   "put that right and run the doctor again, as root, on a member",
                   "the fabric was not examined: %s", discovery->port ? error.text : failure);
    if (links)
        doctor_check_links(links, findings);
    map_unref(discovery->map);
    discovery->map = NULL;
}
