#include "checker.h"

#include "smwarden/agent/roce.h"
#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/net/http_client.h"

#include <errno.h>

enum {
    /* Of the puller's, between checks of a host that has passed. */
    INTERVALS = 10,
    LEAST_PAUSE_MS = 1000
};

struct checker {
    sd_event *loop;
    struct store *store;
    struct puller *puller;
    int64_t interval_ms, checked_at;
    struct timer *timer;
    bool is_running, again;
    /* The thread's, while it runs. */
    struct short_text tag; /* empty if there was nothing to check against */
    struct error fault;
    struct buf setup;
};

static void describe_setups(struct hostlist *setups, struct buf *out)
{
    size_t count = setups->count;
    hostlist_sort(setups);
    buf_printf(out, "%s with", text_count((int64_t)count, "port").text);
    LIST_EACH(setup, setups)
        buf_printf(out, "%s %s", setup == setups->items ? "" : ";", *setup);
}

static bool check_ports(struct checker *checker, const struct qos_classes *classes)
{
    struct roce_task task = {.tool = &roce_dcb, .sysfs = "/sys", .skips_defaults = true};
    AUTO_ROCE_FINDINGS struct roce_findings findings = {0};
    bool good = roce_task_load(&task, checker->store->dir, &findings.fault) || errno == ENOENT;
    if (good)
        *findings.fault.text = '\0';
    task.classes = *classes;
    good = good && roce_classes_check(classes, &findings.fault) && roce_visit(&task, &findings);
    hostlist_free(&task.devices);
    checker->fault = findings.fault;
    if (good)
        describe_setups(&findings.setups, &checker->setup);
    return good;
}

static void check(void *context)
{
    struct checker *checker = context;
    AUTO_AGENT_STATE struct agent_state state = {0};
    agent_state_load(checker->store->dir, &state);
    const struct qos_classes *classes = agent_state_roce_classes(&state, NULL);
    checker->tag = classes ? qos_roce_tag(classes) : (struct short_text){""};
    *checker->fault.text = '\0';
    buf_free(&checker->setup);
    if (classes && state.has_ethernet)
        agent_state_set_roce(checker->store->dir, check_ports(checker, classes) ? classes : NULL,
                             &checker->fault);
    else if (classes)
        TEXT_COPY(checker->tag.text, ROCE_NO_PORT);
}

static void on_change(void *context)
{
    struct checker *checker = context;
    const struct store *store = checker->store;
    if (checker->is_running) {
        checker->again = true;
        return;
    }
    const char *tag = "";
    LIST_EACH(rail, &store->rails)
        tag = *tag ? tag : rail->roce_tag.text;
    AUTO_FREE char *proof = xasprintf("%s/" AGENT_ROCE_PASSED, store->dir);
    if (!text_equal(tag, checker->tag.text) || *checker->fault.text ||
        (*tag && !file_exists(proof)))
        timer_start_by(checker->timer, MAX(checker->checked_at + LEAST_PAUSE_MS - clock_ms(), 0));
}

static void report(void *context)
{
    struct checker *checker = context;
    AUTO_BUF struct buf query = {0};
    text_make_printable(checker->fault.text);
    checker->is_running = false;
    checker->checked_at = clock_ms();
    timer_start(checker->timer,
                MIN(checker->interval_ms, INT32_MAX) * (*checker->fault.text ? 1 : INTERVALS));
    if (*checker->tag.text) {
        query_add(&query, "roce", checker->tag.text);
        query_add(&query, "roce_fault", checker->fault.text);
        query_add(&query, "roce_setup", buf_text(&checker->setup));
    }
    if (!text_equal(buf_text(&query), buf_text(&checker->store->report))) {
        if (*checker->fault.text)
            log_warning("RoCE ports are left alone: %s", checker->fault.text);
        else if (checker->setup.size)
            log_info("RoCE check passed: %s", checker->setup.data);
        buf_truncate(&checker->store->report, 0);
        buf_puts(&checker->store->report, buf_text(&query));
        puller_ask_now(checker->puller);
    }
    if (checker->again)
        on_change(checker);
    checker->again = false;
}

static void begin(void *context)
{
    struct checker *checker = context;
    checker->is_running = true;
    loop_offload(checker->loop, check, report, checker);
}

struct checker *checker_new(sd_event *loop, struct store *store, struct puller *puller,
                            int64_t interval_ms)
{
    struct checker *checker = xcalloc(1, sizeof *checker);
    *checker = (struct checker){loop, store, puller, interval_ms,
                                .timer = timer_new(loop, begin, checker)};
    store->changed = on_change;
    store->context = checker;
    on_change(checker);
    return checker;
}

void checker_free(struct checker *checker)
{
    checker->store->changed = NULL;
    if (checker->is_running) /* the thread still has it */
        return;
    timer_free(checker->timer);
    buf_free(&checker->setup);
    free(checker);
}
