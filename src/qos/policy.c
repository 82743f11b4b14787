#include "smwarden/qos/policy.h"

#include "smwarden/base/text.h"

#include <fnmatch.h>

enum {
    ECN_CAPABLE = 2
};

const char *const job_trait_names[JOB_TRAITS] = {"kind",    "partition", "qos",
                                                 "account", "namespace", "queue"};

struct qos_classes qos_classes_standard(void)
{
    return (struct qos_classes){.items = {{"priority", 1, 80, QOS_UNSET, QOS_UNSET},
                                          {"default", 0, 20, QOS_UNSET, QOS_UNSET}},
                                .count = 2,
                                .fallback = 1};
}

int qos_class_find(const struct qos_classes *classes, const char *name)
{
    for (size_t i = 0; i < classes->count; i++)
        if (text_equal(classes->items[i].name, name))
            return (int)i;
    return -1;
}

int qos_class_tos(const struct qos_class *class)
{
    return class->dscp == QOS_UNSET ? QOS_UNSET : class->dscp << 2 | ECN_CAPABLE;
}

struct short_text qos_roce_tag(const struct qos_classes *classes)
{
    AUTO_BUF struct buf text = {0};
    struct short_text tag;
    for (const struct qos_class *class = classes->items; class < classes->items + classes->count;
         class ++)
        buf_printf(&text, "%d %d %d,", class->dscp, class->pfc_priority, class->share);
    snprintf(tag.text, sizeof tag.text, "%016" PRIx64 "-%zu", text_hash(buf_text(&text)),
             classes->fallback);
    return tag;
}

static bool check_range(const struct qos_class *class, const char *field, int value, int low,
                        int high, struct error *error)
{
    return (value >= low && value <= high) ||
           FAIL(error, "class %s: %s must be from %d to %d", class->name, field, low, high);
}

static bool complete_class(struct qos_class *class, struct error *error)
{
    if (!text_is_name(class->name, QOS_NAME_LONGEST) || text_equal(class->name, "auto"))
        return FAIL(error,
                    "a class needs a name of up to %d letters, digits, '.', '_' or '-', "
                    "other than \"auto\"",
                    QOS_NAME_LONGEST);
    if (!check_range(class, "sl", class->sl, 0, 15, error) ||
        !check_range(class, "share", class->share, 1, 100, error))
        return false;
    if (class->dscp == QOS_UNSET)
        return class->pfc_priority == QOS_UNSET ||
               FAIL(error, "class %s has a pfc_priority but no dscp", class->name);
    if (class->pfc_priority == QOS_UNSET)
        class->pfc_priority = class->dscp / 8;
    return check_range(class, "dscp", class->dscp, 0, 63, error) &&
           check_range(class, "pfc_priority", class->pfc_priority, 0, 7, error);
}

static bool check_pair(const struct qos_class *a, const struct qos_class *b, struct error *error)
{
    bool roce = a->dscp != QOS_UNSET;
    if (text_equal(a->name, b->name))
        return FAIL(error, "two classes are named %s", a->name);
    if (roce != (b->dscp != QOS_UNSET))
        return FAIL(error, "of classes %s and %s only one has a dscp; give one to all or none",
                    a->name, b->name);
    const char *shared = a->sl == b->sl                               ? "sl"
                         : roce && a->dscp == b->dscp                 ? "dscp"
                         : roce && a->pfc_priority == b->pfc_priority ? "pfc_priority"
                                                                      : NULL;
    return !shared || FAIL(error, "classes %s and %s have the same %s", a->name, b->name, shared);
}

bool qos_classes_complete(struct qos_classes *classes, struct error *error)
{
    int total = 0, fallback = qos_class_find(classes, "default");
    for (size_t i = 0; i < classes->count; i++) {
        struct qos_class *class = &classes->items[i];
        if (!complete_class(class, error))
            return false;
        for (size_t j = 0; j < i; j++)
            if (!check_pair(&classes->items[j], class, error))
                return false;
        total += class->share;
        if (fallback < 0 && class->sl == 0)
            fallback = (int)i;
    }
    if (total != 100)
        return FAIL(error, "the classes' shares add up to %d, not 100", total);
    if (fallback < 0)
        return FAIL(error, "no class is the default one: name one \"default\", or give it sl 0");
    classes->fallback = fallback;
    return true;
}

json_t *qos_classes_to_json(const struct qos_classes *classes)
{
    json_t *list = json_array();
    for (size_t i = 0; i < classes->count; i++) {
        const struct qos_class *class = &classes->items[i];
        json_t *item = json_pack("{ss si si sb}", "name", class->name, "sl", class->sl, "share",
                                 class->share, "default", i == classes->fallback);
        if (class->dscp != QOS_UNSET) {
            json_object_set_new(item, "dscp", json_integer(class->dscp));
            json_object_set_new(item, "pfc_priority", json_integer(class->pfc_priority));
        }
        json_array_append_new(list, item);
    }
    return list;
}

