/* Keeps the files that OpenSM reads up to date, and has it reread them. opensm.conf is in run_dir,
 * which is memory, and is written at once. The others are on a disk, which may be slow or hung, so
 * a thread writes them. */
#include "state.h"

#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/opensm/plugin.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static void note_outcome(struct sm *sm, struct error *kept, const struct error *outcome)
{
    if (*outcome->text && !*sm->conf_failure.text && !*sm->copy_failure.text)
        journal_add(sm->node->journal, LOG_ERR, "config", NULL,
                    "OpenSM's files are not up to date: %s", outcome->text);
    *kept = *outcome;
}

static void mark_read(struct sm *sm)
{
    sm->unread = false;
    unlink(sm->unread_path);
}

/* SIGHUP would end an OpenSM that has yet to install its handler, and has a master sweep. */
static void reread_if_due(struct sm *sm)
{
    const struct cluster_state *state = sm->node->state;
    bool starting = sm_pid(sm) && (state->sm.state == SM_STOPPED || state->sm.state == SM_STARTING);
    if (!sm->unread || runner_is_busy(&sm->copier) || files_failure(sm) || starting ||
        (state->paused && state->reigning))
        return;
    sm_signal(sm, SIGHUP);
    sm->reread_at = clock_ms();
    if (state->reigning)
        sm->unread = false;
    else
        mark_read(sm);
}

/* A master's note stays until it has swept by its files. A supervisor that starts meanwhile would
 * take an earlier sweep for that one, and so has them read again. */
static void mark_read_if_swept(struct sm *sm)
{
    if (!sm->unread && !runner_is_busy(&sm->copier) && sm->logged.routed_at >= sm->reread_at)
        mark_read(sm);
}

static void note_restart(struct sm *sm, const char *option)
{
    buf_printf(&sm->restart_reason, "%.64s", option);
    file_write_volatile(sm->restart_path, sm->restart_reason.data, sm->restart_reason.size, 0600,
                        NULL);
    journal_add(sm->node->journal, LOG_INFO, "config", NULL, "OpenSM needs a restart for %s",
                option);
}

void sm_need_restart(struct sm *sm, const char *option)
{
    buf_free(&sm->harmless_conf);
    if (!sm->restart_reason.size)
        note_restart(sm, option);
}

static void forget_restart(struct sm *sm)
{
    buf_free(&sm->restart_reason);
    buf_free(&sm->harmless_conf);
    unlink(sm->restart_path);
}

static void note_sa_dump(struct sm *sm)
{
    AUTO_OPTIONS struct opensm_options options = {0};
    opensm_build_options(&sm->node->site->build, sm->conf.data, &options);
    free(sm->sa_dump);
    sm->sa_dump = dumps_sa_path(&options);
}

/* Options that are rolled back before the restart must not cost a healthy master its role. */
static void check_restart(struct sm *sm, const struct buf *conf)
{
    AUTO_OPTIONS struct opensm_options before = {0}, after = {0};
    opensm_build_options(&sm->node->site->build, sm->harmless_conf.data ?: sm->conf.data, &before);
    opensm_build_options(&sm->node->site->build, conf->data, &after);
    const char *option = opensm_needs_restart(&before, &after);
    /* OpenSM frees the prefix that it goes on logging with, which no rollback mends. */
    if (!text_equal(opensm_options_get(&before, "log_prefix"),
                    opensm_options_get(&after, "log_prefix"))) {
        sm_need_restart(sm, "log_prefix");
    } else if (option && !sm->restart_reason.size) {
        buf_puts(&sm->harmless_conf, sm->conf.data);
        note_restart(sm, option);
    } else if (!option && sm->harmless_conf.data) {
        forget_restart(sm);
        journal_add(sm->node->journal, LOG_INFO, "config", NULL,
                    "OpenSM no longer needs a restart");
    }
}

