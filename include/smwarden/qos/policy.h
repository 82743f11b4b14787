/* Traffic classes, and the rules that put a job in one. Plain values: copy them freely. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/base/text.h"

#define ROCE_NO_PORT "none"

enum {
    QOS_CLASS_LIMIT = 8,
    QOS_RULE_LIMIT = 64,
    QOS_NAME_LONGEST = 32,
    QOS_PATTERNS_SIZE = 256,
    QOS_UNSET = -1,
    /* Of congestion notifications, unless a site has changed them. */
    ROCE_CNP_DSCP = 48,
    ROCE_CNP_PRIORITY = 6
};

struct qos_class {
    char name[QOS_NAME_LONGEST + 1];
    int sl, share;          /* the share is in percent */
    int dscp, pfc_priority; /* for RoCE; QOS_UNSET leaves RoCE traffic alone */
};

struct qos_classes {
    struct qos_class items[QOS_CLASS_LIMIT];
    size_t count;
    size_t fallback; /* the default class */
};

/* What a scheduler says about a job, besides its size. */
enum job_trait {
    JOB_KIND,
    JOB_PARTITION,
    JOB_QOS,
    JOB_ACCOUNT,
    JOB_NAMESPACE,
    JOB_QUEUE,
    JOB_TRAITS
};
extern const char *const job_trait_names[JOB_TRAITS];

/* Matches a job that meets all of its conditions. */
struct qos_rule {
    int64_t min_gpus;
    char patterns[JOB_TRAITS][QOS_PATTERNS_SIZE]; /* shell patterns between commas; "" for any */
    char class[QOS_NAME_LONGEST + 1];
};

struct qos_policy {
    struct qos_classes classes;
    struct qos_rule rules[QOS_RULE_LIMIT];
    size_t rule_count;
};

/* "priority" on SL1 with 80% and "default" on SL0 with 20%. */
struct qos_classes qos_classes_standard(void);
/* Checks the classes against each other, finds the default one (named "default", or else on SL0)
 * and gives each DSCP its usual PFC priority where none is set. */
bool qos_classes_complete(struct qos_classes *classes, struct error *error);
/* The index of the class, or -1. */
int qos_class_find(const struct qos_classes *classes, const char *name);
json_t *qos_classes_to_json(const struct qos_classes *classes);
bool qos_classes_from_json(const json_t *list, struct qos_classes *classes, struct error *error);
/* Stands for all that the classes ask of an Ethernet port. */
struct short_text qos_roce_tag(const struct qos_classes *classes);
/* The ToS byte or traffic class, ECN-capable as RoCE expects; or QOS_UNSET. */
int qos_class_tos(const struct qos_class *class);

/* [{class, min_gpus, and an array of patterns for each trait that the rule names}] */
json_t *qos_rules_to_json(const struct qos_policy *policy);
/* For a policy that has its classes. Leaves out a rule with a condition from a later release, which
 * no job reported by this release can meet. */
bool qos_rules_from_json(const json_t *list, struct qos_policy *policy, struct error *error);

/* The index of the first rule that matches, or -1. */
int qos_find_rule(const struct qos_policy *policy, int64_t gpus,
                  const char *const traits[JOB_TRAITS]);
/* The index of the class that the first matching rule gives, or of the default class. */
size_t qos_classify(const struct qos_policy *policy, int64_t gpus,
                    const char *const traits[JOB_TRAITS]);
