/* The doctor's judgements. Each appends to a JSON array of findings: objects with `severity`,
 * `check`, `text`, `advice` and perhaps `details`, a list of lines. */
#pragma once

#include "smwarden/topology/credit_loop.h"

enum doctor_severity {
    DOCTOR_OK,
    DOCTOR_NOTE, /* worth knowing, or could not be checked */
    DOCTOR_WARNING,
    DOCTOR_CRITICAL,
};

/* Returns the finding, which `findings` owns. `advice` is NULL only for DOCTOR_OK. */
json_t *doctor_add(json_t *findings, enum doctor_severity severity, const char *check,
                   const char *advice, const char *format, ...) PRINTF_LIKE(5);
void doctor_add_detail(json_t *finding, const char *format, ...) PRINTF_LIKE(2);
/* The findings as text, the gravest first. Returns the gravest severity. */
enum doctor_severity doctor_print(const json_t *findings, struct buf *out);

/* `versions` is as discover_firmware gives it. */
void doctor_check_firmware(const struct topology *topology, const json_t *versions,
                           json_t *findings);
void doctor_check_oversubscription(const struct topology *topology, json_t *findings);
/* Adapters without a host name, missing uplinks, crossed and missing
 * rails, and the source's notes. `accepted` is NULL unless an operator has accepted a topology. */
void doctor_check_cabling(const struct topology *topology, const struct topology *accepted,
                          json_t *findings);

struct link_table;
/* Lost switches and uplinks, and bad, suspect and disabled links. */
void doctor_check_links(const struct link_table *table, json_t *findings);

/* Where no daemon keeps such a table. */
void doctor_check_slow_links(const struct topology *topology, json_t *findings);

/* `members` holds an object for each: `name`, `port_guid` and, if it could be asked, `facts`,
 * with `opensm_version`, `gpus` and `services` (those that would compete). */
void doctor_check_members(const json_t *members, json_t *findings);
void doctor_check_placement(const struct topology *topology, const json_t *members,
                            json_t *findings);

/* `reports` is the answer of GET /v1/qos/roce. */
void doctor_check_roce(const json_t *reports, json_t *findings);

/* `options` maps each option that opensm.conf sets to its value. */
void doctor_check_options(const json_t *options, json_t *findings);

struct site_files;
/* What lets a host leave its tenant, or reach another's. */
void doctor_check_tenants(const struct site_files *files, json_t *findings);

/* Fills in `lanes` in all tables; false if it could not. */
typedef bool doctor_lane_reader(void *context, struct topo_switch_tables *tables);

/* `classes` holds objects with `name` and `sl`; `engine` is OpenSM's routing engine. Calls
 * `read_lanes` only if the answer depends on the SL2VL tables, which are large. */
void doctor_check_loops(const struct topology *topology, struct topo_switch_tables *tables,
                        const json_t *classes, const char *engine, doctor_lane_reader *read_lanes,
                        void *context, json_t *findings);
/* Adds `switches` to its finding: the figures of each switch with several uplinks. */
void doctor_check_spread(const struct topology *topology, const struct topo_switch_tables *tables,
                         const char *engine, json_t *findings);