/* With `reread`, a change is one that OpenSM must be told of. */
static bool write_conf(struct sm *sm, bool reread, struct error *error)
{
    const char *path = opensm_process_conf_path(sm->process);
    AUTO_BUF struct buf conf = {0};
    AUTO_OPTIONS struct opensm_options running = {0};
    opensm_options_parse(&running, sm_pid(sm) ? buf_text(&sm->conf) : "");
    effective_render(sm, &running, &conf);
    plugin_set_keeping(sm->node->config->run_dir, sm->with_plugin);
    bool changed = !text_equal(conf.data, sm->conf.data);
    if (!changed && file_exists(path))
        return true;
    if (changed && reread) {
        sm->unread = true;
        copies_leave_unread_note(sm->unread_path);
    }
    if (running.list.count)
        check_restart(sm, &conf);
    if (!file_write_volatile(path, conf.data, conf.size, 0600, error))
        return false;
    buf_truncate(&sm->conf, 0);
    buf_add(&sm->conf, conf.data, conf.size);
    return true;
}

static void update_conf(struct sm *sm)
{
    struct error error = {""};
    if (sm_pid(sm))
        write_conf(sm, true, &error);
    note_outcome(sm, &sm->conf_failure, &error);
}

bool files_write_conf(struct sm *sm, int priority, struct error *error)
{
    sm->priority = priority;
    sm->priority_unwritten = !write_conf(sm, false, error);
    if (!sm_pid(sm)) {
        note_sa_dump(sm);
        forget_restart(sm);
        if (!runner_is_busy(&sm->copier))
            mark_read(sm);
    }
    return !sm->priority_unwritten;
}

static void finish_preparing(struct sm *sm, const struct copying *copying)
{
    callback_fn *prepared = sm->prepared;
    sm->prepared = NULL;
    if (*copying->log_trouble.text)
        journal_add(sm->node->journal, LOG_WARNING, "disk", NULL, "%s", copying->log_trouble.text);
    sweeps_follow(sm, copying->log);
    files_write_conf(sm, sm->priority, NULL);
    prepared(sm->prepared_context);
}

static void start_copying(struct sm *sm);

static void files_copied(void *context)
{
    struct copying *copying = context;
    struct sm *sm = copying->run.owner;
    sm->unread |= copying->changed;
    sm->has_partitions = copying->run.in.site->hashes.partitions;
    if (copying->groups_changed && sm_pid(sm))
        sm_need_restart(sm, "a multicast group");
    note_outcome(sm, &sm->copy_failure, &copying->error);
    /* A running OpenSM's dumps move only when the site says so. */
    if (copying->for_start || sm->dumps_rechosen) {
        sm->dumps = copying->dumps;
        sm->dumps_rechosen &= sm->copy_again;
    }
    plugin_review(sm, copying->plugin_fits);
    update_conf(sm);
    if (copying->for_start)
        finish_preparing(sm, copying);
    if (sm->copy_again)
        start_copying(sm);
    reread_if_due(sm);
    node_nudge(sm->node);
}

static void start_copying(struct sm *sm)
{
    sm->copy_again = runner_is_busy(&sm->copier);
    if (sm->copy_again)
        return;
    struct copying copying = {.unread_path = sm->unread_path,
                              .for_start = sm->prepared,
                              .was_misread =
                                  sm->complaints & (COMPLAINT_PARTITIONS | COMPLAINT_POLICY),
                              .had_partitions = sm->has_partitions};
    RUN(sm, copier, copies_write, files_copied, copying);
}

void sm_prepare(struct sm *sm, callback_fn *done, void *context)
{
    sm->prepared = done;
    sm->prepared_context = context;
    start_copying(sm);
}

