/* Inside a discovery: what is asked by LID, and so needs a routed fabric. */
#pragma once

#include "smwarden/fabric/discover.h"

void read_firmware(struct discovery *discovery, struct topology *topology);
