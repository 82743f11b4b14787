/* The `qos` section. */
#pragma once

#include "smwarden/config/option.h"

struct qos_class_config {
    int line;
    const char *name;
    int sl, share;
};

struct qos_rule_config {
    int line;
    int min_gpus;
    const char *class_name;
};

struct qos_config {
    LIST(struct qos_class_config) classes;
    LIST(struct qos_rule_config) rules;
    const char *agent_url;
};

struct config;
/* Checks what concerns several options at once. */
bool qos_config_check(const struct config *config, struct error *error);
