/* `config diff`: this node's files against those in force, here and on the other members. */
#include "state.h"

enum {
    CALL_TIMEOUT_MS = 5000
};

struct comparison {
    struct run run;
    struct request *request;
    struct answer *answers;
    json_t *result;
    struct error error;
};

static json_t *diff_lines(const struct site *before, const struct site *after)
{
    AUTO_BUF struct buf diff = {0};
    site_diff(before, after, &diff);
    json_t *lines = json_array();
    for (char *rest = diff.data, *line; (line = text_next_line(&rest));)
        json_array_append_new(lines, json_text(line));
    return lines;
}

static json_t *diff_with_answer(struct answer *answer, const struct site *own)
{
    json_auto_t *json = answer_json(answer);
    AUTO_SITE struct site theirs = {0};
    if (json && site_from_json(json, &theirs, &answer->failure))
        return diff_lines(&theirs, own);
    return json_pack("[o]", json_textf("unknown: %s", answer->failure.text));
}

static void compare(void *context)
{
    struct comparison *job = context;
    const struct config *config = job->run.in.config;
    struct site_files *own = site_load_own(config, &job->error);
    if (!own)
        return;
    json_t *members = json_array();
    for (size_t i = 0; i < config->members.count; i++)
        if (job->answers[i].status)
            json_array_append_new(
                members, json_pack("{ss so}", "name", config->members.items[i].name, "diff",
                                   diff_with_answer(&job->answers[i], &own->site)));
    job->result = json_pack("{so so}", "diff", diff_lines(&job->run.in.site->site, &own->site),
                            "members", members);
    site_files_unref(own);
}

static void compared(void *context)
{
    const struct comparison *job = context;
    struct task *task = job->result ? task_new(job->run.node->tasks) : NULL;
    if (task)
        task_finish(task, true, job->result, "compared");
    reply_task(task, &job->error, job->request);
    answers_free(job->answers);
}

static void members_answered(struct answer *answers, void *context)
{
    struct comparison job = {.request = context, answers};
    struct site_manager *manager = node_state_of(job.request->node, &site_service);
    RUN(manager, runner, compare, compared, job);
}

static void post_diff(void *manager, struct request *request)
{
    const struct node *node = request->node;
    unsigned differing = 0;
    EACH_PEER(i, node)
        if (node_heartbeat(node, i) &&
            !site_hashes_equal(&node_heartbeat(node, i)->site.hashes, &node->site->hashes))
            differing |= 1u << i;
    ask_members(node, differing, (struct question){"GET", FILES_PATH, NULL, CALL_TIMEOUT_MS},
                members_answered, request);
}

/* They hold keys, so they are no task's result: anybody may read a task. */
static void write_files(struct request *request, const struct run *run, json_t *nothing)
{
    reply_json(request, site_to_json(&run->in.site->site));
}

static void get_files(void *state, struct request *request)
{
    const struct site_manager *manager = state;
    /* What stands in then has no tenant's host, and would replace files that have them. */
    if (manager->ledger->unsure && request->http)
        refuse(request, 503, UNSURE);
    else
        request_defer(request, write_files, NULL);
}

static void get_history(void *state, struct request *request)
{
    const struct site_manager *manager = state;
    reply_json(request,
               json_pack("{so}", "generations", json_incref(manager->history) ?: json_array()));
}

ROUTES(&site_service,
       {"POST", "/v1/config/diff", ACCESS_ADMIN, post_diff,
        "How this node's files differ from those in force."},
       {"GET", FILES_PATH, ACCESS_ADMIN, get_files,
        "The files in force, in hexadecimal, keys included."},
       {"GET", "/v1/config/history", ACCESS_READ, get_history,
        "The generations of files that are kept."});
