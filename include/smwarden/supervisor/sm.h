/* Our OpenSM: its process, the files that it reads, and its log. */
#pragma once

#include "smwarden/supervisor/member.h"
#include "smwarden/supervisor/runner.h"

#define SA_RESTORE_FILE "sa.restore" /* in run_dir */

/* What its log has told. Times are on clock_ms(), and zero for "not in this process". */
struct log_summary {
    int64_t discovering_at, master_at, routed_at, ended_at;
    int64_t unrouted_at; /* no engine could route; such a sweep logs no end */
    bool logs_sweeps;    /* the end of one has been read */
    bool failed;         /* the latest heavy sweep */
    char engine[32];     /* that computed the routes in force; empty if unknown */
    bool replayed;       /* the latest routing came from saved tables */
    bool kept;           /* it started from the tables before, and changed only what it had to */
    int64_t logged_at;   /* anything */
    uint64_t sweeps, failed_sweeps, errors;
    char last_error[200];
};

struct sm;

/* Adopts a running OpenSM. Blocks. */
struct sm *sm_open(struct node *node, const struct member *member);
void sm_sense(struct sm *sm, struct sm_reading *reading);
const struct log_summary *sm_log_summary(const struct sm *sm);
/* Zero while it is not running. */
pid_t sm_pid(const struct sm *sm);
void sm_signal(struct sm *sm, int signal);

/* Does on a thread all that a start needs of the disk. */
void sm_prepare(struct sm *sm, callback_fn *done, void *context);
/* After sm_prepare. */
bool sm_start(struct sm *sm, int priority);
/* Saves what its threads are doing, and then kills it. */
void sm_autopsy(struct sm *sm, const char *reason);

/* Carries out an action that changes an SM's priority or state, ours or the one at `route`, and
 * waits on a thread for its effect. */
typedef void sm_done_fn(bool succeeded, void *context);
void sm_command(struct sm *sm, const struct action *action, struct route route, sm_done_fn *done,
                void *context);
/* Both end a hold on our OpenSM that no supervisor would be there to end. They block. */
void sm_release_on_exit(struct sm *sm);
bool sm_release_abandoned(const struct config *config, struct error *error);

/* Where it dumps its SA database; NULL before it is first prepared. */
const char *sm_sa_dump(const struct sm *sm);
/* Whether its next sweep would read node->site. */
bool sm_has_files(const struct sm *sm);
void sm_need_restart(struct sm *sm, const char *option);
/* The option for which it needs a restart, or NULL. */
const char *sm_restart_reason(const struct sm *sm);
/* Why it is not set up to replay routes, or NULL. */
const char *sm_replay_obstacle(const struct sm *sm);
/* Whether it has loaded our plugin; while none runs, whether the last one had. */
bool sm_has_plugin(const struct sm *sm);
/* Has a master discard its routes and compute new ones. A heavy sweep ends that. */
bool sm_route_afresh(struct sm *sm, struct error *error);
/* During a NODE_ROUTED after that: whether the request has been carried out. */
bool sm_routed_afresh(const struct sm *sm);
/* Whether OpenSM has dropped that request again and again, so that it is no longer repeated. */
bool sm_refuses_to_reroute(const struct sm *sm);
