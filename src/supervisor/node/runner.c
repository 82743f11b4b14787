#include "attachments.h"
#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/opensm/site.h"

static void take_inputs(const struct node *node, struct inputs *in)
{
    *in = (struct inputs){node->port,
                          config_ref(node->config),
                          node->site ? site_files_ref(node->site) : NULL,
                          map_ref(node->map),
                          blob_ref(node->inventory),
                          *node->copies};
    for (size_t i = 0; i < in->copies.count; i++)
        blob_ref(in->copies.blobs[i]);
}

static void release_inputs(struct inputs *in)
{
    config_free(in->config);
    site_files_unref(in->site);
    map_unref(in->map);
    blob_unref(in->inventory);
    for (size_t i = 0; i < in->copies.count; i++)
        blob_unref(in->copies.blobs[i]);
}

struct turn {
    struct runner *runner;
    struct run *run;
};

static void work(void *context)
{
    struct run *run = ((struct turn *)context)->run;
    run->work(run);
}

static void start_next(struct runner *runner);

static void end(void *context)
{
    AUTO_FREE struct turn *turn = context;
    struct runner *runner = turn->runner;
    AUTO_FREE struct run *run = LIST_TAKE(&runner->jobs, 0);
    struct attachments *attached = run->node->attached;
    for (size_t i = 0; i < attached->on_fabric.count; i++)
        if (attached->on_fabric.items[i] == run)
            LIST_TAKE(&attached->on_fabric, i);
    runner->busy_since = 0;
    /* The next job's inputs must show what this one's `done` changes. */
    runner->is_ending = true;
    if (run->done)
        run->done(run);
    runner->is_ending = false;
    release_inputs(&run->in);
    start_next(runner);
}

static void start_next(struct runner *runner)
{
    if (runner->busy_since || runner->is_ending || !runner->jobs.count)
        return;
    struct turn turn = {runner, runner->jobs.items[0]};
    runner->busy_since = clock_ms();
    take_inputs(turn.run->node, &turn.run->in);
    loop_offload(turn.run->node->loop, work, end, xmemdup(&turn, sizeof turn));
}

void runner_add(struct runner *runner, struct run run, const void *job, size_t size)
{
    struct run *copy = *LIST_ADD(&runner->jobs) = xmemdup(job, size);
    *copy = run;
    if (run.on_fabric)
        *LIST_ADD(&run.node->attached->on_fabric) = copy;
    start_next(runner);
}

void *runner_job(const struct runner *runner)
{
    return runner->jobs.count ? runner->jobs.items[0] : NULL;
}

void runner_cancel(const struct runner *runner)
{
    LIST_EACH(run, &runner->jobs)
        (*run)->cancelled = true;
}

bool runner_hangs(const struct runner *runner)
{
    return runner->busy_since && clock_ms() - runner->busy_since > DISK_HUNG_MS;
}

bool run_is_stale(const struct run *run, const char *replica)
{
    return run->cancelled ||
           copies_find(&run->in.copies, replica) != copies_find(run->node->copies, replica);
}

struct program {
    struct run run;
    struct hostlist argv, env;
    program_done_fn *done;
    struct error failure;
};

static void run_program(void *context)
{
    struct program *job = context;
    child_succeeds(&(struct child_command){(const char *const *)job->argv.items,
                                           (const char *const *)job->env.items,
                                           .timeout_ms = job->run.in.config->hooks.timeout,
                                           .output_limit = 1 << 20},
                   &job->failure);
}

static void program_ended(void *context)
{
    struct program *job = context;
    job->done(job->failure.text, job->run.owner);
    hostlist_free(&job->argv);
    hostlist_free(&job->env);
}

static void add_words(struct hostlist *list, const char *const *words)
{
    while (*words)
        hostlist_add(list, *words++);
    *LIST_ADD(list) = NULL;
}

void runner_add_program(struct runner *runner, const struct node *node, const char *const *argv,
                        const char *const *env, program_done_fn *done, void *context)
{
    struct program job = {.done = done};
    *LIST_ADD(&job.env) = xasprintf("SMWARDEN_CLUSTER=%s", node->config->cluster);
    add_words(&job.argv, argv);
    add_words(&job.env, env);
    runner_add(runner, (struct run){node, context, run_program, program_ended}, &job, sizeof job);
}

bool run_walk(struct run *run)
{
    struct fabric_map *map = map_walk(run->in.port, &run->cancelled);
    bool is_new = map_is_of_fabric(map);
    map_unref(is_new ? run->in.map : map);
    run->in.map = is_new ? map : run->in.map;
    return is_new;
}
