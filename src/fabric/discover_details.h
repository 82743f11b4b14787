/* What libibnetdisc does not read. These queries go by LID, so they need a routed fabric. */
#pragma once

#include "smwarden/fabric/discover.h"

void discover_details(char *device, int port, const struct discover_options *options,
                      struct topology *topology);
