#include "smwarden/node/task.h"

#include "smwarden/base/clock.h"
#include "smwarden/node/feature.h"

enum {
    KEPT_MS = 60000,
    KEPT_TASKS = 64
};

struct task {
    int64_t id, finished_at;
    bool ok;
    char text[1024];
    json_t *result;
};

struct tasks {
    LIST(struct task *) list;
    int64_t last_id;
};

static const struct feature tasks_feature;

struct task *task_new(struct node *node)
{
    struct tasks *tasks = node_feature(node, &tasks_feature);
    struct task *task = *LIST_ADD(&tasks->list) = xcalloc(1, sizeof *task);
    task->id = ++tasks->last_id;
    return task;
}

void task_progress(struct task *task, const char *format, ...)
{
    TEXT_FORMAT(task->text, format);
}

void task_finish(struct task *task, bool ok, json_t *result, const char *format, ...)
{
    TEXT_FORMAT(task->text, format);
    task->ok = ok;
    task->result = result;
    task->finished_at = clock_ms();
}

json_t *task_to_json(const struct task *task)
{
    return json_pack("{sI ss so sO*}", "task", (json_int_t)task->id, "state",
                     !task->finished_at ? "running"
                     : task->ok         ? "done"
                                        : "failed",
                     "text", json_text(task->text), "result", task->result);
}

const struct task *task_find(struct node *node, int64_t id)
{
    struct tasks *tasks = node_feature(node, &tasks_feature);
    LIST_EACH(task, &tasks->list)
        if ((*task)->id == id)
            return *task;
    return NULL;
}

static void *start(struct node *node, struct error *error)
{
    struct tasks *tasks = xcalloc(1, sizeof *tasks);
    /* So that a client that polls across a restart is not shown another's task. */
    tasks->last_id = (int64_t)(random_u64() >> 24);
    return tasks;
}

static void forget_old(void *state, enum node_event event)
{
    struct tasks *tasks = state;
    if (event != NODE_SECOND)
        return;
    size_t kept = 0;
    LIST_EACH(entry, &tasks->list) {
        struct task *task = *entry;
        int64_t keep_ms = tasks->last_id - task->id < KEPT_TASKS ? KEPT_MS : 1000;
        if (!task->finished_at || clock_ms() - task->finished_at < keep_ms) {
            tasks->list.items[kept++] = task;
        } else {
            json_decref(task->result);
            free(task);
        }
    }
    tasks->list.count = kept;
}

static const struct feature tasks_feature = {.start = start, .event = forget_old};
REGISTER(features, tasks_feature);
