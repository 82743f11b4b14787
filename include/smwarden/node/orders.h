/* What operators can have a node do. Each returns a task, or NULL with the reason for refusing. */
#pragma once

#include "smwarden/core/command.h"
#include "smwarden/node/task.h"

struct task *node_order(struct node *node, struct order order, struct error *error);
/* `target` is a member's name, or a stranger's port GUID. */
struct task *node_order_fence(struct node *node, const char *target, bool force,
                              struct error *error);
struct task *node_order_unfence(struct node *node, const char *target, bool force,
                                struct error *error);

/* Puts this node's OpenSM files, or else the ones applied before, in force on every member. */
struct task *node_apply_site(struct node *node, bool rollback, struct error *error);
/* The result says how this node's files differ from those in force, here and on each member that
 * runs other ones. */
struct task *node_diff_site(struct node *node, struct error *error);
