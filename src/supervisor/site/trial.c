/* A replicated note that an apply has yet to be judged, so that the leader can see it through if
 * the supervisor that took the command dies. */
#include "state.h"

enum {
    /* Later, a complaint is more likely about something else than about those files. */
    TRIAL_LASTS_MS = 3600000
};

static void take_note(void *context)
{
    struct trial *trial = context;
    json_auto_t *json = blob_json(replica_blob(trial->replica));
    trial->files = json_get_int(json, "files");
    trial->began_wall_ms = json_get_int(json, "began");
    trial->old_complaints = json_get_int(json, "complaints");
}

static void publish(struct site_manager *manager, json_t *note)
{
    replica_publish(manager->trial.replica, manager->node->state->epoch, blob_from_json(note));
    take_note(&manager->trial);
}

void trial_begin(struct site_manager *manager, const struct site_hashes *files,
                 unsigned old_complaints)
{
    publish(manager,
            json_pack("{sI sI sI}", "files", (json_int_t)site_hashes_identity(files), "began",
                      (json_int_t)clock_wall_ms(), "complaints", (json_int_t)old_complaints));
}

static bool is_about(const struct trial *trial, const struct site_hashes *files)
{
    return trial->began_wall_ms && trial->files == site_hashes_identity(files);
}

void trial_end(struct site_manager *manager, const struct site_hashes *files)
{
    if (is_about(&manager->trial, files))
        publish(manager, json_object());
}

bool trial_is_open(const struct site_manager *manager)
{
    return is_about(&manager->trial, &manager->node->site->hashes) &&
           llabs(clock_wall_ms() - manager->trial.began_wall_ms) <= TRIAL_LASTS_MS;
}

/* Files on which every OpenSM fails leave no leader. */
static bool is_judge(const struct node *node)
{
    if (!node->state->vacant)
        return node_is_leader(node);
    EACH_PEER(i, node)
        if (i < node->self && node_heartbeat(node, i))
            return false;
    return true;
}

bool trial_falls_to_us(const struct site_manager *manager)
{
    const struct node *node = manager->node;
    if (!trial_is_open(manager) || replica_is_behind(manager->trial.replica))
        return false;
    /* A peer that we have yet to hear may be seeing it through. */
    if (!node_hears_all(node) && clock_ms() - manager->trial.listening_since < 2 * PEER_SILENT_MS)
        return false;
    return applying_peer(node) == NOBODY && is_judge(node);
}

void trial_open(struct site_manager *manager)
{
    manager->trial.replica = replicas_add(
        manager->node->replicas,
        &(struct replica_spec){.name = "trial", .arrived = take_note, .context = &manager->trial});
    manager->trial.listening_since = clock_ms();
    take_note(&manager->trial);
}
