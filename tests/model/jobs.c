/* Clients that write jobs at the leader, and a plain replica at any member; and whether what they
 * were told is still true in the end. */
#include "replication.h"

#include "smwarden/base/log.h"
#include "smwarden/base/text.h"

enum {
    WRITE_WAIT_MS = 1500,
    HEARD_MS = 1000
};

static const char *const ids[] = {"a", "b", "c"};

struct write {
    struct keeper *writer;
    int kind, id;
    bool removes;
    struct stamp stamp;
    uint64_t epoch;
    int64_t at;
    uint64_t seen;   /* by its writer, before */
    bool forgetful;  /* its writer had lost something that it once had */
    bool orphaned;   /* its writer has restarted since */
    bool promised;   /* reported as committed, on another member too */
    unsigned agreed; /* members that its writer heard then, and that have run ever since */
};

static struct clients {
    struct write writes[WRITES];
    int count;
    int64_t due_at[KINDS];
    int64_t clock_errors[MAX_MEMBERS];
    bool clocks_differ, stopped;
} clients;

static uint64_t bit_of(const struct write *write)
{
    return UINT64_C(1) << (write - clients.writes);
}

static int number_of(const struct write *write)
{
    return (int)(write - clients.writes);
}

#define EACH_WRITE(each) \
    for (struct write *each = clients.writes; each < clients.writes + clients.count; each++)

void writes_begin(struct world *world)
{
    log_setup(LOG_ERR, "model", "model"); /* failed fetches are routine here */
    world->has_writes = chance(world, 25);
    clients = (struct clients){.clocks_differ = chance(world, 30)};
    EACH_HOST(host, world) {
        replication_lose_disk(host);
        keepers[host->index] = (struct keeper){.host = host};
        clients.clock_errors[host->index] = clients.clocks_differ ? draw(world, 0, 100000) : 0;
    }
}

/* Two leaders that remove one job under one stamp make the same copy, byte for byte. */
static uint64_t with_twins(const struct write *write)
{
    uint64_t bits = bit_of(write);
    EACH_WRITE(other)
    {
        if (write->removes && other->removes && other->id == write->id &&
            memcmp(&other->stamp, &write->stamp, sizeof write->stamp) == 0)
            bits |= bit_of(other);
    }
    return bits;
}

static void on_ended(struct write_outcome outcome, void *context)
{
    struct write *write = context;
    const struct keeper *writer = write->writer;
    struct world *world = writer->host->world;
    bool elsewhere = false;
    if (writer->ending)
        return;
    write->promised = outcome.end == WRITE_COMMITTED;
    EACH_HOST(host, world) {
        elsewhere |=
            host != writer->host && keepers[host->index].ever_seen[write->kind] & with_twins(write);
        if (host == writer->host || world->now - writer->heard_at[host->index] < HEARD_MS)
            write->agreed |= (unsigned)(host->supervisor.up_since < world->now - 2 * HEARD_MS &&
                                        host->supervisor.member)
                             << host->index;
    }
    trace(world, writer->host, "[write %d %s]", number_of(write),
          write->promised                   ? "is committed"
          : outcome.end == WRITE_SUPERSEDED ? "is superseded"
                                            : "times out");
    if (write->kind == JOBS && outcome.replicated && !elsewhere)
        violate(world, "write %d is called replicated, and no other member has had it",
                number_of(write));
}

void clients_note_restart(const struct keeper *keeper)
{
    EACH_WRITE(write)
    {
        write->orphaned |= write->writer == keeper;
        write->agreed &= ~(1u << keeper->host->index);
    }
}

static struct write *begin_write(struct keeper *keeper, int kind)
{
    uint64_t seen = keeper->memory[kind].seen | (kind == JOBS ? keeper->unpublished : 0);
    struct write write = {keeper, kind, .epoch = keeper->host->supervisor.told.agreement.epoch,
                          .seen = seen, .forgetful = keeper->ever_seen[kind] & ~seen};
    EACH_WRITE(earlier)
    {
        if (seen & bit_of(earlier))
            write.epoch = MAX(write.epoch, earlier->epoch);
    }
    clients.writes[clients.count] = write;
    return &clients.writes[clients.count++];
}

