/* Jobs on their way from a scheduler to a host. */
#include "targets.h"

#include "smwarden/agent/roce.h"
#include "smwarden/agent/state.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/base/text.h"
#include "smwarden/qos/jobs.h"
#include "smwarden/qos/slurm.h"

#include <assert.h>

/* Compressing loses no name. */
static void fuzz_hostlist(char *text, size_t size)
{
    AUTO_HOSTLIST struct hostlist list = {0}, again = {0};
    AUTO_BUF struct buf compressed = {0};
    struct error error;
    if (!hostlist_expand(text, 500, &list, &error))
        return;
    assert(hostlist_count(text, 501) == list.count);
    hostlist_compress(&list, &compressed);
    assert(hostlist_expand(buf_text(&compressed), 500, &again, &error) &&
           again.count == list.count);
    LIST_EACH(name, &again)
        assert(hostlist_contains(&list, *name));
}

/* A job that is taken comes through replication unchanged. */
static void take_job(const json_t *report)
{
    static struct qos_policy policy;
    policy.classes = qos_classes_standard();
    CLEANUP(job_table_clear) struct job_table table = {.policy = &policy}, copy = table;
    struct error error = {""};
    json_auto_t *job = job_from_request(report, 1, 1000, &error);
    if (!job || !job_table_put(&table, job, &error)) {
        assert(*error.text);
        return;
    }
    AUTO_BUF struct buf text = {0};
    json_auto_t *snapshot = job_table_snapshot(&table);
    json_write(&text, snapshot);
    json_auto_t *stored = json_read(text.data, text.size, NULL);
    job_table_load(&copy, stored);
    json_auto_t *again = job_table_snapshot(&copy), *merged = job_copies_merge(snapshot, again);
    assert(json_equal(snapshot, again) && json_equal(snapshot, merged) &&
           copy.host_count == table.host_count);
}

static void fuzz_job(char *text, size_t size)
{
    json_auto_t *report = json_read_bounded(text, size, 100, NULL);
    take_job(report);
}

static void fuzz_squeue(char *text, size_t size)
{
    struct error error = {""};
    json_auto_t *jobs = slurm_read_jobs(text, SLURM_SOURCE, &error);
    assert(jobs || *error.text);
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        assert(json_get_int(json_array_get(jobs, i), "gpus") >= 0);
        take_job(json_array_get(jobs, i));
    }
}

/* Whatever an agent finds on its disk, a job gets a class with a plain name and a real SL. */
static void fuzz_document(char *text, size_t size)
{
    struct error error = {""};
    AUTO_AGENT_STATE struct agent_state state = {0};
    state.count = qos_document_parse(text, size, &state.rails[0], &error);
    assert(state.count || *error.text);
    struct job_verdict verdict = agent_state_verdict(&state, "42", "");
    assert(!verdict.recolor ||
           (text_is_name(verdict.class, QOS_NAME_LONGEST) && verdict.color.sl >= 0 &&
            verdict.color.sl < 16 && verdict.color.tos < 256));
}

static void document_sample(struct buf *out)
{
    AUTO_DOCUMENT struct qos_document document = {.cluster = "c",
                                                  .version = {1, 1},
                                                  .recolor = true,
                                                  .sl_mask = 15,
                                                  .classes = qos_classes_standard(),
                                                  .jobs = json_pack("{si}", "42", 0),
                                                  .members = json_pack("[s]", "http://a:1")};

    qos_document_sign(&document, &(struct cluster_key){0}, out);
}

/* No output of a tool becomes anything but numbers in the commands that follow. */
static void read_and_set(const struct roce_tool *tool, char *output)
{
    struct qos_classes classes = qos_classes_standard();
    struct roce_settings wanted, found;
    struct error why;
    classes.items[0].dscp = 34;
    classes.items[1].dscp = 26;
    qos_classes_complete(&classes, NULL);
    roce_settings_clear(&found);
    tool->parse(output, &found);
    roce_wanted(&classes, &found, &wanted);
    struct roce_commands commands = {0};
    for (int aspect = 0; aspect < ROCE_ASPECTS; aspect++)
        if (!roce_matches(&wanted, &found, aspect, &why))
            tool->set("eth0", aspect, &wanted, &found, &commands);
    LIST_EACH(command, &commands)
        assert(!(*command)[strspn(*command, "abcdefghijklmnopqrstuvwxyz0123456789 _-,:")]);
    roce_commands_free(&commands);
}

static void fuzz_dcb(char *text, size_t size)
{
    read_and_set(&roce_dcb, text);
}

static void fuzz_mlnx_qos(char *text, size_t size)
{
    read_and_set(&roce_mlnx_qos, text);
}

FUZZ_TARGET(hostlist, "hostlist", "login,gpu[001-004,9] r[0-3]n[1-8]", NULL);
FUZZ_TARGET(document, "document", NULL, document_sample);
FUZZ_TARGET(
    job, "job",
    "{\"id\":7,\"gpus\":8,\"hosts\":[\"n[1-3]\",\"m\"],\"kind\":\"k\\n\",\"partition\":\"p\","
    "\"qos\":null,\"account\":\"a\",\"source\":\"s\",\"ttl_seconds\":9,\"class\":\"priority\"}",
    NULL);
FUZZ_TARGET(
    squeue, "squeue",
    "7|gpu|normal|ml|4|16|2|cpu=8,gres/gpu:h100=4|N/A|gres:gpu:8|gres/gpu:a:2|gres:gpu|n[1-4]|\n"
    "8|gpu|normal|ml|1|1|*|cpu=1|N/A|N/A|N/A|N/A||\n",
    NULL);
FUZZ_TARGET(dcb, "dcb",
            "dscp-prio 26:3 34:4\nprio-pfc 0:off 3:on\nprio-tc 4:1\ntc-tsa 0:ets 2:strict\ntc-bw "
            "0:20 1:80\n",
            NULL);
FUZZ_TARGET(mlnx_qos, "mlnx-qos",
            "Priority trust state: dscp\n\tprio:3 dscp:31,26,\n\tenabled 0 0 0 1 1 0 0 0\n"
            "tc: 1 ratelimit: unlimited, tsa: ets, bw: 80%\n\t priority:  4\n",
            NULL);
