/* Where things are cabled, whether or not they are on. */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/topology/graph.h"

/* The fabric `now`, with each link of `known` that is down and whose ports nothing else has taken.
 * A node that has lost its name, as an adapter does while its host boots, keeps the known one.
 * Giving the result as `known` again changes nothing. */
struct topology *topo_cabled(const struct topology *known, const struct topology *now);
/* The fabric without the hosts' other adapters than those named, such as "mlx5_0". `adapters` is
 * sorted. */
struct topology *topo_with_adapters(const struct topology *topology,
                                    const struct hostlist *adapters);
