/* The core's reports as JSON. Members go by name, so that the list of members can change one
 * node at a time, and a field that is missing or unknown is no error. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/config/config.h"
#include "smwarden/fabric/prober.h"

json_t *report_to_json(const struct config *config, const struct report *report);
void report_from_json(const struct config *config, const json_t *json, struct report *report);
json_t *agreement_to_json(const struct config *config, const struct agreement *agreement);
void agreement_from_json(const struct config *config, const json_t *json,
                         struct agreement *agreement);
json_t *location_to_json(struct location location);
struct location location_from_json(const json_t *json);
