#include "smwarden/cluster/blob.h"
#include "smwarden/config/config.h"
#include "smwarden/qos/jobs.h"
#include "smwarden/qos/slurm.h"
#include "unit.h"

static const char members[] =
    "cluster: c\nkey_file: /k\nmembers:\n"
    "  - {name: a, address: 'a:1', port_guid: '0x1', priority: 2}\n"
    "  - {name: b, address: 'b:1', port_guid: '0x2', priority: 1}\nqos:\n";

static const char rules[] = "  classes:\n"
                            "    - {name: inference, sl: 2, share: 50}\n"
                            "    - {name: training, sl: 1, share: 40}\n"
                            "    - {name: default, sl: 0, share: 10}\n"
                            "  rules:\n"
                            "    - {partition: debug, class: default}\n"
                            "    - {kind: inference, account: [prod, 'ml-*'], class: inference}\n"
                            "    - {qos: urgent, class: training}\n"
                            "    - {namespace: 'serve-*', queue: [a, b], class: inference}\n"
                            "    - {min_gpus: 256, class: training}\n";

static struct qos_policy policy;
static int changes;

static bool load(const char *qos, struct error *error)
{
    AUTO_FREE char *text = xasprintf("%s%s", members, qos);
    AUTO_CONFIG struct config *config = config_parse("/etc/s.yaml", text, error);
    return config && qos_config_policy(config, &policy, error);
}

static void count_change(const struct job *before, const struct job *after, void *context)
{
    changes++;
}

#define AUTO_TABLE(name) CLEANUP(job_table_clear) struct job_table name = new_table()

static struct job_table new_table(void)
{
    struct error error;
    ck_assert_msg(load(rules, &error), "%s", error.text);
    changes = 0;
    return (struct job_table){.policy = &policy, .changed = count_change};
}

/* JSON, with single quotes for double. */
static bool put(struct job_table *table, const char *report, int64_t now, struct error *error)
{
    AUTO_FREE char *text = text_replace(report, "'", "\"");
    json_auto_t *request = json_read(text, strlen(text), error);
    ck_assert_ptr_nonnull(request);
    json_auto_t *job = job_from_request(request, now, 60000, error);
    return job && job_table_put(table, job, error);
}

static const char *class_of(const struct job_table *table, const char *id)
{
    const struct job *job = job_table_find(table, id);
    return job ? policy.classes.items[job->class].name : "(none)";
}

static struct blob *copy_of(struct job_table *table)
{
    return blob_from_json(job_table_snapshot(table));
}

/* Takes over the reference. */
static void receive(struct job_table *table, struct blob *blob)
{
    json_auto_t *copy = blob_json(blob);
    job_table_clear(table);
    job_table_load(table, copy);
    blob_unref(blob);
}

static struct blob *merge_blobs(const struct blob *ours, const struct blob *newer)
{
    json_auto_t *our_copy = blob_json(ours), *newer_copy = blob_json(newer);
    json_t *merged = job_copies_merge(our_copy, newer_copy);
    return merged ? blob_from_json(merged) : NULL;
}

/* Leaves the result in both. */
static void merge(struct job_table *a, struct job_table *b)
{
    struct blob *ours = copy_of(a), *newer = copy_of(b), *merged = merge_blobs(ours, newer);
    struct blob *again = merge_blobs(ours, merged), *back = merge_blobs(newer, merged);
    ck_assert_str_eq(again->data, merged->data);
    ck_assert_str_eq(back->data, merged->data);
    receive(a, again);
    receive(b, back);
    blob_unref(ours);
    blob_unref(newer);
    blob_unref(merged);
}

static void assert_jobs(const struct job_table *table, const char *ids)
{
    AUTO_BUF struct buf text = {0};
    LIST_EACH(job, table)
        buf_printf(&text, "%s%s", text.size ? " " : "", (*job)->id);
    ck_assert_str_eq(buf_text(&text), ids);
}

