#include "smwarden/opensm/site.h"

#include "smwarden/base/file.h"

#include <ctype.h>
#include <errno.h>
#include <zlib.h>

enum {
    FILE_LIMIT = 4 << 20
};

static const struct {
    const char *name, *option;
    bool (*check)(const char *path, const char *text, struct error *error);
} files[SITE_FILES] = {
    {"opensm.conf", NULL, opensm_conf_check},
    {"partitions.conf", "partition_config_file", partitions_check},
    {"qos-policy.conf", "qos_policy_file", qos_policy_check},
};

const char *site_file_name(enum site_file file)
{
    return files[file].name;
}

void site_free(struct site *site)
{
    for (int i = 0; i < SITE_FILES; i++)
        free(site->texts[i]);
    *site = (struct site){0};
}

void site_copy(struct site *to, const struct site *from)
{
    site_free(to);
    for (int i = 0; i < SITE_FILES; i++)
        to->texts[i] = from->texts[i] ? xstrdup(from->texts[i]) : NULL;
}

/* The lines that say something, without comments or the space around them. */
static char *essence(const char *text)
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

static bool take(struct site *site, enum site_file file, const char *path, char *text,
                 struct error *error)
{
    AUTO_BUF struct buf plain = {0};
    for (char *line; (line = text_next_line(&text));) {
        buf_puts(&plain, line);
        buf_puts(&plain, "\n");
    }
    if (!files[file].check(path, buf_text(&plain), error))
        return false;
    AUTO_FREE char *content = essence(buf_text(&plain));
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

static bool read_one(struct site *site, enum site_file file, const char *named, struct error *error)
{
    AUTO_FREE char *path = named ? xstrdup(named) : usual_path(file);
    AUTO_BUF struct buf text = {0};
    /* A stock opensm.conf names both other files whether they exist or not. */
    bool optional = !named || file != SITE_OPTIONS;
    if (!file_read_text(path, FILE_LIMIT, &text, error) && !(errno == ENOENT && optional))
        return false;
    return take(site, file, path, text.data, error);
}

bool site_read(const char *path, struct site *site, struct error *error)
{
    site_free(site);
    if (!read_one(site, SITE_OPTIONS, path, error))
        return false;
    AUTO_OPTIONS struct opensm_options options = {0};
    opensm_options_parse(&options, site->texts[SITE_OPTIONS]);
    for (int i = SITE_OPTIONS + 1; i < SITE_FILES; i++)
        if (!read_one(site, i, opensm_options_get(&options, files[i].option), error))
            return false;
    return true;
}

/* In hexadecimal, since a comment need not be UTF-8. */
json_t *site_to_json(const struct site *site)
{
    json_t *json = json_object();
    for (int i = 0; i < SITE_FILES; i++) {
        AUTO_BUF struct buf hex = {0};
        if (!site->texts[i])
            continue;
        hex_encode(&hex, site->texts[i], strlen(site->texts[i]));
        json_object_set_new(json, files[i].name, json_string_nocheck(buf_text(&hex)));
    }
    return json;
}

bool site_from_json(const json_t *json, struct site *site, struct error *error)
{
    site_free(site);
    if (!json_is_string(json_object_get(json, files[SITE_OPTIONS].name)))
        return FAIL(error, "it holds no opensm.conf");
    for (int i = 0; i < SITE_FILES; i++) {
        const char *hex = json_get_text(json, files[i].name);
        AUTO_FREE char *text = xcalloc(strlen(hex) / 2 + 1, 1);
        if (!hex_decode(hex, text, strlen(hex) / 2))
            return FAIL(error, "its %s is damaged", files[i].name);
        if (!take(site, i, files[i].name, text, error))
            return false;
    }
    return true;
}

static uint32_t mark(uint32_t seed, const char *text)
{
    return crc32_z(seed, (const Bytef *)text, strlen(text));
}

static uint32_t mark_file(const char *text)
{
    AUTO_FREE char *content = essence(text);
    size_t kept = 0;
    for (const char *at = content; *at; at++)
        if (!isspace((unsigned char)*at))
            content[kept++] = *at;
    content[kept] = '\0';
    return kept ? mark(0, content) | 1 : 0;
}

/* An option that is left out counts as its default, so that a short file equals a full one. */
static uint32_t mark_options(const struct opensm_options *options, const char *const (*list)[2])
{
    uint32_t sum = 0;
    for (; (*list)[0]; list++) {
        const char *value = opensm_options_get(options, (*list)[0]);
        uint64_t number;
        value = value ? value : (*list)[1];
        sum = mark(sum + 1, text_to_u64(value, &number) ? text_guid(number).text : value);
    }
    return sum;
}

struct site_marks site_marks(const struct site *site)
{
    static const char *const keys[][2] = {
        {"m_key", "0"}, {"sm_key", "1"}, {"sa_key", "1"}, {"m_key_protection_level", "0"}, {0}};
    static const char *const routing[][2] = {{"routing_engine", "minhop"},
                                             {"lmc", "0"},
                                             {"subnet_prefix", "0xfe80000000000000"},
                                             {"root_guid_file", ""},
                                             {"cn_guid_file", ""},
                                             {"io_guid_file", ""},
                                             {"ids_guid_file", ""},
                                             {"guid_routing_order_file", ""},
                                             {"scatter_ports", "0"},
                                             {"port_shifting", "FALSE"},
                                             {"connect_roots", "FALSE"},
                                             {"max_op_vls", "5"},
                                             {"qos", "FALSE"},
                                             {"ar_sl_mask", "0xffff"},
                                             {0}};
    AUTO_OPTIONS struct opensm_options options = {0};
    opensm_options_parse(&options, site->texts[SITE_OPTIONS] ? site->texts[SITE_OPTIONS] : "");
    struct site_marks marks = {.keys = mark_options(&options, keys),
                               .routing = mark_options(&options, routing),
                               .partitions = mark_file(site->texts[SITE_PARTITIONS])};
    marks.all = marks.partitions + 3 * mark_file(site->texts[SITE_QOS_POLICY]);
    LIST_EACH(option, &options.list)
        if (!site_option_is_local(option->name))
            marks.all += mark(mark(1, option->name) + 1, option->value);
    return marks;
}

static void add_option_line(struct buf *out, char sign, const struct opensm_option *option)
{
    AUTO_FREE char *line =
        xasprintf("%c %s %s", sign, option->name,
                  opensm_option_is_secret(option->name) ? "(hidden)" : option->value);
    text_make_printable(line);
    buf_printf(out, "%s\n", line);
}

static void diff_options(const char *ours, const char *theirs, char sign, struct buf *out)
{
    AUTO_OPTIONS struct opensm_options mine = {0}, other = {0};
    opensm_options_parse(&mine, ours ? ours : "");
    opensm_options_parse(&other, theirs ? theirs : "");
    LIST_EACH(option, &mine.list) {
        const char *value = opensm_options_get(&mine, option->name);
        if (value && !site_option_is_local(option->name) &&
            !text_equal(value, opensm_options_get(&other, option->name)))
            add_option_line(out, sign, option);
    }
}

static void diff_lines(const char *ours, const char *theirs, char sign, struct buf *out)
{
    AUTO_FREE char *mine = essence(ours), *other = essence(theirs);
    json_auto_t *counts = json_object();
    for (char *rest = other, *line; (line = text_next_line(&rest));)
        json_object_set_new_nocheck(counts, line, json_integer(json_get_int(counts, line) + 1));
    for (char *rest = mine, *line; (line = text_next_line(&rest));) {
        int64_t left = json_get_int(counts, line);
        json_object_set_new_nocheck(counts, line, json_integer(left - 1));
        text_make_printable(line);
        if (left <= 0)
            buf_printf(out, "%c %s\n", sign, line);
    }
}

void site_diff(const struct site *before, const struct site *after, struct buf *out)
{
    for (int i = 0; i < SITE_FILES; i++) {
        AUTO_BUF struct buf lines = {0};
        void (*diff)(const char *, const char *, char, struct buf *) =
            i == SITE_OPTIONS ? diff_options : diff_lines;
        diff(before->texts[i], after->texts[i], '-', &lines);
        diff(after->texts[i], before->texts[i], '+', &lines);
        if (!lines.size && i != SITE_OPTIONS &&
            mark_file(before->texts[i]) != mark_file(after->texts[i]))
            buf_puts(&lines, "  the same lines, in another order\n");
        if (lines.size)
            buf_printf(out, "%s:\n%s", files[i].name, lines.data);
    }
}

bool site_option_is_local(const char *name)
{
    static const char *const local[] = {
        "guid",          "sm_priority",           "master_sm_priority",
        "log_file",      "partition_config_file", "qos_policy_file",
        "dump_files_dir"};
    for (size_t i = 0; i < ARRAY_LEN(local); i++)
        if (text_equal(name, local[i]))
            return true;
    return false;
}
