/* The routes that tell of the member as a whole. */
#include "wiring.h"

enum {
    TASK_TIMEOUT_MS = 5000
};

static void get_status(void *state, struct request *request)
{
    const struct supervisor *supervisor = state;
    json_t *status = supervisor->parts->status(&supervisor->sources);
    status_fit_to_reader(status, request_may(request, ACCESS_READ));
    reply_json(request, status);
}

static void get_metrics(void *state, struct request *request)
{
    const struct supervisor *supervisor = state;
    struct metrics metrics = {0};
    supervisor->parts->metrics(&supervisor->sources, &metrics);
    reply_text(request, METRICS_TYPE, &metrics.text);
}

static void get_leader(void *state, struct request *request)
{
    const struct node *node = request->node;
    int leader = node->state->leader;
    reply_json_with(request, leader == node->self ? 200 : 503,
                    json_pack("{ss ss?}", "node", node_name(node, node->self), "leader",
                              leader == NOBODY ? NULL : node_name(node, leader)));
}

#define NO_TASK                                                                                  \
    "no member that answers has this task, so its outcome is not known; its smwardend may have " \
    "failed or restarted"

static void reply_with_found(struct answer *answers, void *request)
{
    int member = 0;
    while (member < MAX_MEMBERS && answers[member].status != 200)
        member++;
    if (member < MAX_MEMBERS)
        reply_alike(&answers[member], request);
    else
        refuse(request, 404, NO_TASK);
    answers_free(answers);
}

/* An order that went to the leader has its task there. */
static void get_task(void *state, struct request *request)
{
    const struct node *node = request->node;
    uint64_t id = 0;
    const struct task *task =
        text_to_u64(request_subject(request), &id) ? task_find(node->tasks, (int64_t)id) : NULL;
    json_t *body = task ? task_to_json(task) : NULL;
    if (json_object_get(body, "result")) /* such as the difference of two files */
        reply_large(request, body);
    else if (body)
        reply_json(request, body);
    else if (id && request->http)
        ask_members(node, ~(1u << node->self),
                    (struct question){"GET", request->path, NULL, TASK_TIMEOUT_MS},
                    reply_with_found, request);
    else
        refuse(request, 404, NO_TASK);
}

static void post_reload(void *supervisor, struct request *request)
{
    supervisor_reload(supervisor, reply_task, request);
}

ROUTES(&supervisor_service,
       {"GET", "/v1/status", ACCESS_OPEN, get_status,
        "Members, readiness, problems and the latest failovers.", .reads_token = true},
       {"GET", "/metrics", ACCESS_OPEN, get_metrics, "Prometheus metrics."},
       {"GET", "/v1/leader", ACCESS_OPEN, get_leader,
        "200 on the leader and 503 elsewhere, for load balancers."},
       {"GET", "/v1/tasks/", ACCESS_ADMIN, get_task,
        "The progress of an order, by the number in its answer."},
       {"POST", "/v1/stop", ACCESS_ADMIN, orders_post_stop,
        "Hand over if possible, end OpenSM, and exit."},
       {"POST", "/v1/reload", ACCESS_ADMIN, post_reload, "Reread smwarden.yaml and the keys."});
