/* The body of Topograph's POST /v1/generate, as one of our exports. */
#pragma once

#include "smwarden/topology/export.h"

struct topograph_request {
    const char *format;
    struct topo_export_options options;
    char *path; /* the slurm engine's topologyConfigPath, or NULL */
    bool reconfigure, live;
    /* For each of options.partitions, the Slurm partition whose nodes it is to have, or "". */
    struct hostlist slurm_partitions;
};

/* Whether the request asks to write a file or reconfigure Slurm. Quick, unlike reading it. */
bool topograph_writes(const json_t *body);
/* What a look-up must have in common with a request: not its nodes, nor its credentials. */
json_t *topograph_identity(const json_t *body);
/* Free the request whether or not this succeeds. */
bool topograph_read(const json_t *body, struct topograph_request *request, struct error *error);
void topograph_request_free(struct topograph_request *request);
