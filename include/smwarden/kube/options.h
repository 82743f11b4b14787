/* The command line of smwarden-kube. Its texts point into argv. */
#pragma once

#include "smwarden/base/json.h"

typedef LIST(const char *) word_list;

struct kube_options {
    const char *name; /* marks what this installation writes, and is the source of its jobs */
    const char *listen;
    int64_t interval_ms;
    word_list members, gpu_resources;
    const char *token_file, *ca_file, *public_key_file;
    const char *api_server, *account_dir;

    bool labels, jobs;
    json_t *kinds; /* see kinds.h */
    int64_t undersized_ms;
    word_list fabric_labels; /* nearest tier first; empty for Topograph's keys */
    const char *domain_label, *node_selector, *adapters, *nfd_namespace;
    bool domains;
    json_t *slinky; /* the parameters of Topograph's engine */
    const char *taint_effect;
    uint64_t taint_percent;

    const char *webhook_listen, *tls_dir, *webhook_config, *webhook_host, *preload_image;
    bool preload_all;
};

/* Exits after --help and --version. */
bool kube_options_parse(int argc, char **argv, struct kube_options *options, struct error *error);
