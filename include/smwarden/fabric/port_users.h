/* Whether anything but subnet management uses a port of this host. */
#pragma once

#include "smwarden/base/text.h"
#include "smwarden/fabric/mad.h"

/* Words such as "the interface ib0 is up"; empty if nothing does. It looks for IPoIB interfaces,
 * virtual functions and queue pairs. What cannot be read counts as a use. Blocks. */
struct short_text port_find_user(const struct mad_port *port);
