/* The real replicas and job store, on a modelled disk, network and thread. */
#include "replication.h"

struct keeper keepers[MAX_MEMBERS];

struct chore {
    enum {
        STORE,
        REQUEST,
        ANSWER,
        THREAD
    } step;
    int64_t ends_at;
    uint64_t seen;
    struct replica_job *job;
    int from;
    callback_fn *work, *done;
    void *context;
};

static int kind_of(const struct replica_spec *spec)
{
    return spec->merge ? JOBS : PLAIN;
}

static void set_copy(struct copy *copy, struct blob *blob, struct version version, uint64_t seen)
{
    blob_ref(blob);
    blob_unref(copy->blob);
    *copy = (struct copy){blob, version, seen};
}

static bool is_same(const struct copy *copy, const struct blob *blob, struct version version)
{
    return blob_tag(blob) == blob_tag(copy->blob) &&
           memcmp(&version, &copy->version, sizeof version) == 0;
}

void note_version(struct keeper *keeper, int kind)
{
    struct copy *copy = &keeper->memory[kind];
    struct blob *blob = replica_blob(keeper->replicas[kind]);
    struct version version = replica_version(keeper->replicas[kind]);
    if (is_same(copy, blob, version))
        return;
    set_copy(copy, blob, version, copy->seen | keeper->incoming[kind]);
    keeper->ever_seen[kind] |= copy->seen;
    trace(keeper->host->world, keeper->host, "[version %d.%d: %s]", (int)version.epoch,
          (int)version.generation, blob->data);
}

static void add_chore(struct keeper *keeper, struct chore chore)
{
    struct world *world = keeper->host->world;
    chore.ends_at = world->now + draw(world, 0, chance(world, 10) ? 600 : 30);
    *LIST_ADD(&keeper->chores) = chore;
}

/* At the end every wait is over, which frees it. */
static int64_t now(void *context)
{
    const struct keeper *keeper = context;
    return keeper->ending ? INT32_MAX : keeper->host->world->now;
}

static struct blob *load(void *context, const struct replica_spec *spec, struct version *version,
                         struct error *damage)
{
    struct keeper *keeper = context;
    const struct copy *disk = &keeper->disk[kind_of(spec)];
    set_copy(&keeper->memory[kind_of(spec)], disk->blob, disk->version, disk->seen);
    *version = disk->version;
    return blob_ref(disk->blob);
}

static void store(void *context, struct replica_job *job)
{
    struct keeper *keeper = context;
    note_version(keeper, kind_of(&job->spec));
    add_chore(keeper,
              (struct chore){STORE, .seen = keeper->memory[kind_of(&job->spec)].seen, .job = job});
}

static void fetch(void *keeper, struct replica_job *job, int member)
{
    add_chore(keeper, (struct chore){REQUEST, .job = job, .from = member});
}

static void changed(void *context)
{
    struct supervisor *supervisor = &((struct keeper *)context)->host->supervisor;
    supervisor->told_at = 0;
    supervisor->due = true;
}

static void offload(void *context, callback_fn *work, callback_fn *done, void *job)
{
    struct keeper *keeper = context;
    add_chore(keeper, (struct chore){THREAD, .seen = keeper->unpublished, .work = work,
                                     .done = done, .context = job});
}

static void serve(struct keeper *keeper, struct chore chore)
{
    const struct world *world = keeper->host->world;
    const struct keeper *source = &keepers[chore.from];
    int self = keeper->host->index, kind = kind_of(&chore.job->spec);
    const struct copy *copy = &source->memory[kind];
    if (supervisor_works(source->host) && copy->blob && !world->cut[self][chore.from] &&
        !world->cut[chore.from][self]) {
        const struct blob *base = replica_base(source->replicas[kind]);
        chore.job->theirs = blob_ref(copy->blob);
        chore.job->version = copy->version;
        chore.seen = copy->seen;
        replica_judge(chore.job, base && blob_equal(base, chore.job->ours));
    }
    chore.step = ANSWER;
    add_chore(keeper, chore);
}

static void finish(struct keeper *keeper, struct chore chore)
{
    int kind = chore.step == THREAD ? JOBS : kind_of(&chore.job->spec);
    if (chore.step == STORE) {
        if (!keeper->ending)
            set_copy(&keeper->disk[kind], chore.job->ours, chore.job->version, chore.seen);
        replica_stored(chore.job);
        return;
    }
    if (chore.step == REQUEST) {
        serve(keeper, chore);
        return;
    }
    keeper->incoming[kind] = keeper->ending ? 0 : chore.seen;
    if (chore.step == ANSWER) {
        replica_fetched(chore.job);
    } else {
        chore.work(chore.context);
        chore.done(chore.context);
    }
    note_version(keeper, kind);
}