static const char *const classified[][2] = {
    {"'gpus':255", "default"},
    {"'gpus':256", "training"},
    {"'gpus':4096,'partition':'debug'", "default"},
    {"'qos':'urgent'", "training"},
    {"'kind':'inference','account':'ml-vision'", "inference"},
    {"'kind':'inference','account':'production'", "default"},
    {"'kind':'inference','gpus':512", "training"},
    {"'gpus':1,'class':'inference'", "inference"},
    {"'namespace':'serve-eu','queue':'b'", "inference"},
    {"'namespace':'serve-eu'", "default"},
    {"'namespace':'lab','queue':'b'", "default"},
};

TEST_EACH(the_first_rule_whose_conditions_all_hold_wins, classified)
{
    AUTO_TABLE(table);
    struct error error;
    AUTO_FREE char *report = xasprintf("{'id':7,'hosts':'gpu[001-128]',%s}", classified[_i][0]);
    ck_assert_msg(put(&table, report, 0, &error), "%s", error.text);
    ck_assert_str_eq(class_of(&table, "7"), classified[_i][1]);
}
END_TEST

TEST(rules_survive_json_except_those_of_a_later_release)
{
    static struct qos_policy copy;
    struct error error;
    ck_assert_msg(load(rules, &error), "%s", error.text);
    json_auto_t *list = qos_rules_to_json(&policy);
    json_array_insert_new(
        list, 0, json_pack("{ss si s[s]}", "class", "training", "min_gpus", 0, "planet", "mars"));
    copy.classes = policy.classes;
    ck_assert(qos_rules_from_json(list, &copy, &error));
    ck_assert_uint_eq(copy.rule_count, policy.rule_count);
    for (size_t i = 0; i < copy.rule_count; i++) {
        ck_assert_int_eq(copy.rules[i].min_gpus, policy.rules[i].min_gpus);
        ck_assert_str_eq(copy.rules[i].class, policy.rules[i].class);
        for (int trait = 0; trait < JOB_TRAITS; trait++)
            ck_assert_str_eq(copy.rules[i].patterns[trait], policy.rules[i].patterns[trait]);
    }
    copy.classes = qos_classes_standard();
    ck_assert(!qos_rules_from_json(list, &copy, &error));
    assert_contains(error.text, "unknown class");
}
END_TEST

static const char *const bad_reports[][2] = {
    {"[]", "JSON object"},
    {"{'hosts':'a'}", "ID"},
    {"{'id':'../x','hosts':'a'}", "ID"},
    {"{'id':'1'}", "hosts must be"},
    {"{'id':'1','hosts':''}", "no host"},
    {"{'id':'1','hosts':'a/b@c'}", "hosts:"},
    {"{'id':'1','hosts':'n[0-99999]'}", "hosts:"},
    {"{'id':'1','hosts':'a','gpus':'8'}", "gpus must be a whole number"},
    {"{'id':'1','hosts':'a','gpus':-1}", "gpus must be a whole number"},
    {"{'id':'1','hosts':'a','gpu':8}", "no field \"gpu\""},
    {"{'id':'1','hosts':'a','ttl_seconds':0}", "ttl_seconds"},
    {"{'id':'1','hosts':'a','class':'gold'}", "no class \"gold\""},
};

TEST_EACH(a_bad_report_names_its_fault, bad_reports)
{
    AUTO_TABLE(table);
    struct error error;
    ck_assert(!put(&table, bad_reports[_i][0], 0, &error));
    assert_contains(error.text, bad_reports[_i][1]);
    ck_assert_int_eq(table.count, 0);
}
END_TEST