/* A job's GPUs tell which write it is from. */
static void write_job(struct world *world, struct keeper *keeper)
{
    struct write *write = begin_write(keeper, JOBS);
    int64_t wall = world->now + clients.clock_errors[keeper->host->index];
    write->at = world->now;
    write->id = (int)draw(world, 0, ARRAY_LEN(ids) - 1);
    write->removes = chance(world, 50);
    trace(world, keeper->host, "WRITE %d %s job %s", number_of(write),
          write->removes ? "removes" : "adds", ids[write->id]);
    if (write->removes) {
        job_table_remove(&keeper->store.table, ids[write->id], wall);
    } else {
        json_auto_t *report =
            json_pack("{ss ss si}", "id", ids[write->id], "hosts", "n", "gpus", number_of(write));
        json_auto_t *record = job_from_request(report, wall, 1000000, NULL);
        job_table_put(&keeper->store.table, record, NULL);
    }
    write->stamp = keeper->store.table.latest;
    keeper->unpublished |= bit_of(write);
    job_store_await(&keeper->store, on_ended, write);
}

static void write_plain(struct world *world, struct keeper *keeper)
{
    struct write *write = begin_write(keeper, PLAIN);
    trace(world, keeper->host, "WRITE %d replaces the plain replica", number_of(write));
    keeper->incoming[PLAIN] = bit_of(write);
    replica_publish(keeper->replicas[PLAIN], write->epoch,
                    blob_from_json(json_pack("{si}", "write", number_of(write))));
    note_version(keeper, PLAIN);
    replica_await(keeper->replicas[PLAIN], WRITE_WAIT_MS, on_ended, write);
}

/* Writes come in bursts, so that some overlap. */
static bool is_due(struct world *world, int kind, int64_t longest_pause)
{
    if (clients.stopped || clients.count == WRITES || world->now < clients.due_at[kind])
        return false;
    clients.due_at[kind] = world->now + draw(world, 0, chance(world, 40) ? 40 : longest_pause);
    return true;
}

void clients_tick(struct world *world, struct keeper *keeper)
{
    if (keeper->leading && !keeper->store.loading && !replica_is_behind(keeper->replicas[JOBS]) &&
        is_due(world, JOBS, 4000))
        write_job(world, keeper);
    if (is_due(world, PLAIN, 12000))
        write_plain(world, keeper);
}

/* Unless every copy that had it went with a disk, or with a crash before it reached one. */
static bool is_owed(const struct world *world, const struct write *write)
{
    uint64_t seen = 0;
    for (int i = 0; i < world->count; i++)
        seen |= keepers[i].memory[write->kind].seen;
    return write->promised && seen & bit_of(write);
}

/* A leader that has not heard of an earlier write can outrank it only by its epoch, or within one
 * epoch by its clock. Of two leaders' writes at one instant, neither is the earlier. */
static bool may_beat(const struct write *rival, const struct write *write)
{
    return rival >= write || (rival->at == write->at && rival->writer != write->writer) ||
           (!(write->seen & bit_of(rival)) && rival->epoch + clients.clocks_differ > write->epoch);
}

static void check_job(struct world *world, const struct job_table *table, int id)
{
    const struct job *job = job_table_find(table, ids[id]);
    const struct write *owed = NULL;
    EACH_WRITE(write)
    {
        if (write->kind == JOBS && write->id == id && is_owed(world, write))
            owed = write;
    }
    /* With its state gone and its clock behind, a leader stamps jobs as if long removed. */
    if (!owed || (!job && owed->forgetful && clients.clocks_differ))
        return;
    EACH_WRITE(write)
    {
        bool stands = job ? json_get_int(job->record, "gpus") == number_of(write) : write->removes;
        if (write->kind == JOBS && write->id == id && stands && may_beat(write, owed))
            return;
    }
    violate(world, "write %d to job %s was acknowledged as replicated, and is undone",
            number_of(owed), ids[id]);
}

/* Only a member that was out of touch may replace a committed write without having seen it. */
static void check_plain(struct world *world)
{
    json_auto_t *copy = blob_json(keepers[0].memory[PLAIN].blob);
    const struct write *last = &clients.writes[json_get_int(copy, "write")];
    EACH_WRITE(write)
    {
        if (write->kind == PLAIN && write != last && is_owed(world, write) && !last->orphaned &&
            !(last->seen & bit_of(write)) && write->agreed & 1u << last->writer->host->index)
            violate(world, "write %d was reported as committed, and lost to write %d",
                    number_of(write), number_of(last));
    }
}

void check_writes(struct world *world)
{
    if (!world->has_writes || world->failed)
        return;
    const struct keeper *leader = &keepers[world->sole_master];
    clients.stopped = true;
    await_agreement(world);
    for (int id = 0; id < (int)ARRAY_LEN(ids) && !world->failed; id++)
        check_job(world, &leader->store.table, id);
    check_plain(world);
}
