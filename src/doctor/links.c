#include "smwarden/doctor/doctor.h"
#include "smwarden/links/report.h"

void doctor_check_links(const struct link_table *table, json_t *findings)
{
    json_auto_t *problems = link_problems(table);
    AUTO_LINK_COUNTS struct link_counts counts = link_count(table);
    JSON_EACH(problem, problems) {
        json_t *finding = doctor_add(
            findings, json_get_bool(problem, "critical") ? DOCTOR_CRITICAL : DOCTOR_WARNING,
            json_get_text(problem, "check"), json_get_text(problem, "advice"), "%s",
            json_get_text(problem, "text"));
        JSON_EACH(detail, json_object_get(problem, "details"))
            doctor_add_detail(finding, "%s", json_string_value(detail));
    }
    if (counts.saturated)
        doctor_add(findings, DOCTOR_NOTE, "saturated_counters", "set links.clear_saturated",
                   "on %s an error counter is at its limit, and shows no new errors",
                   text_count((int64_t)counts.saturated, "port").text);
    if (!json_array_size(problems) && table->head.polls)
        doctor_add(findings, DOCTOR_OK, "links", NULL,
                   "no link is lost, and none shows new errors");
}

void doctor_check_slow_links(const struct topology *topology, json_t *findings)
{
    enum {
        MOST_DETAILS = 10
    };
    AUTO_LINK_TABLE struct link_table table = link_table_of(topology, true, 0);
    json_t *finding = NULL;
    size_t count = 0;
    link_table_compare_rates(&table);
    LIST_EACH(link, &table) {
        if (!link->usual.width)
            continue;
        finding =
            finding
                ?: doctor_add(findings, DOCTOR_WARNING, "slow_links",
                              "reseat or replace the cables; routing loads them like the others",
                              "some links are slower than their neighbours");
        if (++count <= MOST_DETAILS)
            doctor_add_detail(finding, "%s is %s", link_name(link).text,
                              topo_rate_text(link->rate).text);
    }
    if (count > MOST_DETAILS)
        doctor_add_detail(finding, "and %zu more", count - MOST_DETAILS);
}
