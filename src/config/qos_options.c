#include "smwarden/config/config.h"

static const struct option_spec class_options[] = {
    {"name", OPTION_NAME, offsetof(struct qos_class_config, name), .required = true, .max = 32,
     .help = "The class's name."},
    {"sl", OPTION_INT, offsetof(struct qos_class_config, sl), .required = true, .max = 15,
     .help = "Its service level."},
    {"share", OPTION_INT, offsetof(struct qos_class_config, share), .required = true, .min = 1,
     .max = 100, .help = "Its percentage of a congested link."},
    {0},
};

static const struct option_spec rule_options[] = {
    {"min_gpus", OPTION_INT, offsetof(struct qos_rule_config, min_gpus), .max = 10000000,
     .help = "Matches jobs with at least this many GPUs."},
    {"class", OPTION_NAME, offsetof(struct qos_rule_config, class_name), .required = true,
     .max = 32, .help = "The class that matching jobs get."},
    {0},
};

const struct option_spec qos_options[] = {
    {"qos.classes", OPTION_LIST, offsetof(struct config, qos.classes), .max = 15,
     .items = class_options, .item_size = sizeof(struct qos_class_config),
     .help = "The traffic classes."},
    {"qos.rules", OPTION_LIST, offsetof(struct config, qos.rules), .max = 256,
     .items = rule_options, .item_size = sizeof(struct qos_rule_config),
     .help = "Which class a job gets; the first match wins."},
    {"qos.agent_url", OPTION_TEXT, offsetof(struct config, qos.agent_url), "http://{host}:9471",
     .help = "Where each host's agent listens."},
    {0},
};

bool qos_config_check(const struct config *config, struct error *error)
{
    LIST_EACH(rule, &config->qos.rules) {
        bool known = false;
        LIST_EACH(class, &config->qos.classes)
            known |= text_equal(class->name, rule->class_name);
        if (!known)
            return FAIL(error, "%s:%d: no class is named '%s'", config->path, rule->line,
                        rule->class_name);
    }
    return true;
}
