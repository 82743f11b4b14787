/* The checks that infer how a fabric should be cabled from how most of it is. */
#pragma once

#include "smwarden/doctor/doctor.h"

/* Switches with fewer uplinks than those beside them. */
void doctor_check_uplinks(const struct topology *topology, const struct topology *accepted,
                          json_t *findings);
/* Adapters on another rail's leaf, and racks without a leaf for some rail. */
void doctor_check_rails(const struct topology *topology, json_t *findings);