static void do_chores(struct keeper *keeper)
{
    for (size_t i = 0; i < keeper->chores.count;) {
        struct chore chore = keeper->chores.items[i];
        if (chore.ends_at > now(keeper)) {
            i++;
            continue;
        }
        keeper->chores.items[i] = keeper->chores.items[--keeper->chores.count];
        finish(keeper, chore);
    }
}

static void jobs_arrived(void *context)
{
    struct keeper *keeper = context;
    if (keeper->leading)
        job_store_load(&keeper->store);
}

static void jobs_loaded(void *context)
{
}

static void set_leading(struct keeper *keeper, bool leading)
{
    if (leading == keeper->leading)
        return;
    keeper->leading = leading;
    keeper->unpublished = 0;
    (leading ? job_store_load : job_store_drop)(&keeper->store);
}

void replication_start(struct host *host)
{
    static const struct replica_io io = {now, load, store, fetch, changed};
    static struct qos_policy policy;
    struct keeper *keeper = &keepers[host->index];
    if (!host->world->has_writes)
        return;
    keeper->host = host;
    keeper->all = replicas_new(&io, keeper, host->world->count);
    keeper->replicas[JOBS] = replicas_add(
        keeper->all, &(struct replica_spec){"jobs", NULL, jobs_arrived, keeper, job_store_merge});
    keeper->replicas[PLAIN] = replicas_add(keeper->all, &(struct replica_spec){.name = "plain"});
    policy.classes = qos_classes_standard();
    keeper->store = (struct job_store){keeper->replicas[JOBS], offload, jobs_loaded, keeper,
                                       .table.policy = &policy};
}

void replication_end(struct host *host)
{
    struct keeper *keeper = &keepers[host->index];
    if (!keeper->all)
        return;
    keeper->ending = true;
    set_leading(keeper, false);
    do_chores(keeper);
    replicas_tick(keeper->all);
    replicas_free(keeper->all);
    free(keeper->chores.items);
    memset(&keeper->chores, 0, sizeof keeper->chores);
    memset(keeper->heard_at, 0, sizeof keeper->heard_at);
    for (int kind = 0; kind < KINDS; kind++)
        set_copy(&keeper->memory[kind], NULL, (struct version){0}, 0);
    keeper->all = NULL;
    keeper->ending = false;
    clients_note_restart(keeper);
}

void replication_lose_disk(struct host *host)
{
    for (int kind = 0; kind < KINDS; kind++)
        set_copy(&keepers[host->index].disk[kind], NULL, (struct version){0}, 0);
}

void replication_tick(struct world *world, struct host *host)
{
    struct keeper *keeper = &keepers[host->index];
    const struct report *told = &host->supervisor.told;
    if (!keeper->all)
        return;
    keeper->store.table.epoch = told->agreement.epoch;
    set_leading(keeper, told->leader);
    do_chores(keeper);
    if (host->supervisor.stepped_at == world->now) {
        if (keeper->leading && !replica_is_behind(keeper->replicas[JOBS]))
            job_store_tick(&keeper->store);
        replicas_tick(keeper->all);
    }
    clients_tick(world, keeper);
}

void replication_tell(const struct host *host, struct packet *packet)
{
    static struct manifest manifest;
    if (!keepers[host->index].all)
        return;
    manifest.count = 0;
    replicas_describe(keepers[host->index].all, &manifest);
    packet->replica_count = manifest.count;
    memcpy(packet->replicas, manifest.entries, sizeof packet->replicas);
}

void replication_hear(struct host *host, const struct packet *packet)
{
    static struct manifest manifest;
    struct keeper *keeper = &keepers[host->index];
    if (!keeper->all)
        return;
    keeper->heard_at[packet->from] = host->world->now;
    manifest.count = packet->replica_count;
    memcpy(manifest.entries, packet->replicas, sizeof packet->replicas);
    replicas_heard(keeper->all, packet->from, &manifest);
}

static bool agrees(const struct keeper *keeper)
{
    bool same = !keeper->chores.count;
    for (int kind = 0; kind < KINDS; kind++)
        same &= is_same(&keepers[0].memory[kind], keeper->memory[kind].blob,
                        keeper->memory[kind].version);
    return same;
}

void await_agreement(struct world *world)
{
    int64_t deadline = world->now + 10000;
    for (int agreeing = 0; agreeing < world->count && !world->failed;) {
        world_tick(world);
        for (agreeing = 0; agreeing < world->count && agrees(&keepers[agreeing]);)
            agreeing++;
        if (world->now > deadline)
            violate(world, "the members' copies never become the same");
    }
}
