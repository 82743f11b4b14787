/* What a Node should have, and the patch that gets it there. No I/O.
 *
 * Our labels are those that an annotation of ours lists, and our taint is the one that has our
 * name as its value. Nothing else is ever removed. */
#pragma once

#include "smwarden/kube/options.h"

/* {labels, own, taints, instance, clique, place}, where `labels` has only those that concern us. */
json_t *node_reduce(const json_t *node, const struct kube_options *options);
/* Each adds to `patch`, a merge patch, only what differs. `host` is from fabric_view_find. */
void node_patch_labels(const json_t *node, const json_t *host, const struct kube_options *options,
                       json_t *patch);
void node_patch_taint(const json_t *node, bool wanted, const struct kube_options *options,
                      json_t *patch);
bool node_is_tainted(const json_t *node, const struct kube_options *options);