bool qos_classes_from_json(const json_t *list, struct qos_classes *classes, struct error *error)
{
    *classes = (struct qos_classes){.count = json_array_size(list)};
    if (classes->count > QOS_CLASS_LIMIT)
        return FAIL(error, "more than %d classes", QOS_CLASS_LIMIT);
    for (size_t i = 0; i < classes->count; i++) {
        struct qos_class *class = &classes->items[i];
        const char *name;
        class->dscp = class->pfc_priority = QOS_UNSET;
        if (json_unpack(json_array_get(list, i), "{ss si si s?i s?i}", "name", &name, "sl",
                        &class->sl, "share", &class->share, "dscp", &class->dscp, "pfc_priority",
                        &class->pfc_priority) != 0)
            return FAIL(error, "a class lacks its name, sl or share");
        TEXT_COPY(class->name, name);
    }
    return qos_classes_complete(classes, error);
}

static json_t *patterns_to_json(const char *patterns)
{
    char copy[QOS_PATTERNS_SIZE], *rest = copy;
    json_t *list = json_array();
    TEXT_COPY(copy, patterns);
    for (char *pattern; (pattern = strsep(&rest, ",")) && rest;)
        json_array_append_new(list, json_text(pattern));
    return list;
}

json_t *qos_rules_to_json(const struct qos_policy *policy)
{
    json_t *list = json_array();
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct qos_rule *rule = &policy->rules[i];
        json_t *item =
            json_pack("{ss sI}", "class", rule->class, "min_gpus", (json_int_t)rule->min_gpus);
        for (int trait = 0; trait < JOB_TRAITS; trait++)
            if (*rule->patterns[trait])
                json_object_set_new(item, job_trait_names[trait],
                                    patterns_to_json(rule->patterns[trait]));
        json_array_append_new(list, item);
    }
    return list;
}

/* False if the item has a field that we do not know. */
static bool rule_from_json(const json_t *item, struct qos_rule *rule)
{
    size_t known_fields = 2;
    *rule = (struct qos_rule){.min_gpus = json_get_int(item, "min_gpus")};
    TEXT_COPY(rule->class, json_get_text(item, "class"));
    for (int trait = 0; trait < JOB_TRAITS; trait++) {
        const json_t *list = json_object_get(item, job_trait_names[trait]);
        AUTO_BUF struct buf patterns = {0};
        JSON_EACH(pattern, list)
            buf_printf(&patterns, "%s,", json_string_value(pattern) ?: "");
        TEXT_COPY(rule->patterns[trait], buf_text(&patterns));
        known_fields += list != NULL;
    }
    return json_object_size(item) == known_fields;
}

bool qos_rules_from_json(const json_t *list, struct qos_policy *policy, struct error *error)
{
    if (!json_is_array(list) || json_array_size(list) > QOS_RULE_LIMIT)
        return FAIL(error, "expected a list of at most %d rules", QOS_RULE_LIMIT);
    policy->rule_count = 0;
    JSON_EACH(item, list) {
        struct qos_rule *rule = &policy->rules[policy->rule_count];
        policy->rule_count += rule_from_json(item, rule);
        if (qos_class_find(&policy->classes, rule->class) < 0)
            return FAIL(error, "a rule names the unknown class \"%s\"", rule->class);
    }
    return true;
}

static bool matches_any(const char *patterns, const char *value)
{
    char copy[QOS_PATTERNS_SIZE], *rest = copy;
    TEXT_COPY(copy, patterns);
    for (char *pattern; *value && (pattern = strsep(&rest, ","));)
        if (fnmatch(text_trim(pattern), value, 0) == 0)
            return true;
    return false;
}

static bool rule_matches(const struct qos_rule *rule, int64_t gpus,
                         const char *const traits[JOB_TRAITS])
{
    for (int trait = 0; trait < JOB_TRAITS; trait++)
        if (*rule->patterns[trait] && !matches_any(rule->patterns[trait], traits[trait]))
            return false;
    return gpus >= rule->min_gpus;
}

int qos_find_rule(const struct qos_policy *policy, int64_t gpus,
                  const char *const traits[JOB_TRAITS])
{
    for (size_t i = 0; i < policy->rule_count; i++)
        if (rule_matches(&policy->rules[i], gpus, traits))
            return (int)i;
    return -1;
}

size_t qos_classify(const struct qos_policy *policy, int64_t gpus,
                    const char *const traits[JOB_TRAITS])
{
    int rule = qos_find_rule(policy, gpus, traits);
    if (rule >= 0)
        return qos_class_find(&policy->classes, policy->rules[rule].class);
    return policy->classes.fallback;
}