static const char *const bad_sections[][2] = {
    {"  classes: [{name: a, sl: 0, share: 50}, {name: b, sl: 1, share: 40}]", "add up to 90"},
    {"  classes: [{name: a, sl: 0, share: 50}, {name: b, sl: 0, share: 50}]", "the same sl"},
    {"  classes: [{name: a, sl: 1, share: 50}, {name: b, sl: 2, share: 50}]", "default one"},
    {"  classes: [{name: a, sl: 0, share: 50, dscp: 26}, {name: b, sl: 1, share: 50}]", "only one"},
    {"  classes: [{name: a, sl: 0, share: 50, dscp: 26}, {name: b, sl: 1, share: 50, dscp: 24}]",
     "the same pfc_priority"},
    {"  rules: [{min_gpus: 1, class: gold}]", "s.yaml:7: no class is named 'gold'"},
    {"  hosts: 'gpu[1-'", "qos.hosts"},
    {"  agent_url: '{host}:9471'", "agent_url"},
};

TEST_EACH(a_bad_section_names_its_fault, bad_sections)
{
    struct error error;
    ck_assert(!load(bad_sections[_i][0], &error));
    assert_contains(error.text, bad_sections[_i][1]);
}
END_TEST

TEST(an_override_outlasts_reports_and_replication)
{
    AUTO_TABLE(table);
    AUTO_TABLE(copy);
    const char *report = "{'id':'j','hosts':['n2','n[1,3]'],'gpus':512}";
    ck_assert(put(&table, report, 0, NULL) && job_table_override(&table, "j", "default", 0, NULL));
    ck_assert(put(&table, report, 5, NULL));
    ck_assert_int_eq(changes, 2);
    receive(&copy, copy_of(&table));
    ck_assert_str_eq(class_of(&copy, "j"), "default");
    ck_assert_str_eq(copy.items[0]->hosts, "n[1-3]");
    ck_assert(job_table_override(&copy, "j", "", 0, NULL));
    ck_assert_str_eq(class_of(&copy, "j"), "training");
}
END_TEST

TEST(missed_ends_expire_or_are_reconciled)
{
    AUTO_TABLE(table);
    put(&table, "{'id':'brief','hosts':'a','ttl_seconds':1}", 0, NULL);
    put(&table, "{'id':'manual','hosts':'a'}", 0, NULL);
    put(&table, "{'id':'ended','hosts':'a','source':'slurm'}", 0, NULL);
    put(&table, "{'id':'running','hosts':'a','source':'slurm'}", 0, NULL);
    put(&table, "{'id':'just-begun','hosts':'a','source':'slurm'}", 900, NULL);
    ck_assert_int_eq(job_table_expire(&table, 999), 0);
    ck_assert_int_eq(job_table_expire(&table, 1000), 1);
    json_auto_t *running = json_pack("{sb}", "running", true);
    ck_assert_int_eq(job_table_prune(&table, "slurm", "", running, 1000, 500), 1);
    ck_assert_str_eq(class_of(&table, "ended"), "(none)");
    ck_assert_int_eq(table.count, 3);
}
END_TEST

static const bool merge_orders[] = {false, true};

TEST_EACH(copies_merge_job_by_job_whatever_the_clocks_say, merge_orders)
{
    AUTO_TABLE(old);
    AUTO_TABLE(new);
    old.epoch = 1;
    new.epoch = 2;
    put(&old, "{'id':'ended','hosts':'a'}", 9000, NULL);
    put(&old, "{'id':'changed','hosts':'a'}", 9000, NULL);
    receive(&new, copy_of(&old));
    put(&old, "{'id':'first','hosts':'a'}", 9000, NULL);
    put(&old, "{'id':'unseen','hosts':'a'}", 9000, NULL);
    job_table_remove(&old, "ended", 9000);
    job_table_remove(&old, "again", 9000);
    put(&new, "{'id':'again','hosts':'a'}", 5, NULL);
    job_table_override(&new, "changed", "training", 5, NULL);
    ck_assert(!job_table_remove(&new, "unseen", 5));
    merge(merge_orders[_i] ? &old : &new, merge_orders[_i] ? &new : &old);
    assert_jobs(&old, "again changed first");
    ck_assert_str_eq(class_of(&old, "changed"), "training");
}
END_TEST

