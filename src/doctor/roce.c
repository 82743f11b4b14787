/* Compares the hosts of a RoCE cluster, by what their agents report. */
#include "smwarden/base/hostlist.h"
#include "smwarden/base/text.h"
#include "smwarden/doctor/doctor.h"

enum {
    MOST_DETAILS = 20
};

/* The hosts, by each text that they have under `key`. */
static json_t *group_by(const json_t *reports, const char *key)
{
    json_t *groups = json_object();
    JSON_EACH(report, reports) {
        const char *text = json_get_text(report, key);
        if (!json_object_get(groups, text))
            json_object_set_new(groups, text, json_array());
        json_array_append(json_object_get(groups, text), json_object_get(report, "host"));
    }
    return groups;
}

static void add_groups(json_t *finding, json_t *groups)
{
    const char *text;
    const json_t *names;
    size_t count = 0;
    json_object_foreach(groups, text, names) {
        AUTO_HOSTLIST struct hostlist hosts = {0};
        AUTO_BUF struct buf list = {0};
        JSON_EACH(name, names)
            hostlist_add(&hosts, json_string_value(name) ?: "");
        hostlist_compress(&hosts, &list);
        if (count++ < MOST_DETAILS)
            doctor_add_detail(finding, "%.200s: %s", buf_text(&list), text);
    }
    if (count > MOST_DETAILS)
        doctor_add_detail(finding, "and %zu more", count - MOST_DETAILS);
}

static void check_silence(const json_t *reports, json_t *findings)
{
    const char *unchecked = json_get_text(reports, "unchecked"),
               *unheard = json_get_text(reports, "unheard");
    if (*unchecked)
        doctor_add(findings, DOCTOR_WARNING, "roce_unchecked",
                   "run smwarden-agent status there, and upgrade an older agent",
                   "these have not reported a check of the present classes: %.200s", unchecked);
    if (*unheard)
        doctor_add(findings, DOCTOR_WARNING, "roce_unheard",
                   "start smwarden-agent there, with --leader",
                   "the agents of these have not been heard: %.200s", unheard);
    if (json_get_bool(reports, "is_new_leader"))
        doctor_add(findings, DOCTOR_NOTE, "roce_new_leader", "run the doctor again in a minute",
                   "the leader has just begun, and may not have heard every agent");
}

void doctor_check_roce(const json_t *reports, json_t *findings)
{
    const json_t *passed = json_object_get(reports, "passed"),
                 *failed = json_object_get(reports, "failed");
    json_auto_t *faults = group_by(failed, "fault"), *setups = group_by(passed, "setup");
    struct short_text hosts = text_count((int64_t)json_array_size(passed), "host");
    if (json_array_size(failed))
        add_groups(doctor_add(findings, DOCTOR_WARNING, "roce_check",
                              "drain each, and there run: smwarden-agent roce apply",
                              "the RoCE check fails on %s",
                              text_count((int64_t)json_array_size(failed), "host").text),
                   faults);
    if (json_object_size(setups) > 1)
        add_groups(doctor_add(findings, DOCTOR_WARNING, "roce_hosts",
                              "give hosts that work together the same ports, MTU and PFC",
                              "the %s that passed are not set up alike", hosts.text),
                   setups);
    else if (json_object_size(setups))
        doctor_add(findings, DOCTOR_OK, "roce_hosts", NULL, "%s passed, with %s", hosts.text,
                   json_object_iter_key(json_object_iter(setups)));
    else if (!json_array_size(failed))
        doctor_add(findings, DOCTOR_WARNING, "roce_hosts",
                   "start smwarden-agent on the hosts, with --leader",
                   "no host has reported a RoCE check");
    check_silence(reports, findings);
    doctor_add(findings, DOCTOR_NOTE, "roce_switches",
               "compare them with: smwarden-agent roce switch",
               "smwarden cannot read Ethernet switches");
}
