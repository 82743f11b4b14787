/* The leader writes down what `job history` will tell. job_story.h describes the records. */
#include "state.h"

enum {
    FIRST_LOOK_MS = 50,
    LOOK_EVERY_MS = 500,
    LAST_LOOK_MS = 10000,
    SLICE_MS = 3
};

static json_t *describe_rule(const struct qos_policy *policy, const struct job *job)
{
    int index = qos_find_rule(policy, json_get_int(job->record, "gpus"), job->traits);
    AUTO_BUF struct buf conditions = {0};
    if (qos_class_find(&policy->classes, job->override) >= 0)
        return json_string("an operator chose it");
    if (index < 0)
        return json_string("no rule matched");
    const struct qos_rule *rule = &policy->rules[index];
    if (rule->min_gpus > 0)
        buf_printf(&conditions, "min_gpus %" PRId64, rule->min_gpus);
    for (int trait = 0; trait < JOB_TRAITS; trait++)
        if (*rule->patterns[trait])
            buf_printf(&conditions, "%s%s %s", conditions.size ? "; " : "", job_trait_names[trait],
                       rule->patterns[trait]);
    return json_textf("rule %d: %s", index + 1, conditions.size ? conditions.data : "any job");
}

static json_t *describe(const struct qos_service *service, const struct job *job)
{
    const struct qos_class *class = &service->plan.classes.items[job->class];
    json_t *data = json_copy(job->record);
    json_object_del(data, "stamp");
    json_object_set_new(data, "has_qos", json_boolean(service->publisher));
    json_object_update_new(data, json_pack("{ss si so so}", "class", class->name, "sl", class->sl,
                                           "rule", describe_rule(&service->policy, job), "obstacle",
                                           json_text(qos_obstacle(service))));
    return data;
}

static json_t *list_unconfirmed(const struct qos_service *service, const struct hostlist *hosts)
{
    AUTO_HOSTLIST struct hostlist behind = {0};
    AUTO_BUF struct buf text = {0};
    pusher_behind_among(publisher_pusher(service->publisher), hosts, &behind);
    hostlist_compress(&behind, &text);
    return json_text(buf_text(&text));
}

static void record_end(const struct qos_service *service, const struct job *job)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    json_t *data = describe(service, job);
    hostlist_expand(job->hosts, JOB_HOST_LIMIT, &hosts, NULL);
    if (service->publisher)
        json_object_set_new(data, "unconfirmed", list_unconfirmed(service, &hosts));
    json_object_set_new(data, "expired", json_boolean(job->expires <= clock_wall_ms()));
    journal_record(service->node->job_records, "ended", data);
}

static void record_class(struct qos_service *service, const struct job *job, const char *kind)
{
    struct unconfirmed_job *waiting = LIST_ADD(&service->unconfirmed);
    *waiting = (struct unconfirmed_job){.since = clock_ms(), .look_at = clock_ms() + FIRST_LOOK_MS};
    TEXT_COPY(waiting->id, job->id);
    journal_record(service->node->job_records, kind, describe(service, job));
}

void qos_record_change(const struct job *before, const struct job *after, void *context)
{
    if (after)
        record_class(context, after, before ? "changed" : "started");
    else
        record_end(context, before);
}

void qos_record_reclassified(struct qos_service *service, const struct hostlist *classes)
{
    for (size_t i = 0; service->publisher && i < classes->count; i++) {
        const struct job *job = service->jobs.table.items[i];
        if (!text_equal(classes->items[i], service->policy.classes.items[job->class].name))
            record_class(service, job, "changed");
    }
}

/* False while some of its hosts are still being tried. */
static bool record_confirmation(const struct qos_service *service, struct unconfirmed_job *waiting)
{
    const struct job *job = job_table_find(&service->jobs.table, waiting->id);
    AUTO_HOSTLIST struct hostlist hosts = {0};
    if (!job || !service->publisher)
        return true;
    hostlist_expand(job->hosts, JOB_HOST_LIMIT, &hosts, NULL);
    if (!pusher_settled(publisher_pusher(service->publisher), &hosts) &&
        clock_ms() - waiting->since < LAST_LOOK_MS) {
        waiting->look_at = clock_ms() + LOOK_EVERY_MS;
        return false;
    }
    journal_record(
        service->node->job_records, "confirmed",
        json_pack("{ss so}", "id", job->id, "unconfirmed", list_unconfirmed(service, &hosts)));
    return true;
}

void qos_record_confirmations(struct qos_service *service)
{
    struct unconfirmed_job *waiting = service->unconfirmed.items;
    int64_t now = clock_ms();
    size_t done = 0;
    while (done < service->unconfirmed.count && waiting[done].look_at <= now &&
           clock_ms() - now < SLICE_MS && record_confirmation(service, &waiting[done]))
        done++;
    if (done)
        memmove(waiting, waiting + done, (service->unconfirmed.count -= done) * sizeof *waiting);
}
