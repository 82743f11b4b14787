/* Notes what a hung OpenSM's threads are doing, kills it, and only then turns to the disk. */
#include "state.h"

#include "smwarden/base/file.h"

#include <signal.h>

#define REPORT_FILE "last-hang.txt"

struct autopsy {
    struct run run;
    pid_t pid;
    struct buf text;
};

static void write_autopsy(void *context)
{
    struct autopsy *autopsy = context;
    AUTO_FREE char *path = xasprintf("%s/" REPORT_FILE, autopsy->run.in.config->state_dir),
                   *older = xasprintf("%s.1", path);
    rename(path, older);
    file_write(path, autopsy->text.data, autopsy->text.size, 0600, NULL);
    buf_free(&autopsy->text);
}

static void examine(void *context)
{
    struct autopsy *autopsy = context;
    opensm_describe_threads(autopsy->pid, &autopsy->text);
}

static void examined(void *context)
{
    struct autopsy *autopsy = context;
    struct sm *sm = autopsy->run.owner;
    const struct node *node = sm->node;
    if (sm_pid(sm) == autopsy->pid)
        sm_signal(sm, SIGKILL);
    journal_add(node->journal, LOG_INFO, "evidence", NULL,
                "what OpenSM's threads were doing is saved in %s/" REPORT_FILE,
                node->config->state_dir);
    RUN(sm, autopsy_writer, write_autopsy, NULL, *autopsy);
}

void sm_autopsy(struct sm *sm, const char *reason)
{
    struct autopsy autopsy = {.pid = sm_pid(sm)};
    buf_printf(&autopsy.text,
               "smwarden hang report, format 1\n%s: %s\nlog: %s\nlast error there: %s\n",
               clock_format(clock_wall_ms()).text, reason, opensm_log_path(sm->log),
               sm->logged.last_error);
    RUN(sm, examiner, examine, examined, autopsy);
}
