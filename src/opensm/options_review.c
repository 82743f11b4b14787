/* What the installed OpenSM would ignore or misread in opensm.conf, and in the files that it names.
 */
#include "smwarden/opensm/review.h"

enum {
    MOST_NAMED = 8,
    NEAR_MISS = 3
};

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

static void check_engines(const struct site_files *files, const char *binary,
                          struct preview *preview)
{
    const char *wanted = opensm_options_get(&files->written, "routing_engine");
    AUTO_FREE char *list = xstrdup(wanted ?: "");
    AUTO_OPTIONS struct opensm_options known = {0};
    if (!wanted || !opensm_build_engines(binary, &known))
        return;
    for (char *rest = list, *engine; (engine = opensm_next_engine(&rest));)
        if (!opensm_options_has(&known, engine))
            preview_refuse(preview, "routing_engine: the installed OpenSM has no engine %s%s",
                           engine, suggestion(engine, &known).text);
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
static void warn_of_misread_values(const struct site_files *files, const struct config *config,
                                   struct preview *preview)
{
    AUTO_BUF struct buf text = {0};
    AUTO_OPTIONS struct opensm_options taken = {0};
    LIST_EACH(option, &files->written.list)
        if (is_plain(files, option->name) && !site_option_is_overridden(option->name))
            buf_printf(&text, "%s %s\n", option->name, option->value);
    if (text.size)
        opensm_build_try(config, text.data, &taken);
    size_t misread = 0;
    LIST_EACH(option, &files->written.list) {
        const char *value = opensm_options_get(&taken, option->name);
        if (value && is_plain(files, option->name) && !site_option_is_overridden(option->name) &&
            !is_same_value(option->value, value) && misread++ < MOST_NAMED)
            preview_warn(preview, "the installed OpenSM takes '%s %.40s' for %s", option->name,
                         option->value, value);
    }
}

static void warn_of_missing_files(const struct site_files *files, struct preview *preview)
{
    LIST_EACH(file, &files->site.named) {
        const char *path = opensm_options_get(&files->written, file->option);
        if (!file->text &&
            !text_equal(path, opensm_options_get(&files->build.defaults, file->option)))
            preview_warn(preview, "%s names %s, which does not exist", file->option, path);
    }
}

static bool is_on_fabric(const struct fabric_map *map, uint64_t guid)
{
    LIST_EACH(port, &map->ports)
        if (port->guid == guid || port->node_guid == guid)
            return true;
    return false;
}

/* OpenSM routes through the roots that it finds, however few, and says nothing of the others. */
static void warn_of_missing_roots(const struct site_files *files, const struct fabric_map *map,
                                  struct preview *preview)
{
    AUTO_FREE char *roots = site_named_essence(site_named_text(&files->site, "root_guid_file"));
    AUTO_BUF struct buf missing = {0};
    size_t count = 0;
    for (char *rest = roots, *line; (line = text_next_line(&rest));) {
        uint64_t guid = strtoull(line, NULL, 0);
        if (!is_on_fabric(map, guid) && count++ < MOST_NAMED)
            buf_printf(&missing, "%s%.40s", missing.size ? ", " : "", line);
    }
    preview->lacks_roots = count;
    if (count)
        preview_warn(
            preview,
            "root_guid_file: %zu of its %s on the fabric, so the other roots get all routes: %s%s",
            count, count == 1 ? "GUIDs is not" : "GUIDs are not", missing.data,
            count > MOST_NAMED ? " and more" : "");
}

void review_options(const struct site_files *files, const struct config *config,
                    const struct live_fabric *fabric, struct preview *preview)
{
    check_engines(files, config->opensm.binary, preview);
    warn_of_missing_files(files, preview);
    warn_of_unknown_options(files, preview);
    warn_of_misread_values(files, config, preview);
    if (fabric)
        warn_of_missing_roots(files, fabric->map, preview);
}
