#include "smwarden/opensm/preview.h"

enum {
    MOST_NAMED = 8,
    NEAR_MISS = 3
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

static struct short_text suggestion(const char *word, const struct opensm_options *known)
{
    struct short_text text = {""};
    size_t best = NEAR_MISS + 1;
    LIST_EACH(option, &known->list) {
        size_t distance = text_distance(word, option->name);
        if (distance < best)
            snprintf(text.text, sizeof text.text, "; did you mean %s?", option->name);
        best = MIN(best, distance);
    }
    return text;
}

static void warn_of_unknown_options(const struct site_files *files, struct preview *preview)
{
    size_t unknown = 0;
    LIST_EACH(option, &files->written.list)
        if (!*files->build.failure.text && !opensm_build_knows(&files->build, option->name) &&
            unknown++ < MOST_NAMED)
            preview_warn(preview, "the installed OpenSM does not know the option %s%s",
                         option->name, suggestion(option->name, &files->build.defaults).text);
    if (unknown > MOST_NAMED)
        preview_warn(preview, "nor does it know %s",
                     text_count(unknown - MOST_NAMED, "other").text);
}

/* One that is in force already is no reason to refuse some other change. */
static bool check_engines(const struct site_files *before, const struct site_files *after,
                          const char *binary, struct preview *preview, struct error *error)
{
    const char *wanted = opensm_options_get(&after->written, "routing_engine");
    AUTO_FREE char *list = xstrdup(wanted ?: "");
    AUTO_OPTIONS struct opensm_options known = {0};
    if (!wanted || !opensm_build_engines(binary, &known))
        return true;
    for (char *rest = list, *engine; (engine = opensm_next_engine(&rest));) {
        if (opensm_options_has(&known, engine))
            continue;
        error_set(error, "routing_engine: the installed OpenSM has no engine %s%s", engine,
                  suggestion(engine, &known).text);
        if (!text_equal(wanted, opensm_options_get(&before->written, "routing_engine")))
            return false;
        preview_warn(preview, "%s", error->text);
    }
    return true;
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

/* Whether the option is a flag or a number, and no secret. */
static bool is_plain(const struct site_files *files, const char *name)
{
    const char *usual = opensm_options_get(&files->build.defaults, name);
    uint64_t number;
    return usual && !opensm_option_is_secret(name) &&
           (text_equal(usual, "TRUE") || text_equal(usual, "FALSE") || text_to_u64(usual, &number));
}

static bool is_same_value(const char *written, const char *taken)
{
    uint64_t one, other;
    return strcasecmp(written, taken) == 0 ||
           (text_to_u64(written, &one) && text_to_u64(taken, &other) && one == other);
}

/* OpenSM goes on with some other value in place of one that it cannot read, or finds too large. */
static void warn_of_misread_values(const struct site_files *before, const struct site_files *after,
                                   const struct config *config, struct preview *preview)
{
    AUTO_BUF struct buf text = {0};
    AUTO_OPTIONS struct opensm_options news = {0}, taken = {0};
    LIST_EACH(option, &after->written.list) {
        if (!is_plain(after, option->name))
            continue;
        buf_printf(&text, "%s %s\n", option->name, option->value);
        if (takes_effect(before, after, option->name))
            opensm_options_set(&news, option->name, "%s", option->value);
    }
    if (news.list.count)
        opensm_build_try(config, text.data, &taken);
    size_t misread = 0;
    LIST_EACH(option, &news.list) {
        const char *value = opensm_options_get(&taken, option->name);
        if (value && !is_same_value(option->value, value) && misread++ < MOST_NAMED)
            preview_warn(preview, "the installed OpenSM takes '%s %.40s' for %s", option->name,
                         option->value, value);
    }
}

static void add_named_files(const struct site_files *before, const struct site_files *after,
                            struct preview *preview)
{
    LIST_EACH(file, &after->site.named) {
        const char *old = site_named_text(&before->site, file->option);
        AUTO_FREE char *then = site_named_essence(old), *now = site_named_essence(file->text);
        bool is_default = text_equal(opensm_options_get(&after->written, file->option),
                                     opensm_options_get(&after->build.defaults, file->option));
        if (!file->text && !is_default)
            preview_warn(preview, "%s names %s, which does not exist", file->option,
                         opensm_options_get(&after->written, file->option));
        else if (file->text && old && !text_equal(then, now))
            preview_change(preview, "the file of %s changes", file->option);
        /* OpenSM reads the node's own file until there is a copy, and only a restart changes that.
         */
        preview->restarts |= file->text && !old;
    }
}

bool preview_options(const struct site_files *before, const struct site_files *after,
                     const struct config *config, struct preview *preview, struct error *error)
{
    if (!check_engines(before, after, config->opensm.binary, preview, error))
        return false;
    add_changed_options(before, after, preview);
    add_named_files(before, after, preview);
    if (before->hashes.routing != after->hashes.routing)
        preview_change(preview, "the fabric is routed afresh, so routes will move");
    AUTO_FREE char *then = site_essence(before->site.texts[SITE_QOS_POLICY]),
                   *now = site_essence(after->site.texts[SITE_QOS_POLICY]);
    if (!text_equal(then, now))
        preview_change(preview, "the QoS policy %s", !*now ? "is removed" : "changes");
    warn_of_unknown_options(after, preview);
    warn_of_misread_values(before, after, config, preview);
    return true;
}
