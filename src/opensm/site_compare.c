/* How two sets of a site's files differ. */
#include "smwarden/opensm/site.h"

#include <ctype.h>
#include <zlib.h>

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

bool site_option_is_overridden(const char *option)
{
    static const char *const others[] = {
        "daemon",        "sm_inactive",         "ignore_other_sm",
        "reassign_lids", "honor_guid2lid_file", "sa_db_dump",
        "sa_db_file",    "force_log_flush",     "accum_log_file",
        "log_max_size",  "cache_files_dir",     "sweep_every_hup_signal"};
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        if (text_equal(option, others[i]))
            return true;
    return site_option_is_local(option) && !text_equal(option, "dump_files_dir");
}

static void copy_lines(const char *text, bool local, struct buf *out)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        char name[64] = "";
        sscanf(line, " %63[^ \t#]", name);
        if (site_option_is_local(name) == local)
            buf_printf(out, "%s\n", line);
    }
}

void site_keep_local_options(const char *theirs, const char *ours, struct buf *out)
{
    AUTO_BUF struct buf their_rest = {0}, our_rest = {0};
    copy_lines(theirs, false, &their_rest);
    copy_lines(ours, false, &our_rest);
    if (text_equal(buf_text(&their_rest), buf_text(&our_rest))) {
        buf_puts(out, ours);
        return;
    }
    buf_puts(out, buf_text(&their_rest));
    copy_lines(ours, true, out);
}

static uint32_t hash_text(uint32_t seed, const char *text)
{
    return crc32_z(seed, (const Bytef *)text, strlen(text));
}

static uint32_t hash_file(const char *text)
{
    AUTO_FREE char *content = site_essence(text);
    size_t kept = 0;
    for (const char *at = content; *at; at++)
        if (!isspace((unsigned char)*at))
            content[kept++] = *at;
    content[kept] = '\0';
    return kept ? hash_text(0, content) | 1 : 0;
}

uint32_t site_rules_hash(const struct site *site)
{
    AUTO_FREE char *partitions = site_essence(site->texts[SITE_PARTITIONS]),
                   *policy = site_essence(site->texts[SITE_QOS_POLICY]);
    return hash_text(hash_text(0, partitions) + 1, policy);
}

/* An option that is left out counts as its default, so that a short file equals a full one. */
static uint32_t hash_options(const struct opensm_options *options, const char *const (*list)[2])
{
    uint32_t sum = 0;
    for (; (*list)[0]; list++) {
        const char *value = opensm_options_get(options, (*list)[0]);
        uint64_t number;
        value = value ? value : (*list)[1];
        sum = hash_text(sum + 1, text_to_u64(value, &number) ? text_guid(number).text : value);
    }
    return sum;
}

struct site_hashes site_hashes(const struct site *site, const struct opensm_build *build)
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
    static const char *const vendor_keys[][2] = {
        {"m_key_per_port", "FALSE"}, {"key_mgr_seed", "0"}, {0}};
    AUTO_OPTIONS struct opensm_options options = {0}, built = {0};
    opensm_options_parse(&options, site->texts[SITE_OPTIONS] ? site->texts[SITE_OPTIONS] : "");
    opensm_build_options(build, site->texts[SITE_OPTIONS], &built);
    struct site_hashes hashes = {.keys =
                                     hash_options(&built, keys) + hash_options(&built, vendor_keys),
                                 .routing = hash_options(&built, routing),
                                 .partitions = hash_file(site->texts[SITE_PARTITIONS])};
    hashes.all = hashes.partitions + 3 * hash_file(site->texts[SITE_QOS_POLICY]);
    LIST_EACH(option, &options.list)
        if (!site_option_is_local(option->name))
            hashes.all += hash_text(hash_text(1, option->name) + 1, option->value);
    LIST_EACH(file, &site->named) {
        AUTO_FREE char *words = site_named_essence(file->text);
        uint32_t content = file->text ? hash_text(hash_text(1, words), file->option) : 0;
        hashes.named += content;
        hashes.routing += site_option_shapes_routes(file->option) ? content : 0;
    }
    return hashes;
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

/* Cuts both texts up. */
static void diff_essences(char *mine, char *other, char sign, struct buf *out)
{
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

static void diff_lines(const char *ours, const char *theirs, char sign, struct buf *out)
{
    AUTO_FREE char *mine = site_essence(ours), *other = site_essence(theirs);
    diff_essences(mine, other, sign, out);
}

static void diff_named(const char *ours, const char *theirs, char sign, struct buf *out)
{
    AUTO_FREE char *mine = site_named_essence(ours), *other = site_named_essence(theirs);
    diff_essences(mine, other, sign, out);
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
            hash_file(before->texts[i]) != hash_file(after->texts[i]))
            buf_puts(&lines, "  the same lines, in another order\n");
        if (lines.size)
            buf_printf(out, "%s:\n%s", site_file_name(i), lines.data);
    }
    LIST_EACH(file, &after->named) {
        AUTO_BUF struct buf lines = {0};
        diff_named(site_named_text(before, file->option), file->text, '-', &lines);
        diff_named(file->text, site_named_text(before, file->option), '+', &lines);
        if (lines.size)
            buf_printf(out, "%s:\n%s", file->option, lines.data);
    }
}
