/* Tells the site's program of hosts' links that have turned bad, or ok again. One runs at a time.
 */
#include "state.h"

struct link_hook {
    const struct node *node;
    struct runner runner;
    struct link link; /* that it runs for */
    /* By link: that the hook has heard that it is bad; why its last run failed; that it is not run
     * again before the next poll. */
    json_t *told, *failures, *resting;
    int64_t told_tag, polled_ms; /* of the table with nothing left to tell; of the latest poll */
};

static void ended(const char *failure, void *context)
{
    struct link_hook *hook = context;
    struct link_name name = link_name(&hook->link);
    if (*failure && !text_equal(failure, json_get_text(hook->failures, name.text)))
        journal_add(hook->node->journal, LOG_WARNING, "hook", NULL, "for %s: %s", hook->link.host,
                    failure);
    json_object_del(hook->failures, name.text);
    if (*failure) {
        json_object_set_new(hook->failures, name.text, json_text(failure));
        json_object_set_new(hook->resting, name.text, json_true());
    } else if (hook->link.verdict == LINK_BAD) {
        json_object_set_new(hook->told, name.text, json_true());
    } else {
        json_object_del(hook->told, name.text);
    }
}

static void tell(struct link_hook *hook, const struct link *link)
{
    AUTO_BUF struct buf name = {0}, faults = {0}, reason = {0};
    buf_printf(&name, "SMWARDEN_LINK=%s", link_name(link).text);
    buf_puts(&faults, "SMWARDEN_FAULTS=");
    link_list_faults(link, &faults);
    buf_puts(&reason, "SMWARDEN_REASON=");
    link_explain(link, &reason);
    hook->link = *link;
    runner_add_program(&hook->runner, hook->node,
                       (const char *[]){hook->node->config->hooks.host_link,
                                        link_verdict_name(link->verdict), link->host, NULL},
                       (const char *[]){name.data, faults.data, reason.data, NULL}, ended, hook);
}

static bool is_untold(const struct link_hook *hook, const struct link *link)
{
    bool mended = link->verdict == LINK_OK && link->state == LINK_IS_UP;
    if (!*link->host || !(link->verdict == LINK_BAD || (mended && json_object_size(hook->told))))
        return false;
    struct link_name name = link_name(link);
    return json_get_bool(hook->told, name.text) == mended &&
           !json_get_bool(hook->resting, name.text);
}

static void on_event(void *state, enum node_event event)
{
    struct link_hook *hook = state;
    const struct node *node = hook->node;
    const struct link_table *table = link_table_in(node->copies);
    int64_t tag = blob_tag(copies_find(node->copies, LINK_REPLICA));
    if (node_acting_leader(node) != node->self) {
        json_object_clear(hook->told);
        hook->told_tag = 0;
        return;
    }
    if (event != NODE_STEPPED || tag == hook->told_tag || runner_is_busy(&hook->runner) ||
        !node->config->hooks.host_link || node->config->mode == CONFIG_OBSERVE ||
        node->state->paused || node->state->failing_over)
        return;
    if (table->head.polled_ms != hook->polled_ms)
        json_object_clear(hook->resting);
    hook->polled_ms = table->head.polled_ms;
    LIST_EACH(link, table)
        if (is_untold(hook, link)) {
            tell(hook, link);
            return;
        }
    hook->told_tag = tag;
}

static void *start(const struct node *node)
{
    struct link_hook hook = {node, .told = json_object(), json_object(), json_object()};
    return xmemdup(&hook, sizeof hook);
}

const struct service link_hook_service = {start, on_event};
