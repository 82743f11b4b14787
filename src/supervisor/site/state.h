/* Inside site/. */
#pragma once

#include "rollout.h"
#include "smwarden/cluster/standing.h"
#include "smwarden/opensm/isolation.h"
#include "smwarden/supervisor/request.h"
#include "smwarden/supervisor/site.h"
#include "smwarden/tenants/tenants.h"

#define FILES_PATH "/v1/config/files"
#define UNSURE "this member cannot know which partitions are the latest; see: smwarden status"

enum {
    KEPT_GENERATIONS = 10
};

struct site_manager {
    struct node *node;
    const struct core *core;
    struct runner runner, verifier, saver; /* the last alone touches state_dir */
    struct ledger *ledger;
    struct site_files *files; /* as ordered; node->site differs while keys are withheld */
    struct replica *applied;
    int taking;             /* copies of it that are being read */
    json_t *history;        /* as history_summary gives it */
    struct error overruled; /* a change that the files in force were made without; or empty */

    struct own_files {
        struct site_files *files; /* NULL unless they are sound */
        struct error failure;
        uint64_t stamp;
        int64_t looked_at;
        struct runner runner;
        /* Those in force when they were last the same, which an edit is taken to start from; NULL
         * if that is not known. */
        struct site_files *base;
    } own;

    struct consulting {
        struct runner reader, writer;
        struct testimony said;                 /* at the latest reading */
        int64_t read_at, read_for_takeover_at; /* when those began, or zero */
        bool is_due, is_for_takeover;
        bool must_write;
        bool has_stepped, has_had_leader;
        bool was_away;   /* and nothing has shown since that no order was given meanwhile */
        bool found_open; /* no port had a key that was not the default */
        struct site_files *withheld_from; /* the `files` for which node->site stands in, or NULL */
    } witness;

    struct trial {
        struct replica *replica;
        int64_t files;         /* their site_hashes_identity */
        int64_t began_wall_ms; /* zero unless an apply awaits its verdict */
        unsigned old_complaints;
        int64_t listening_since;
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
        struct site_files *before; /* NULL unless only what has changed needs reading back */
        bool is_change, needs_sweep, is_own;
        bool without_handover; /* it was forced, though no standby could take over */
        unsigned old_complaints;
        struct error failure; /* once it is being rolled back */
    } applying;

    struct tenant_orders {
        LIST(struct tenant_order *) waiting; /* the first is being planned, unless it `waits` */
        struct runner examiner;
        bool must_examine;
        json_t *problems; /* as tenants_problems gives them */
    } tenants;
};

/* site.c */
extern const struct service site_service;
/* Makes them node->site. Takes over the reference. */
void site_put_in_force(struct site_manager *manager, struct site_files *files);
/* Keeps them under that name in state_dir. */
void site_save(struct site_manager *manager, struct site_files *files, const char *name);
/* The inverse. Blocks. */
bool site_load_saved(const struct config *config, const char *name, struct site *site);
/* Takes over each reference. `stand_in` is as in struct verdict. */
void site_take_applied(struct site_manager *manager, struct site_files *files,
                       struct site_files *stand_in, json_t *history);

/* witness.c */
struct verdict {
    struct testimony said;
    bool withholds, is_unsure, found_open; /* the second: only since the switches say nothing */
    struct site_files *stand_in; /* the files, with the partitions that the ports hold; or NULL */
};

/* What a reading adds to the nearest switches' word. */
struct inquiry {
    struct testimony missed; /* as in the ledger */
    bool asks_all;
    bool was_away; /* as in struct consulting */
};

struct inquiry witness_inquiry(const struct site_manager *manager);
struct witnesses witnesses_in(const struct inputs *in);
/* What the switches are to say of `files`. */
struct testimony witness_ours(const struct site_manager *manager);
/* Blocks. */
struct verdict witness_judge(const struct inputs *in, const struct site_files *files,
                             struct version version, struct inquiry inquiry);
/* Keeps what must be remembered of it. */
void witness_note(struct site_manager *manager, const struct verdict *verdict);
/* Makes them the files as ordered. Takes over both references. */
void witness_take(struct site_manager *manager, struct site_files *files,
                  struct site_files *stand_in);
/* What an administrator edits and compares with. That is node->site, unless the member withholds
 * keys only because it is unsure: the ports then hold nothing to start from. */
