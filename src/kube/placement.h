/* What the parts that place Nodes in the fabric share. */
#pragma once

#include "pass.h"
#include "smwarden/kube/fabric.h"

struct placement {
    struct kube *kube;
    struct fabric_view view;
    struct mirror *nodes;
    LIST(struct pass *) passes; /* run when either of those changes */
};

/* Starts `pass` as one of `passes`. */
void placement_add(struct placement *placement, struct pass *pass, const char *part,
                   callback_fn *compare, void *context);
/* The Nodes by name; NULL until they and the fabric are known. */
json_t *placement_nodes(const struct placement *placement);
/* The host that the Node of this name is, or NULL. */
json_t *placement_host(const struct placement *placement, const char *node);

void labels_start(struct placement *placement);
void taints_start(struct placement *placement);
void domains_start(struct placement *placement);
void nfd_start(struct placement *placement);
void slinky_start(struct placement *placement);

/* Sends a merge patch, unless it is empty. */
void placement_patch_node(struct placement *placement, struct pass *pass, const char *node,
                          const json_t *patch);
