/* The members' view of where hosts are cabled. */
#pragma once

#include "smwarden/kube/kube.h"

#define NFD_NODE_LABEL "nfd.node.kubernetes.io/node-name"

struct fabric_view {
    /* {host, tiers: [nearest first], domain, feature}, where `feature` is the host's NodeFeature.
     * NULL until an export with hosts has come. */
    json_t *hosts;
    json_t *groups;          /* the NodeFeatureGroups */
    int64_t accepted_all_ms; /* when an operator last accepted the whole topology */
};

/* Reads the exports `hostfile` and `nfd`. On failure `view` stays as it was. */
bool fabric_view_read(struct fabric_view *view, const char *hostfile, const char *nfd,
                      struct error *error);
/* The host that a Node is, or NULL. `instance` is a name that the site has given it, or "". */
json_t *fabric_view_find(const struct fabric_view *view, const char *node, const char *instance);

/* Keeps `view` current, and calls `changed` whenever it has changed. */
void fabric_follow(struct kube *kube, struct fabric_view *view, callback_fn *changed,
                   void *context);

/* An array of the documents in YAML text, in which every scalar is a string. */
json_t *yaml_to_json(const char *text, struct error *error);