static void refresh(struct sm *sm)
{
    const struct node *node = sm->node;
    if (!sm->settled || node->site->unusable || node->config->mode == CONFIG_OBSERVE)
        return;
    /* What a running OpenSM has may be newer than what this supervisor found on its disk. */
    if (sm_pid(sm) && !node->site_is_judged)
        return;
    const char *choice = dumps_site_choice(node->site) ?: "";
    if (!text_equal(choice, sm->dumps_choice)) {
        sm->dumps_rechosen = sm->dumps_choice;
        free(sm->dumps_choice);
        sm->dumps_choice = xstrdup(choice);
    }
    update_conf(sm);
    start_copying(sm);
}

static int on_copy_touched(sd_event_source *source, const struct inotify_event *event, void *sm)
{
    const char *name = event->len ? event->name : "";
    if (text_equal(name, site_file_name(SITE_PARTITIONS)) ||
        text_equal(name, site_file_name(SITE_QOS_POLICY)) || site_option_names_file(name) ||
        event->mask & IN_Q_OVERFLOW)
        refresh(sm);
    return 0;
}

void files_guard(struct sm *sm)
{
    const struct node *node = sm->node;
    AUTO_FREE char *named = site_copy_path(node->config, "");
    const char *const directories[] = {node->config->state_dir, named};
    dir_create(named, 0700, NULL);
    for (size_t i = 0; i < ARRAY_LEN(directories); i++) {
        errno = -sd_event_add_inotify(node->loop, NULL, directories[i],
                                      IN_DELETE | IN_MOVE | IN_CLOSE_WRITE, on_copy_touched, sm);
        if (errno > 0)
            log_warning("cannot watch %s: %m; OpenSM's files there are not guarded",
                        directories[i]);
    }
}

void files_adopt(struct sm *sm, struct opensm_options *running)
{
    const char *state_dir = sm->node->config->state_dir;
    file_read(opensm_process_conf_path(sm->process), COPY_LIMIT, &sm->conf, NULL);
    file_read(sm->restart_path, 256, &sm->restart_reason, NULL);
    sm->unread = file_exists(sm->unread_path);
    sm->with_plugin = plugin_is_keeping(sm->node->config->run_dir);
    opensm_options_parse(running, buf_text(&sm->conf));
    sm->priority = (int)opensm_options_number(running, "sm_priority", sm->priority);
    note_sa_dump(sm);
    AUTO_FREE char *private = xasprintf("%s/dumps/", state_dir);
    if (text_after(sm->sa_dump, private)) {
        sm->dumps = dumps_place(sm->node->site, state_dir);
        sm->dumps.in_state_dir = true;
    }
}

void files_event(struct sm *sm, enum node_event event)
{
    sm->settled |= event == NODE_STARTED;
    sm->unread |= event == NODE_WANTS_SWEEP;
    if (event == NODE_STARTED || event == NODE_SITE || event == NODE_SITE_JUDGED ||
        event == NODE_RELOADED || event == NODE_WANTS_OPTIONS ||
        (event == NODE_SECOND && files_failure(sm) && !runner_is_busy(&sm->copier)))
        refresh(sm);
    if (event == NODE_SECOND && sm->priority_unwritten && sm_pid(sm))
        files_write_conf(sm, sm->priority, NULL);
    if (event == NODE_SWEPT)
        mark_read_if_swept(sm);
    if (event == NODE_STEPPED)
        reread_if_due(sm);
}

const char *files_failure(const struct sm *sm)
{
    if (runner_hangs(&sm->copier))
        return DISK_HUNG_TEXT;
    return *sm->copy_failure.text   ? sm->copy_failure.text
           : *sm->conf_failure.text ? sm->conf_failure.text
                                    : NULL;
}

bool sm_has_files(const struct sm *sm)
{
    return !runner_is_busy(&sm->copier) && !files_failure(sm);
}

const char *sm_sa_dump(const struct sm *sm)
{
    return sm->sa_dump;
}

const char *sm_restart_reason(const struct sm *sm)
{
    return sm_pid(sm) && sm->restart_reason.size ? sm->restart_reason.data : NULL;
}
