/* Asking the QoS routes, and their replies as text on standard output. */
#pragma once

#include "cli.h"

void qos_print_show(const json_t *show);
void qos_print_plan(const json_t *plan);
void qos_print_verification(const json_t *verification);
void qos_print_jobs(const struct cli *cli, const json_t *reply);

struct cli;
/* As cli_request, with patience for work on a large fabric or job table. `*status`, unless NULL,
 * gets the HTTP status, or 0 if no daemon answered. */
json_t *qos_request(struct cli *cli, const char *method, const char *path, json_t *body,
                    long *status, struct error *error);
