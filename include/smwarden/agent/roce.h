/* The settings that give classes their shares on Ethernet, and the tools that hold them. */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/qos/policy.h"

enum {
    ROCE_PRIORITIES = 8,
    ROCE_DSCPS = 64,
    ROCE_COMMAND_WORDS = 48
};

/* Values that are unknown, or left as they are, are QOS_UNSET. */
struct roce_settings {
    bool trust_dscp;
    int priority_of_dscp[ROCE_DSCPS];
    int pfc[ROCE_PRIORITIES];               /* 1 or 0 */
    int queue_of_priority[ROCE_PRIORITIES]; /* the Ethernet traffic class */
    int ets[ROCE_PRIORITIES];               /* by queue: 1 if weighted, 0 if strict */
    int bandwidth[ROCE_PRIORITIES];         /* by queue */
};

enum roce_aspect {
    ROCE_DSCP,
    ROCE_PFC,
    ROCE_ETS,
    ROCE_ASPECTS
};

struct roce_commands {
    char **items; /* words between spaces */
    size_t count, capacity;
};

/* The default class shares queue 0 with all unclassified traffic; each other class has a queue.
 * Congestion notifications keep the priority that they are `found` to have, in a strict queue. */
void roce_wanted(const struct qos_classes *classes, const struct roce_settings *found,
                 struct roce_settings *wanted);
/* Fails if the classes leave congestion notifications no DSCP or queue of their own. */
bool roce_classes_check(const struct qos_classes *classes, struct error *error);
void roce_settings_clear(struct roce_settings *settings);
/* Whether `found` has what is wanted; if not, `why` names the first difference. */
bool roce_matches(const struct roce_settings *wanted, const struct roce_settings *found,
                  enum roce_aspect aspect, struct error *why);
/* What the switches need, in words that fit any vendor. */
void roce_write_switch_settings(const struct qos_classes *classes, struct buf *out);

struct roce_tool {
    const char *name;
    /* The commands whose output, joined, `parse` reads. */
    void (*show)(const char *netdev, struct roce_commands *commands);
    void (*parse)(char *output, struct roce_settings *found);
    /* `found` is for the settings that no class concerns. */
    void (*set)(const char *netdev, enum roce_aspect aspect, const struct roce_settings *wanted,
                const struct roce_settings *found, struct roce_commands *commands);
};

extern const struct roce_tool roce_dcb, roce_mlnx_qos;

void roce_commands_free(struct roce_commands *commands);

enum roce_action {
    ROCE_CHECK,
    ROCE_DRY_RUN,
    ROCE_APPLY
};

struct roce_findings {
    struct error fault;       /* the first, or empty */
    struct hostlist bouncing; /* the interfaces whose links a change would take down */
    struct hostlist setups;   /* of each interface: what should be alike on all hosts */
};

struct roce_task {
    struct qos_classes classes;
    const struct roce_tool *tool; /* NULL where an administrator says that DCB is set elsewhere */
    struct hostlist devices;      /* DEVICE, DEVICE/PORT or patterns; empty for all */
    const char *sysfs;
    enum roce_action action;
    bool skips_defaults; /* those of RDMA-CM, which only root can read */
    FILE *out;           /* may be NULL */
};

#define AUTO_ROCE_FINDINGS CLEANUP(roce_findings_free)
void roce_findings_free(struct roce_findings *findings);

/* Prints a line for each setting of each port, and each change made or proposed. Returns whether
 * all are right in the end; in a dry run, whether all could be read. */
bool roce_visit(const struct roce_task *task, struct roce_findings *findings);
bool roce_visit_port(const struct roce_task *task, const char *device, const char *port,
                     struct roce_findings *findings);
/* "dcb", "mlnx_qos" or "none". */
bool roce_choose_tool(struct roce_task *task, const char *name, struct error *error);
/* The classes, tool and devices that were last applied, in the agent's state directory. Loading
 * fails with ENOENT if there are none. */
bool roce_task_save(const struct roce_task *task, const char *dir, struct error *error);
bool roce_task_load(struct roce_task *task, const char *dir, struct error *error);
/* Reads an attribute of a port under /sys/class/infiniband; "" if there is none. The caller frees
 * it. */
char *roce_port_attribute(const char *sysfs, const char *device, const char *port,
                          const char *name);
