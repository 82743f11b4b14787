/* Work that would hold up the loop. A job is a struct that begins with a struct run. Its `work`
 * runs on a thread, and may touch only the job; its `done` then runs on the loop. */
#pragma once

#include "smwarden/supervisor/node.h"

/* The node as it was when the work began. The runner holds the references. */
struct inputs {
    struct mad_port *port;
    struct config *config;
    struct site_files *site;
    struct fabric_map *map; /* work may put a newer one here */
    struct blob *inventory;
    struct copies copies;
};

struct run {
    const struct node *node;
    void *owner;
    callback_fn *work, *done;
    bool on_fabric;
    struct inputs in;
    atomic_bool cancelled;
};

/* Runs its jobs one at a time, in order. Zeroed, it is idle. */
struct runner {
    LIST(struct run *) jobs;
    int64_t busy_since;
    bool is_ending; /* a `done` runs */
};

/* Gives `owner->runner` a copy of `job`. The owner has a `node`, and `done` may be NULL. */
#define RUN(owner, runner, work, done, job)                                              \
    runner_add(&(owner)->runner, (struct run){(owner)->node, owner, work, done}, &(job), \
               sizeof(job))
/* The same for work that must give way to a change of master: it is cancelled when this member
 * takes over, ceases to lead, or stops. */
#define RUN_ON_FABRIC(owner, runner, work, done, job)                                          \
    runner_add(&(owner)->runner, (struct run){(owner)->node, owner, work, done, true}, &(job), \
               sizeof(job))
#define GAVE_WAY "it gave way to a change of master; try again"

void runner_add(struct runner *runner, struct run run, const void *job, size_t size);
/* The job whose work is under way, or NULL. */
void *runner_job(const struct runner *runner);
void runner_cancel(const struct runner *runner);
/* Whether that has lasted for DISK_HUNG_MS. */
bool runner_hangs(const struct runner *runner);

static inline bool runner_is_busy(const struct runner *runner)
{
    return runner->jobs.count;
}

/* For `work`: gives the run a new map. False if the walk found no fabric, and the old one stays. */
bool run_walk(struct run *run);
/* Whether the run was cancelled, or that replica has been replaced since it began. */
bool run_is_stale(const struct run *run, const char *replica);

/* Runs a site's program, and calls `done` with its failure, or with "". `argv` and `env` end with
 * NULL, and are copied; SMWARDEN_CLUSTER is added. */
typedef void program_done_fn(const char *failure, void *context);
void runner_add_program(struct runner *runner, const struct node *node, const char *const *argv,
                        const char *const *env, program_done_fn *done, void *context);
