/* What a QoS policy names in vain. OpenSM takes such a policy, and the rule matches nothing. */
#include "qos_syntax.h"

#include "smwarden/opensm/review.h"

enum {
    MOST_WARNINGS = 4
};

struct review {
    const struct partitions *partitions;
    const struct live_fabric *fabric;
    struct partition_fabric ports;
    struct preview *preview;
    size_t warnings;
};

static void review_names(struct review *r, const struct policy_statement *statement)
{
    LIST_EACH(name, &statement->names)
        if (!partitions_next_named(r->partitions, *name, 0) && r->warnings++ < MOST_WARNINGS)
            preview_warn(r->preview, "QoS policy, line %d: no partition is called %.40s",
                         statement->line, *name);
}

static void review_number(struct review *r, const struct policy_statement *statement,
                          uint64_t number)
{
    uint16_t pkey = number & DEFAULT_PKEY;
    if (text_ends_with(statement->key, "pkey") && !partitions_have(r->partitions, pkey) &&
        r->warnings++ < MOST_WARNINGS)
        preview_warn(r->preview, "QoS policy, line %d: names 0x%04x, which is no partition",
                     statement->line, pkey);
    if (r->fabric && text_ends_with(statement->key, "port-guid") &&
        !partitions_find_port(&r->ports, number) && r->warnings++ < MOST_WARNINGS)
        isolation_warn_of_guid(r->fabric, "QoS policy", statement->line, number, r->preview);
}

void review_policy(const struct site_files *files, const struct live_fabric *fabric,
                   struct preview *preview)
{
    CLEANUP(policy_statements_free) policy_statements statements = {0};
    int line;
    if (!files->knows_partitions ||
        !policy_statements_read(files->site.texts[SITE_QOS_POLICY] ?: "", &statements, &line, NULL))
        return;
    struct review r = {&files->partitions, fabric,
                       fabric ? isolation_ports(files, fabric) : (struct partition_fabric){0},
                       preview};
    LIST_EACH(statement, &statements) {
        if (text_equal(statement->key, "partition"))
            review_names(&r, statement);
        /* A range is expected to have gaps. */
        LIST_EACH(range, &statement->numbers)
            if (range->first == range->last)
                review_number(&r, statement, range->first);
    }
    if (r.warnings > MOST_WARNINGS)
        preview_warn(preview, "and %s about the QoS policy",
                     text_count((int64_t)(r.warnings - MOST_WARNINGS), "further doubt").text);
    free((void *)r.ports.ports);
}
