#include "smwarden/base/hostlist.h"
#include "smwarden/config/config.h"
#include "smwarden/qos/jobs.h"

#define CLASS(field) offsetof(struct qos_class_config, field)
#define RULE(field) offsetof(struct qos_rule_config, field)
#define QOS(field) offsetof(struct config, qos.field)

static const struct option_spec class_options[] = {
    {"name", OPTION_NAME, CLASS(name), .required = true, .max = QOS_NAME_LONGEST,
     .help = "The class's name. Jobs that match no rule get the class named default, or else the "
             "one on SL 0."},
    {"sl", OPTION_INT, CLASS(sl), "-1", .min = -1, .max = 15,
     .help = "Its service level. Required, except with fabric: roce, where the SL is the "
             "pfc_priority. Under torus-2QoS the default class gets SL bit 3 clear and the "
             "other class gets it set, whatever is written here."},
    {"share", OPTION_INT, CLASS(share), .required = true, .min = 1, .max = 100,
     .help = "Its percentage of a link on which every class has traffic waiting. The shares must "
             "add up to 100."},
    {"dscp", OPTION_INT, CLASS(dscp), "-1", .min = -1, .max = 63,
     .help = "Its DSCP on RoCE; -1 leaves the traffic class of jobs alone. Set it on every class "
             "or on none."},
    {"pfc_priority", OPTION_INT, CLASS(pfc_priority), "-1", .min = -1, .max = 7,
     .help = "Its lossless Ethernet priority on RoCE; -1 means the DSCP divided by 8."},
    {0},
};

static const struct option_spec rule_options[] = {
    {"min_gpus", OPTION_INT, RULE(min_gpus), .max = JOB_GPU_LIMIT,
     .help = "Matches jobs with at least this many GPUs in all."},
    {"kind", OPTION_TEXTS, RULE(traits[JOB_KIND]),
     .help =
         "Matches jobs reported as one of these kinds, such as inference. Shell patterns work."},
    {"partition", OPTION_TEXTS, RULE(traits[JOB_PARTITION]),
     .help = "Matches jobs in one of these scheduler partitions. Shell patterns work."},
    {"qos", OPTION_TEXTS, RULE(traits[JOB_QOS]),
     .help = "Matches jobs with one of these scheduler QOS names. Shell patterns work."},
    {"account", OPTION_TEXTS, RULE(traits[JOB_ACCOUNT]),
     .help = "Matches jobs charged to one of these accounts. Shell patterns work."},
    {"namespace", OPTION_TEXTS, RULE(traits[JOB_NAMESPACE]),
     .help = "Matches jobs in one of these Kubernetes namespaces. Shell patterns work."},
    {"queue", OPTION_TEXTS, RULE(traits[JOB_QUEUE]),
     .help = "Matches jobs in one of these queues of Kueue, KAI or Volcano. Shell patterns work."},
    {"class", OPTION_NAME, RULE(class_name), .required = true, .max = QOS_NAME_LONGEST,
     .help = "The class of the jobs that meet all of this rule's conditions."},
    {0},
};

const struct option_spec qos_options[] = {
    {"qos.classes", OPTION_LIST, QOS(classes), .max = QOS_CLASS_LIMIT, .items = class_options,
     .item_size = sizeof(struct qos_class_config),
     .help = "The traffic classes. With rules but no classes there are two: priority (SL 1, 80%) "
             "and default (SL 0, 20%), which with fabric: roce have DSCP 34 and 26. With neither, "
             "QoS is off."},
    {"qos.rules", OPTION_LIST, QOS(rules), .max = QOS_RULE_LIMIT, .items = rule_options,
     .item_size = sizeof(struct qos_rule_config),
     .help = "Which class a job gets; the first rule that matches wins."},
    {"qos.plan_only", OPTION_BOOL, QOS(plan_only), "false",
     .help = "Classify jobs and answer `qos plan`, but program no table and recolor no job."},
    {"qos.allow_link_bounce", OPTION_BOOL, QOS(allow_link_bounce), "false",
     .help = "Consent to raising max_op_vls where the classes need more lanes, which resets the "
             "links that `qos plan` lists."},
    {"qos.tolerated_ports", OPTION_INT, QOS(tolerated_ports), "0", .max = 1000000,
     .help = "How many ports may differ from the plan, or fail to answer, before recoloring is "
             "held back and a problem is reported."},
    {"qos.verify_interval", OPTION_DURATION, QOS(verify_interval), "1h", .min = 1000,
     .max = DURATION_NEVER,
     .help = "How often the tables are read back, besides after each failover and change."},
    {"qos.job_ttl", OPTION_DURATION, QOS(job_ttl), "14d", .min = 1000,
     .max = JOB_TTL_LIMIT_SECONDS * INT64_C(1000),
     .help = "How long a job is kept after it was last reported, in case its end is missed."},
    {"qos.agent_url", OPTION_TEXT, QOS(agent_url), "http://{host}:9471",
     .help = "Where each host's agent listens; {host} stands for its name in the job's hostlist."},
    {"qos.agent_ca_file", OPTION_PATH, QOS(agent_ca_file),
     .help = "The certificates to trust where agent_url names a TLS proxy."},
    {"qos.hosts", OPTION_TEXTS, QOS(hosts),
     .help = "Hostlists, such as gpu[001-128], of hosts to keep current even while they run no "
             "job."},
    {"qos.push_concurrency", OPTION_INT, QOS(push_concurrency), "192", .min = 1, .max = 4096,
     .help = "How many agents are contacted at once. Failing ones get a quarter as many "
             "connections again, of their own."},
    {0},
};

