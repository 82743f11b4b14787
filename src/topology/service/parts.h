/* The parts of the topology service. Each keeps its own state. */
#pragma once

#include "smwarden/supervisor/inventory.h"
#include "smwarden/supervisor/request.h"
#include "smwarden/topology/export.h"
#include "smwarden/topology/slurm.h"

#define DOMAINS_REPLICA "domains"
#define NUMBERING_REPLICA "numbering"

extern const struct service topology_service, domains_service, numbering_service, exports_service,
    topograph_service;

/* service.c: the links that are degraded, flapping or stuck. */
const struct topo_changes *topology_faults(const struct node *node);

/* exports.c */
/* For all work that writes exports or runs scontrol, so that none of it overlaps. */
struct runner *exports_runner(const struct node *node);
/* Whether the inventory is fit to export, and no newer domains or numbering are on their way. */
bool exports_may_run(const struct node *node);
struct slurm_delivery export_delivery(const struct inputs *in, const char *path, bool reconfigure,
                                      bool may_drop);
/* Gives the options their domains and, unless `live`, their numbering. Blocks. */
bool export_options_complete(const struct inputs *in, bool live,
                             struct topo_export_options *options, struct error *error);
/* Does that, and then exports. */
bool export_inventory(const struct inputs *in, bool live, const char *format,
                      struct topo_export_options *options, struct buf *out,
                      struct topo_notes *notes, struct error *error);