TEST(a_removal_is_forgotten_at_the_horizon_and_still_holds)
{
    AUTO_TABLE(leader);
    AUTO_TABLE(restored);
    AUTO_TABLE(wiped);
    leader.epoch = 5;
    put(&leader, "{'id':'ended','hosts':'a'}", 10, NULL);
    receive(&restored, copy_of(&leader));
    job_table_remove(&leader, "ended", 20);
    leader.horizon = leader.latest;
    merge(&leader, &restored);
    assert_jobs(&restored, "");
    ck_assert_int_eq(json_array_size(leader.removals), 0);
    put(&wiped, "{'id':'new','hosts':'a'}", 30, NULL);
    merge(&wiped, &leader);
    assert_jobs(&leader, "new");
}
END_TEST

TEST(expiry_spares_a_report_to_another_leader)
{
    AUTO_TABLE(a);
    AUTO_TABLE(b);
    put(&a, "{'id':'renewed','hosts':'a'}", 0, NULL);
    put(&a, "{'id':'stale','hosts':'a'}", 0, NULL);
    receive(&b, copy_of(&a));
    put(&a, "{'id':'renewed','hosts':'a'}", 50000, NULL);
    b.epoch = 2;
    ck_assert_int_eq(job_table_expire(&b, 60000), 2);
    merge(&a, &b);
    assert_jobs(&b, "renewed");
}
END_TEST

TEST(only_the_latest_removals_are_kept)
{
    AUTO_TABLE(leader);
    AUTO_TABLE(standby);
    for (int id = 0; id < JOB_REMOVAL_LIMIT + 5; id++) {
        AUTO_FREE char *text = xasprintf("%d", id);
        job_table_remove(&leader, text, 1);
        if (id == 10)
            receive(&standby, copy_of(&leader));
    }
    merge(&standby, &leader);
    ck_assert_int_eq(json_array_size(leader.removals), JOB_REMOVAL_LIMIT);
    ck_assert_str_eq(json_get_text(json_array_get(leader.removals, 0), "id"), "5");
}
END_TEST

TEST(small_jobs_cannot_crowd_out_a_large_one)
{
    AUTO_TABLE(table);
    struct error error;
    for (int id = 0; id <= JOB_DEFAULT_CLASS_LIMIT; id++) {
        AUTO_FREE char *report = xasprintf("{'id':%d,'hosts':'a'}", id);
        if (put(&table, report, 0, &error) != (id < JOB_DEFAULT_CLASS_LIMIT))
            ck_abort_msg("job %d", id);
    }
    assert_contains(error.text, "limit of 9000 jobs");
    ck_assert(put(&table, "{'id':'large','hosts':'a','gpus':256}", 0, &error));
}
END_TEST

TEST(the_hosts_of_all_jobs_have_a_limit)
{
    AUTO_TABLE(table);
    struct error error;
    ck_assert(!put(&table, "{'id':0,'hosts':['n[1-65536]','m']}", 0, &error));
    assert_contains(error.text, "more than 65536 hosts");
    for (int id = 0; id < 3; id++) {
        AUTO_FREE char *report = xasprintf("{'id':%d,'hosts':'n[1-65536]'}", id);
        ck_assert(put(&table, report, 0, &error));
    }
    ck_assert(!put(&table, "{'id':3,'hosts':'a'}", 0, &error));
    assert_contains(error.text, "limit of 196608 hosts for the default class");
    ck_assert(put(&table, "{'id':3,'hosts':'n[1-65536]','gpus':256}", 0, &error));
    ck_assert(!put(&table, "{'id':4,'hosts':'a','gpus':256}", 0, &error));
    assert_contains(error.text, "limit of 262144 hosts");
    ck_assert(put(&table, "{'id':0,'hosts':'n[2-65536]'}", 0, &error));
    ck_assert(put(&table, "{'id':4,'hosts':'a','gpus':256}", 0, &error));
    ck_assert(job_table_remove(&table, "3", 0));
    ck_assert_uint_eq(table.host_count, JOB_DEFAULT_CLASS_HOST_LIMIT);
}
END_TEST

