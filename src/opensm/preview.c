#include "smwarden/opensm/preview.h"

enum {
    MOST_NAMED = 8
};

void preview_change(struct preview *preview, const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    json_array_append_new(preview->changes, json_text(text));
}

void preview_warn(struct preview *preview, const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    json_array_append_new(preview->warnings, json_text(text));
}

void preview_refuse(struct preview *preview, const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    json_array_append_new(preview->refusals, json_text(text));
}

struct preview preview_new(void)
{
    return (struct preview){json_array(), json_array(), json_array()};
}

void preview_free(struct preview *preview)
{
    json_decref(preview->changes);
    json_decref(preview->warnings);
    json_decref(preview->refusals);
}

json_t *preview_to_json(const struct preview *preview)
{
    return json_pack("{sO sO sO sb sb si}", "changes", preview->changes, "warnings",
                     preview->warnings, "refusals", preview->refusals, "takes_away",
                     preview->takes_away, "overwrites", preview->overwrites, "handovers",
                     preview->handovers);
}

static void add_name(struct buf *names, size_t *count, const char *name)
{
    if (++*count <= MOST_NAMED)
        buf_printf(names, "%s%s", names->size ? ", " : "", name);
    else if (*count == MOST_NAMED + 1)
        buf_puts(names, " and more");
}

/* OpenSM reads our copy of a named file, so where the site keeps it makes no difference. */
static bool takes_effect(const struct site_files *before, const struct site_files *after,
                         const char *name)
{
    return !text_equal(opensm_options_get(&before->options, name),
                       opensm_options_get(&after->options, name)) &&
           !site_option_is_overridden(name) &&
           !(site_named_text(&before->site, name) && site_named_text(&after->site, name));
}

static void add_changed_options(const struct site_files *before, const struct site_files *after,
                                struct preview *preview)
{
    AUTO_OPTIONS struct opensm_options all = {0};
    AUTO_BUF struct buf reloaded = {0}, restarted = {0};
    size_t reloads = 0, restarts = 0;
    opensm_options_parse(&all, before->site.texts[SITE_OPTIONS]);
    opensm_options_parse(&all, after->site.texts[SITE_OPTIONS]);
    LIST_EACH(option, &all.list) {
        if (!takes_effect(before, after, option->name))
            continue;
        if (opensm_option_is_reloadable(option->name))
            add_name(&reloaded, &reloads, option->name);
        else
            add_name(&restarted, &restarts, option->name);
    }
    if (reloads)
        preview_change(preview, "options that OpenSM takes as it runs: %s", reloaded.data);
    if (restarts)
        preview_change(preview, "options that need a restart of OpenSM: %s", restarted.data);
    preview->restarts |= restarts;
}

static void add_named_files(const struct site_files *before, const struct site_files *after,
                            struct preview *preview)
{
    LIST_EACH(file, &after->site.named) {
        const char *old = site_named_text(&before->site, file->option);
        AUTO_FREE char *then = site_named_essence(old), *now = site_named_essence(file->text);
        if (file->text && old && !text_equal(then, now))
            preview_change(preview, "the file of %s changes", file->option);
        /* OpenSM reads the node's own file until there is a copy, and only a restart changes that.
         */
        preview->restarts |= file->text && !old;
    }
}

void preview_options(const struct site_files *before, const struct site_files *after,
                     struct preview *preview)
{
    add_changed_options(before, after, preview);
    add_named_files(before, after, preview);
    if (before->hashes.routing != after->hashes.routing)
        preview_change(preview, "the fabric is routed afresh, so routes will move");
    AUTO_FREE char *then = site_essence(before->site.texts[SITE_QOS_POLICY]),
                   *now = site_essence(after->site.texts[SITE_QOS_POLICY]);
    if (!text_equal(then, now))
        preview_change(preview, "the QoS policy %s", !*now ? "is removed" : "changes");
}
