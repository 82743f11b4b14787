/* Inside sm/. */
#pragma once

#include "smwarden/opensm/log.h"
#include "smwarden/opensm/process.h"
#include "smwarden/supervisor/sm.h"

struct dump_place {
    bool in_state_dir;
    struct error moved; /* why it is not where the site wants it */
};

struct sm {
    struct node *node;
    const struct member *member;

    /* process.c */
    struct opensm_process *process;
    struct error failure; /* why it last ended or did not start, until it next works */
    int64_t changed_at, sampled_at, cpu_us, busy_at, sweeping_at;
    uint32_t requests_sent;
    bool counting;
    bool wanted_bridge; /* the option, as last seen */

    struct runner commands, examiner, autopsy_writer;

    /* commands.c */
    int64_t ignored_at; /* see struct local_evidence */

    /* files.c */
    struct buf conf; /* as last written */
    struct buf restart_reason;
    struct buf harmless_conf; /* the last that needed no restart, while going back to it would do */
    int priority;
    char *sa_dump;
    struct dump_place dumps;
    char *dumps_choice; /* the site's, as last seen */
    bool dumps_rechosen;
    char *restart_path, *unread_path; /* notes for the next supervisor */
    bool has_partitions;              /* as last copied */
    bool settled, unread, priority_unwritten;
    struct error conf_failure, copy_failure;
    int64_t reread_at;
    struct runner copier;
    bool copy_again;
    callback_fn *prepared; /* what waits for sm_prepare */
    void *prepared_context;

    /* sweeps.c */
    struct opensm_log *log, *lent_log; /* the second is on a thread */
    sd_event_source *log_source;
    struct log_summary logged;
    int64_t noted_at;
    bool rotation_due;
    bool keeping; /* the plugin has said so of the routing under way */

    /* plugin.c */
    bool plugin_fits;                /* by the latest look, which is taken while it is wanted */
    bool with_plugin;                /* our OpenSM is told to load it, for opensm.keep_routes */
    bool wanted_plugin;              /* the option, as last seen */
    bool keeps_routes, lacks_plugin; /* see struct heartbeat */
    enum {
        REROUTE_NONE,
        REROUTE_SENT,   /* the console's command */
        REROUTE_ROUTED, /* by it or by a heavy sweep; another sweep has been asked for */
        REROUTE_LOST,   /* it was a heavy sweep; the one asked for is still to end */
        REROUTE_REFUSED
    } reroute;
    int reroutes_sent;

    /* complaints.c */
    unsigned complaints, sweep_complaints; /* the second of the sweep under way */
    unsigned told_complaints;
};

/* files.c */
/* Takes up where the last supervisor left off, and gives the options that OpenSM runs with. */
void files_adopt(struct sm *sm, struct opensm_options *running);
/* Writes opensm.conf for a start, or a change of priority. */
bool files_write_conf(struct sm *sm, int priority, struct error *error);
/* Has a copy put back as soon as it is removed or written to. Blocks. */
void files_guard(struct sm *sm);
void files_event(struct sm *sm, enum node_event event);
/* Why they are not up to date, or NULL. */
const char *files_failure(const struct sm *sm);

/* copies.c */
enum {
    COPY_LIMIT = 64 << 20
};

struct copying {
    struct run run;
    const char *unread_path;
    bool for_start, was_misread, had_partitions;

    bool changed, groups_changed, plugin_fits;
    struct error error, log_trouble;
    struct dump_place dumps;
    struct opensm_log *log;
};

/* Takes a struct copying, and fills in its second half. Blocks. */
void copies_write(void *context);
/* Comes before a change, so that a supervisor's death between the two cannot lose the SIGHUP. */
void copies_leave_unread_note(const char *path);

/* effective.c. `running` is what a running OpenSM has, and otherwise empty. */
void effective_render(struct sm *sm, const struct opensm_options *running, struct buf *out);
bool effective_has_console(const struct node *node);

/* dumps.c */
/* Where an OpenSM with these options dumps its SA database. The caller frees it. */
char *dumps_sa_path(const struct opensm_options *options);
/* The site's own value of the option that places that dump, or NULL. */
const char *dumps_site_choice(const struct site_files *files);
/* Reserves the site's place for this subnet, if it has one and can. Blocks. */
struct dump_place dumps_place(const struct site_files *files, const char *state_dir);

/* sweeps.c */
/* Takes over `log`. */
void sweeps_follow(struct sm *sm, struct opensm_log *log);
/* Learns from the end of the log what an earlier supervisor knew. Blocks. */
void sweeps_catch_up(struct sm *sm, const char *path, const char *prefix);
/* Whether those routes came from saved tables. */
bool sweeps_is_replay(const struct sm *sm, const struct opensm_event *event);
void sweeps_poll(struct sm *sm, bool may_rotate);

/* plugin.c */
/* `fits` is what copies_write found. Call before opensm.conf is written. */
void plugin_review(struct sm *sm, bool fits);
void plugin_event(struct sm *sm, enum node_event event);
void plugin_status(const struct sm *sm, json_t *status);

/* complaints.c */
void complaints_learn(struct sm *sm, const struct opensm_event *event);
/* Journals what is new. */
void complaints_review(struct sm *sm);
void complaints_heartbeat(const struct sm *sm, struct site_status *told);
void complaints_status(const struct sm *sm, json_t *status);
void complaints_metrics(const struct sm *sm, struct metrics *metrics);