/* Sockets, and then GPUs as allocated and per job, node, socket and task; on 4 nodes, 16 tasks. */
static const struct {
    const char *columns;
    int gpus;
} squeue_lines[] = {
    {"*|cpu=4,mem=4G,node=4|N/A|N/A|N/A|N/A", 0},
    {"*|cpu=4,gres/gpu=32,gres/gpu:h100=32,gres/gpumem=9|N/A|gres/gpu:1|N/A|N/A", 32},
    {"*|gres/gpu:a100=8,gres/gpu:h100=24|N/A|N/A|N/A|N/A", 32},
    {"*|cpu=4|gres:gpu:6|N/A|N/A|N/A", 6},
    {"*|cpu=4|N/A|gres:gpu:a100:2,gres:nic:4|N/A|N/A", 8},
    {"*|cpu=4|N/A|gres:gpu|N/A|N/A", 4},
    {"*|cpu=4|N/A|gpu:h100|N/A|N/A", 4},
    {"2|cpu=4|N/A|N/A|gres/gpu:4|N/A", 32},
    {"*|cpu=4|N/A|N/A|N/A|cpu=2,gres/gpu=1", 16},
};

TEST_EACH(gpus_are_counted_in_each_of_slurms_notations, squeue_lines)
{
    AUTO_FREE char *output = xasprintf("12|train|(null)|ml|4|16|%s|g[1-4]|\n13|||||||||||||\n",
                                       squeue_lines[_i].columns);
    json_auto_t *jobs = slurm_read_jobs(output, "slurm", NULL);
    ck_assert_int_eq(json_array_size(jobs), 1);
    ck_assert_int_eq(json_get_int(json_array_get(jobs, 0), "gpus"), squeue_lines[_i].gpus);
    ck_assert_str_eq(json_get_text(json_array_get(jobs, 0), "qos"), "");
    ck_assert_ptr_null(slurm_read_jobs((char[]){"12|train|cut sho"}, "slurm", NULL));
}
END_TEST

TEST(a_prologs_variables_describe_its_job)
{
    struct error error;
    setenv("SLURM_JOB_ID", "12", 1);
    setenv("SLURM_JOB_NODELIST", "g[1-4]", 1);
    setenv("SLURM_JOB_NUM_NODES", "4", 1);
    setenv("SLURM_JOB_PARTITION", "train", 1);
    setenv("SLURM_JOB_QOS", "urgent", 1);
    setenv("SLURM_JOB_ACCOUNT", "(null)", 1);
    json_auto_t *job = slurm_prolog_job("12", 8, &error);
    json_auto_t *listed = slurm_read_jobs(
        (char[]){"12|train|urgent|(null)|4|4|*|gres/gpu=32|N/A|N/A|N/A|N/A|g[1-4]|"}, SLURM_SOURCE,
        &error);
    ck_assert(json_equal(job, json_array_get(listed, 0)));

    setenv("SLURM_JOB_NUM_NODES", "18446744073709551615", 1);
    json_auto_t *huge = slurm_prolog_job("12", JOB_GPU_LIMIT, &error);
    ck_assert_int_eq(json_get_int(huge, "gpus"), JOB_GPU_LIMIT);
    ck_assert_ptr_null(slurm_prolog_job("13", 8, &error));
    unsetenv("SLURM_JOB_NUM_NODES");
    ck_assert_ptr_null(slurm_prolog_job("12", 8, &error));
    assert_contains(error.text, "do not describe job 12");
}
END_TEST
