/* Something that an operator asked for and that takes a while. The CLI polls it for progress. */
#pragma once

#include "smwarden/node/node.h"

struct task;

/* Valid until task_finish, which must be called exactly once. */
struct task *task_new(struct node *node);
void task_progress(struct task *task, const char *format, ...) PRINTF_LIKE(2);
/* Takes over `result`, which may be NULL. */
void task_finish(struct task *task, bool ok, json_t *result, const char *format, ...)
    PRINTF_LIKE(4);
/* {"task": ID, "state": "running" | "done" | "failed", "text": ..., "result": ...} */
json_t *task_to_json(const struct task *task);
/* NULL once it has been finished for a while. */
const struct task *task_find(struct node *node, int64_t id);
