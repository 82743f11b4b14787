#include "smwarden/opensm/site.h"

#include "smwarden/base/file.h"

#include <errno.h>

static const struct {
    const char *name, *option;
    bool (*check)(const char *path, const char *text, struct error *error);
} files[SITE_FILES] = {
    {"opensm.conf", NULL, opensm_conf_check},
    {"partitions.conf", "partition_config_file", partitions_check},
    {"qos-policy.conf", "qos_policy_file", policy_check},
};

const char *site_file_name(enum site_file file)
{
    return files[file].name;
}

const char *site_file_option(enum site_file file)
{
    return files[file].option;
}

void site_free(struct site *site)
{
    for (int i = 0; i < SITE_FILES; i++)
        free(site->texts[i]);
    LIST_EACH(file, &site->named) {
        free(file->option);
        free(file->text);
    }
    free(site->named.items);
    *site = (struct site){0};
}

void site_copy(struct site *to, const struct site *from)
{
    site_free(to);
    for (int i = 0; i < SITE_FILES; i++)
        to->texts[i] = from->texts[i] ? xstrdup(from->texts[i]) : NULL;
    LIST_EACH(file, &from->named)
        *LIST_ADD(&to->named) =
            (struct named_file){xstrdup(file->option), file->text ? xstrdup(file->text) : NULL};
}

char *site_essence(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text ? text : "");
    struct buf out = {0};
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        line[strcspn(line, "#")] = '\0';
        if (*text_trim(line))
            buf_printf(&out, "%s\n", text_trim(line));
    }
    return buf_take(&out);
}

static void add_plain_lines(char *text, struct buf *plain)
{
    for (char *line; (line = text_next_line(&text));)
        buf_printf(plain, "%s\n", line);
}

static bool take(struct site *site, enum site_file file, const char *path, char *text,
                 struct error *error)
{
    AUTO_BUF struct buf plain = {0};
    add_plain_lines(text, &plain);
    if (!files[file].check(path, buf_text(&plain), error))
        return false;
    AUTO_FREE char *content = site_essence(buf_text(&plain));
    if (*content || file == SITE_OPTIONS)
        site->texts[file] = buf_take(&plain);
    return true;
}

static char *usual_path(enum site_file file)
{
    AUTO_FREE char *red_hat = xasprintf("/etc/rdma/%s", files[file].name);
    AUTO_FREE char *debian = xasprintf("/etc/opensm/%s", files[file].name);
    return xstrdup(!file_exists(debian) && file_exists(red_hat) ? red_hat : debian);
}

static bool read_one(struct site *site, enum site_file file, const char *path, bool optional,
                     struct error *error)
{
    AUTO_BUF struct buf text = {0};
    if (!file_read_typed(path, SITE_FILE_LIMIT, &text, error) && !(errno == ENOENT && optional))
        return false;
    return take(site, file, path, text.data, error);
}

char *site_file_path(const char *conf_path, const struct opensm_options *written,
                     const struct opensm_build *build, enum site_file file)
{
    const char *option = files[file].option;
    const char *named = option ? opensm_options_get(written, option) : conf_path;
    if (named || !option || !build)
        return named ? xstrdup(named) : usual_path(file);
    const char *built_in = opensm_options_get(&build->defaults, option);
    if (!built_in && opensm_build_knows(build, option))
        return NULL;
    return built_in && file_exists(built_in) ? xstrdup(built_in) : usual_path(file);
}

static bool read_named(struct site *site, const char *option, const char *path, struct error *error)
{
    AUTO_BUF struct buf text = {0}, plain = {0};
    bool exists = file_read_text(path, SITE_FILE_LIMIT, &text, error);
    if (!exists && errno != ENOENT)
        return FAIL(error, "%s: %s", option, error ? error->text : "");
    add_plain_lines(text.data, &plain);
    *LIST_ADD(&site->named) =
        (struct named_file){xstrdup(option), exists ? buf_take(&plain) : NULL};
    return true;
}

bool site_read(const char *path, const struct opensm_build *build, struct site *site,
               struct error *error)
{
    AUTO_FREE char *conf_path = site_file_path(path, NULL, NULL, SITE_OPTIONS);
    site_free(site);
    if (!read_one(site, SITE_OPTIONS, conf_path, !path, error))
        return false;
    AUTO_OPTIONS struct opensm_options options = {0};
    opensm_options_parse(&options, site->texts[SITE_OPTIONS]);
    for (int i = SITE_OPTIONS + 1; i < SITE_FILES; i++) {
        AUTO_FREE char *other = site_file_path(path, &options, build, i);
        /* A stock opensm.conf names files whether they exist or not. */
        if (other && !read_one(site, i, other, true, error))
            return false;
    }
    LIST_EACH(option, &options.list) {
        const char *named = opensm_options_get(&options, option->name);
        if (named && site_option_names_file(option->name) &&
            !read_named(site, option->name, named, error))
            return false;
    }
    return true;
}

/* In hexadecimal, since a comment need not be UTF-8. */
static json_t *text_to_json(const char *text)
{
    AUTO_BUF struct buf hex = {0};
    if (!text)
        return json_null();
    hex_encode(&hex, text, strlen(text));
    return json_string_nocheck(buf_text(&hex));
}

static bool text_from_json(const json_t *json, char **text)
{
    size_t size = json_string_length(json) / 2;
    *text = json_is_string(json) ? xcalloc(size + 1, 1) : NULL;
    return !*text || hex_decode(json_string_value(json), *text, size);
}

json_t *site_to_json(const struct site *site)
{
    json_t *json = json_object(), *named = json_object();
    for (int i = 0; i < SITE_FILES; i++)
        if (site->texts[i])
            json_object_set_new(json, files[i].name, text_to_json(site->texts[i]));
    LIST_EACH(file, &site->named)
        json_object_set_new(named, file->option, text_to_json(file->text));
    json_object_set_new(json, "named", named);
    return json;
}

/* The files are not checked again: what was stored must still open. */
bool site_from_json(const json_t *json, struct site *site, struct error *error)
{
    const char *option;
    json_t *hex;
    site_free(site);
    if (!json_is_string(json_object_get(json, files[SITE_OPTIONS].name)))
        return FAIL(error, "it holds no opensm.conf");
    for (int i = 0; i < SITE_FILES; i++)
        if (!text_from_json(json_object_get(json, files[i].name), &site->texts[i]))
            return FAIL(error, "its %s is damaged", files[i].name);
    json_object_foreach(json_object_get(json, "named"), option, hex) {
        if (!site_option_names_file(option))
            continue;
        struct named_file *file = LIST_ADD(&site->named);
        file->option = xstrdup(option);
        if (!text_from_json(hex, &file->text))
            return FAIL(error, "its %s is damaged", option);
    }
    return true;
}
