/* The `qos` section. */
#pragma once

#include "smwarden/config/option.h"
#include "smwarden/qos/policy.h"

struct qos_class_config {
    int line;
    const char *name;
    int sl, share, dscp, pfc_priority;
};

struct qos_rule_config {
    int line;
    int min_gpus;
    struct texts traits[JOB_TRAITS];
    const char *class_name;
};

struct qos_config {
    LIST(struct qos_class_config) classes;
    LIST(struct qos_rule_config) rules;
    const char *agent_url, *agent_ca_file;
    struct texts hosts;
    bool plan_only, allow_link_bounce;
    int tolerated_ports, push_concurrency;
    int64_t job_ttl, verify_interval;
};

struct config;
/* Checks what concerns several options at once. */
bool qos_config_check(const struct config *config, struct error *error);
/* Whether there are classes or rules. */
bool qos_config_present(const struct qos_config *qos);
/* Cannot fail on a configuration that has loaded. */
bool qos_config_policy(const struct config *config, struct qos_policy *policy, struct error *error);
struct hostlist;
bool qos_config_hosts(const struct config *config, struct hostlist *hosts, struct error *error);