struct site_files *site_ordered(const struct site_manager *manager);
bool witness_says_behind(const struct site_manager *manager);
void witness_event(struct site_manager *manager, enum node_event event);
void witness_status(const struct site_manager *manager, json_t *status);

/* history.c. All are slow. */
struct signature {
    const char *node, *user, *note; /* the last two may be NULL */
};
/* The generations with their files, newest first. `applied` may be NULL. */
json_t *history_read(const struct blob *applied);
/* The same with a "hash" in place of the files. */
json_t *history_summary(const struct blob *applied, const struct opensm_build *build);
/* Whether `summary` should have had the files of that generation, and has not. Not slow. */
bool history_omits(const json_t *summary, const json_t *generation);
const json_t *history_find(const json_t *history, int64_t number);
bool history_files(const json_t *generation, struct site *site, struct error *error);
/* The replica with `next` in force. It uses `history` up. */
struct blob *history_extend(json_t *history, const struct site_files *before,
                            const struct site_files *next, const struct signature *signature);
/* Refuses own files that would undo what they have not seen, or bring back what was rolled back.
 * `base` is as in struct own_files. */
void history_check_base(const json_t *history, const char *self, const struct site_files *base,
                        const struct site_files *now, const struct site_files *next,
                        struct preview *preview);

/* plan.c */
struct apply_request {
    bool rollback, dry_run, force;
    int64_t generation;      /* to roll back to; negative for the one before */
    struct short_text user;  /* may be empty */
    struct short_text token; /* of the preview that was agreed to; may be empty */
};

struct plan {
    struct run run;
    struct site_manager *manager;
    struct apply_request request;
    bool automatic; /* the way back from a failed apply, which nothing may refuse */
    void (*done)(struct plan *plan);
    struct request *asker;
    struct tenant_order *tenant; /* the change to make, in place of this node's own files */

    struct site_files *base, *ordered; /* the second as site_ordered gives it */
    struct testimony ours;
    struct version version; /* of the files in force; once `published` is made, for that */
    uint64_t epoch;
    bool needs_walk, can_hand_over, is_behind, is_unsure, hears_all;
    uint64_t master;
    struct buf masters; /* its files, if they are not ours */

    bool sound;
    bool doubts_hosts; /* it is not sound, but a new discovery might change that */
    struct error error, note;
    struct site_files *live, *next; /* the first from `masters` */
    struct preview preview;
    struct short_text token;
    struct testimony said;
    struct blob *published;
    json_t *summary;
};
/* Fills in all that follows `tenant`, and calls `done`. */
void plan_begin(struct plan plan);
json_t *plan_to_json(const struct plan *plan);

/* apply.c */
void apply_watch(struct site_manager *manager);
/* A peer on which a change is under way, or NOBODY. */
int applying_peer(const struct node *node);
bool apply_is_possible(const struct site_manager *manager, struct error *error);
/* Whether it is not yet, but should be soon. */
bool apply_must_wait(const struct site_manager *manager, struct error *why);
/* Ends the planning. If the plan still holds, begins to carry it out under `task`, or with NULL a
 * new one, and returns that. Otherwise the plan's `error` says why not. */
struct task *apply_plan(struct plan *plan, struct task *task);

/* tenant_orders.c */
struct tenant_order {
    struct site_manager *manager;
    struct task *task;
    struct apply_request request;
    struct tenant_change change;
    int64_t since;
    bool waits, has_looked_anew;
};

void tenants_event(struct site_manager *manager, enum node_event event);
void tenants_status(const struct site_manager *manager, json_t *status);

/* trial.c */
void trial_open(struct site_manager *manager);
void trial_begin(struct site_manager *manager, const struct site_hashes *files,
                 unsigned old_complaints);
/* Does nothing if the trial is of other files. */
void trial_end(struct site_manager *manager, const struct site_hashes *files);
bool trial_is_open(const struct site_manager *manager);
/* Whether the files in force await a verdict that no other member is working on, and this one is
 * to give it. */
bool trial_falls_to_us(const struct site_manager *manager);

/* progress.c */
enum progress progress_of_members(const struct site_manager *manager, struct error *why);

/* own.c */
/* Blocks. */
void own_open(struct site_manager *manager);
/* This node's own files are, or have just been, those in force. */
void own_take_base(struct site_manager *manager);
void own_look(struct site_manager *manager, bool now);
enum own_state own_state(const struct site_manager *manager);
void own_status(const struct site_manager *manager, json_t *status);