bool qos_config_present(const struct qos_config *qos)
{
    return qos->classes.count || qos->rules.count;
}

static bool convert_rule(const struct qos_rule_config *from, const struct qos_classes *classes,
                         struct qos_rule *rule, struct error *error)
{
    rule->min_gpus = from->min_gpus;
    TEXT_COPY(rule->class, from->class_name);
    if (qos_class_find(classes, rule->class) < 0)
        return FAIL(error, "no class is named '%s'", rule->class);
    for (int trait = 0; trait < JOB_TRAITS; trait++) {
        AUTO_BUF struct buf patterns = {0};
        for (size_t i = 0; i < from->traits[trait].count; i++)
            buf_printf(&patterns, "%s,", from->traits[trait].items[i]);
        if (patterns.size >= QOS_PATTERNS_SIZE)
            return FAIL(error, "%s is longer than %d characters in all; use several rules",
                        job_trait_names[trait], QOS_PATTERNS_SIZE - 2);
        TEXT_COPY(rule->patterns[trait], buf_text(&patterns));
    }
    return true;
}

static struct qos_classes standard_classes(bool is_roce)
{
    struct qos_classes classes = qos_classes_standard();
    if (is_roce) {
        classes.items[0].dscp = 34;
        classes.items[1].dscp = 26;
    }
    return classes;
}

/* On Ethernet the SL is the priority. One that is given may still tell the default class. */
static bool complete_for_roce(struct qos_classes *classes, struct error *error)
{
    for (size_t i = 0; i < classes->count; i++) {
        struct qos_class *class = &classes->items[i];
        if (class->dscp == QOS_UNSET)
            return FAIL(error, "with fabric: roce, class %s needs a dscp", class->name);
        class->sl = class->sl == 0 ? 0 : (int)i + 1;
    }
    if (!qos_classes_complete(classes, error))
        return false;
    for (size_t i = 0; i < classes->count; i++)
        classes->items[i].sl = classes->items[i].pfc_priority;
    return true;
}

static bool complete_for_infiniband(struct qos_classes *classes, struct error *error)
{
    for (size_t i = 0; i < classes->count; i++)
        if (classes->items[i].sl == QOS_UNSET)
            return FAIL(error, "class %s needs 'sl'", classes->items[i].name);
    return qos_classes_complete(classes, error);
}

bool qos_config_policy(const struct config *config, struct qos_policy *policy, struct error *error)
{
    const struct qos_config *qos = &config->qos;
    struct error cause;
    *policy = (struct qos_policy){0};
    LIST_EACH(from, &qos->classes) {
        struct qos_class *class = &policy->classes.items[policy->classes.count++];
        *class = (struct qos_class){"", from->sl, from->share, from->dscp, from->pfc_priority};
        TEXT_COPY(class->name, from->name);
    }
    bool is_roce = config->fabric == FABRIC_ROCE;
    if (!qos->classes.count)
        policy->classes = standard_classes(is_roce);
    if (!(is_roce ? complete_for_roce : complete_for_infiniband)(&policy->classes, &cause))
        return FAIL(error, "%s:%d: %s", config->path, qos->classes.items[0].line, cause.text);
    LIST_EACH(from, &qos->rules)
        if (!convert_rule(from, &policy->classes, &policy->rules[policy->rule_count++], &cause))
            return FAIL(error, "%s:%d: %s", config->path, from->line, cause.text);
    return true;
}

bool qos_config_hosts(const struct config *config, struct hostlist *hosts, struct error *error)
{
    struct error cause;
    for (size_t i = 0; i < config->qos.hosts.count; i++)
        if (!hostlist_expand(config->qos.hosts.items[i], JOB_HOST_LIMIT, hosts, &cause))
            return FAIL(error, "%s: qos.hosts: %s", config->path, cause.text);
    hostlist_sort(hosts);
    return true;
}

bool qos_config_check(const struct config *config, struct error *error)
{
    const char *url = config->qos.agent_url;
    AUTO_FREE struct qos_policy *policy = xcalloc(1, sizeof *policy);
    AUTO_HOSTLIST struct hostlist hosts = {0};
    if (!text_after(url, "http://") && !text_after(url, "https://"))
        return FAIL(error, "%s: qos.agent_url must be a URL such as http://{host}:9471",
                    config->path);
    return qos_config_policy(config, policy, error) && qos_config_hosts(config, &hosts, error);
}
