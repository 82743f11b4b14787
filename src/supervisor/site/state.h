/* Inside site/. */
#pragma once

#include "rollout.h"
#include "smwarden/opensm/isolation.h"
#include "smwarden/supervisor/request.h"
#include "smwarden/supervisor/site.h"

#define FILES_PATH "/v1/config/files"

enum {
    KEPT_GENERATIONS = 10
};

struct site_manager {
    struct node *node;
    const struct core *core;
    struct runner runner, verifier, saver; /* the last alone touches state_dir */
    struct replica *applied;
    int taking;      /* copies of it that are being read */
    json_t *history; /* as history_summary gives it */

    struct own_files {
        struct site_files *files; /* NULL unless they are sound */
        struct error failure;
        uint64_t stamp;
        int64_t looked_at;
        struct runner runner;
    } own;

    struct trial {
        struct replica *replica;
        int64_t files;         /* their site_hashes_identity */
        int64_t began_wall_ms; /* zero unless an apply awaits its verdict */
        unsigned old_complaints;
    } trial;

    struct applying {
        enum {
            APPLY_IDLE,
            APPLY_PLANNING,
            APPLY_WAITING,
            APPLY_VERIFYING
        } stage;
        struct task *task;
        json_t *preview;
        struct site_hashes hashes;
        struct rollout rollout;
        bool is_change, needs_sweep;
        unsigned old_complaints;
        struct error failure; /* once it is being rolled back */
    } applying;
};

/* site.c */
extern const struct service site_service;
/* Takes the contents of `site`. Blocks. */
struct site_files *site_make_files(const struct config *config, struct site *site);
/* Takes over both references. */
void site_take_applied(struct site_manager *manager, struct site_files *files, json_t *history);

/* history.c. All are slow. */
struct signature {
    const char *node, *user, *note; /* the last two may be NULL */
};
/* The generations with their files, newest first. `applied` may be NULL. */
json_t *history_read(const struct blob *applied);
/* The same with a "hash" in place of the files. */
json_t *history_summary(const struct blob *applied, const struct opensm_build *build);
const json_t *history_find(const json_t *history, int64_t number);
bool history_files(const json_t *generation, struct site *site, struct error *error);
/* The replica with `next` in force. It uses `history` up. */
struct blob *history_extend(json_t *history, const struct site_files *before,
                            const struct site_files *next, const struct signature *signature);
void history_warn_of_overwrites(const json_t *history, const char *self,
                                const struct site_files *next, struct preview *preview);

/* plan.c */
struct plan {
    struct run run;
    struct site_manager *manager;
    struct apply_request request;
    bool automatic; /* the way back from a failed apply, which nothing may refuse */
    void (*done)(struct plan *plan);
    struct request *asker;

    bool needs_walk;
    uint64_t master;
    struct buf masters; /* its files, if they are not ours */

    bool sound;
    struct error error, note;
    struct site_files *live, *next; /* the first from `masters` */
    struct preview preview;
    struct short_text token;
    struct blob *published;
    json_t *summary;
};
/* Fills in all that follows `asker`, and calls `done`. */
void plan_begin(struct plan plan);
json_t *plan_to_json(const struct plan *plan);

/* apply.c */
void apply_watch(struct site_manager *manager);

/* trial.c */
void trial_open(struct site_manager *manager);
void trial_begin(struct site_manager *manager, const struct site_hashes *files,
                 unsigned old_complaints);
/* Does nothing if the trial is of other files. */
void trial_end(struct site_manager *manager, const struct site_hashes *files);
/* Whether the files in force await a verdict that no other member is working on, and this one is
 * to give it. */
bool trial_falls_to_us(const struct site_manager *manager);

/* progress.c */
enum progress progress_of_members(const struct site_manager *manager, struct error *why);

/* own.c */
void own_look(struct site_manager *manager, bool now);
enum own_state own_state(const struct site_manager *manager);
void own_status(const struct site_manager *manager, json_t *status);
