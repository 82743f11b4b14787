/* Reads OpenSM's syntax, which goes line by line: a header ends on its line, members may run on,
 * and a multicast group takes the rest of its line. */
#include "smwarden/opensm/partitions.h"

#include "smwarden/base/json.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>

enum {
    HEADER_LIMIT = 2000,
    IPOIB_Q_KEY = 0x0b1b,
    LINK_LOCAL = 2,
    GROUP_LIMIT = 16383, /* the multicast LIDs that there are */
    DOUBT_LIMIT = 100
};

const char *const port_set_names[] = {"NONE",        "ALL",  "ALL_CAS",  "ALL_SWITCHES",
                                      "ALL_ROUTERS", "SELF", "ALL_VCAS", NULL};
const char *const membership_names[] = {"", "limited", "full", "both", NULL};
static const char *const flag_names[] = {"mtu",       "rate",  "scope",     "Q_Key", "TClass", "sl",
                                         "FlowLabel", "ipoib", "defmember", "indx0", NULL};
static const struct {
    uint32_t least, most;
} ranges[FLAG_IPOIB] = {{1, 5}, {2, 63}, {1, 15}, {0, UINT32_MAX}, {0, 255}, {0, 15}, {0, 0xfffff}};

struct parser {
    struct partitions *partitions;
    json_t *keys_by_name;
    uint16_t last_chosen;
    int line;
    struct error *error;
    const char *text;
    size_t size;

    struct definition *open;
    enum membership default_level;
    uint32_t settings[FLAG_IPOIB];
    bool ipoib;
};

/* OpenSM takes any beginning of a keyword for the keyword. Without a match, the number of them. */
static int find_keyword(const char *word, const char *const *keywords,
                        int (*compare)(const char *, const char *, size_t))
{
    int index = 0;
    while (keywords[index] && (!*word || compare(word, keywords[index], strlen(word)) != 0))
        index++;
    return index;
}

static bool is_number(const char *text, uint64_t *value)
{
    char *end;
    *value = strtoull(text, &end, 0);
    return isdigit((unsigned char)*text) && !*end;
}

static char *cut_value(char *item)
{
    strsep(&item, "=");
    return item ? text_trim(item) : NULL;
}

PRINTF_LIKE(2) static void doubt(struct parser *parser, const char *format, ...)
{
    char text[256];
    TEXT_FORMAT(text, format);
    if (parser->partitions->doubts.count < DOUBT_LIMIT)
        *LIST_ADD(&parser->partitions->doubts) = xasprintf("line %d: %s", parser->line, text);
}

/* Case is not forgiven here, since that would give a port more than plain OpenSM does. */
static bool read_level(struct parser *parser, const char *word, enum membership *level)
{
    int index = find_keyword(word, membership_names, strncmp);
    *level = index;
    return membership_names[index] ||
           FAIL(parser->error, "'%.60s' is not full, limited or both; OpenSM would take it for %s",
                word, *word ? "limited" : "full");
}

static void read_setting(struct parser *parser, enum partition_flag flag, const char *text,
                         uint32_t *settings, struct buf *out)
{
    uint64_t value;
    if (!text || !is_number(text, &value) || value < ranges[flag].least ||
        value > ranges[flag].most) {
        doubt(parser, "%s takes a number from %u to %u, so it is left out", flag_names[flag],
              ranges[flag].least, ranges[flag].most);
        return;
    }
    settings[flag] = value;
    buf_printf(out, ",%s=%" PRIu64, flag_names[flag], value);
}

/* An unknown flag is passed on, for a build that knows it. */
static bool read_flags(struct parser *parser, char *flags, bool of_group, uint32_t *settings,
                       struct buf *out)
{
    for (char *item; (item = strsep(&flags, ","));) {
        const char *value = cut_value(item), *name = text_trim(item);
        enum partition_flag flag = find_keyword(name, flag_names, strncasecmp);
        if (flag < FLAG_IPOIB) {
            read_setting(parser, flag, value, settings, out);
        } else if (*name && (of_group || flag == FLAG_UNKNOWN)) {
            doubt(parser, "OpenSM ignores '%.60s' among the flags of a %s", name,
                  of_group ? "multicast group" : "partition");
            buf_printf(out, ",%s%s%s", name, value ? "=" : "", value ?: "");
        } else if (flag == FLAG_DEFMEMBER) {
            if (!read_level(parser, value ?: "", &parser->default_level))
                return false;
        } else if (*name) {
            parser->ipoib |= flag == FLAG_IPOIB;
            parser->open->at_index_0 |= flag == FLAG_INDX0;
            buf_printf(out, ",%s", flag_names[flag]);
        }
    }
    return true;
}

/* Of several scopes, only the last is modelled. */
static void add_group(struct parser *parser, uint64_t high, uint64_t low, const uint32_t *settings)
{
    struct partition_group group = {{high, low}, parser->open->pkey};
    uint16_t signature = high >> 32;
    memcpy(group.settings, settings, sizeof group.settings);
    group.gid[0] = (high & ~(0xfULL << 48)) | (uint64_t)settings[FLAG_SCOPE] << 48;
    if (signature == 0x401b || signature == 0x601b) {
        group.gid[0] = (group.gid[0] & ~0xffff0000ULL) | (uint64_t)(group.pkey | PKEY_FULL_BIT)
                                                             << 16;
        group.settings[FLAG_Q_KEY] = settings[FLAG_Q_KEY] ?: IPOIB_Q_KEY;
    }
    *LIST_ADD(&parser->partitions->groups) = group;
}

/* As a newly started OpenSM does: the partition of that name, or else the next free key. */
static uint16_t choose_pkey(struct parser *parser, const char *name)
{
    uint16_t known = json_get_int(parser->keys_by_name, name);
    while (!known && parser->last_chosen < DEFAULT_PKEY - 1)
        if (!parser->partitions->first[++parser->last_chosen])
            return parser->last_chosen;
    return known;
}

static void open_definition(struct parser *parser, const char *name, uint16_t pkey)
{
    struct partitions *partitions = parser->partitions;
    uint16_t namesake = json_get_int(parser->keys_by_name, name);
    if (*name && !partitions_have(partitions, pkey) && (!namesake || pkey < namesake))
        json_object_set_new_nocheck(parser->keys_by_name, name, json_integer(pkey));
    parser->open = LIST_ADD(&partitions->definitions);
    *parser->open = (struct definition){xstrdup(name), pkey, parser->line};
    partitions->first[pkey] = partitions->definitions.count;
}

static bool read_header(struct parser *parser, char *header)
{
    static const uint32_t defaults[FLAG_IPOIB] = {
        [FLAG_MTU] = 4, [FLAG_RATE] = 3, [FLAG_SCOPE] = LINK_LOCAL};
    if (strlen(header) > HEADER_LIMIT)
        return FAIL(parser->error, "a name and its flags may take %d characters", HEADER_LIMIT);
    char *first = strsep(&header, ",");
    const char *key = cut_value(first), *name = text_trim(first);
    uint64_t value = 0;
    if (!key && isdigit((unsigned char)*name)) {
        key = name;
        name = "";
    }
    if (key && (!is_number(key, &value) || value > UINT16_MAX))
        return FAIL(parser->error, "'%.60s' is not a P_Key from 0 to 0xffff", key);
    uint16_t pkey = (value & DEFAULT_PKEY) ?: choose_pkey(parser, name);
    if (!pkey)
        return FAIL(parser->error, "no P_Key is left for this partition");
    open_definition(parser, name, pkey);
    parser->open->start = first - parser->text;
    parser->open->end = parser->size;
    parser->default_level = MEMBER_LIMITED;
    parser->ipoib = false;
    memcpy(parser->settings, defaults, sizeof defaults);
    if (!read_flags(parser, header, false, parser->settings, &parser->open->flags))
        return false;
    parser->open->sl = parser->settings[FLAG_SL];
    if (parser->ipoib)
        add_group(parser, 0xff12401b00000000, 0xffffffff, parser->settings);
    return true;
}

static bool read_group(struct parser *parser, const char *gid, char *flags)
{
    struct buf *out = &parser->open->group_lines;
    uint64_t address[2];
    uint32_t settings[FLAG_IPOIB];
    if (inet_pton(AF_INET6, gid, address) != 1 || be64toh(address[0]) >> 56 != 0xff)
        return FAIL(parser->error, "'%.60s' is not a multicast GID", gid);
    if (flags && strlen(flags) > HEADER_LIMIT)
        return FAIL(parser->error, "a group's flags may take %d characters", HEADER_LIMIT);
    memcpy(settings, parser->settings, sizeof settings);
    settings[FLAG_TCLASS] = 0;
    buf_printf(out, "    mgid=%s", gid);
    size_t bare = out->size;
    read_flags(parser, flags, true, settings, out);
    /* After a GID with no flag, OpenSM takes for flags what earlier lines left in its buffer. */
    if (out->size == bare)
        buf_printf(out, ",mtu=%u", settings[FLAG_MTU]);
    buf_puts(out, "\n");
    add_group(parser, be64toh(address[0]), be64toh(address[1]), settings);
    return true;
}

static bool read_members(struct parser *parser, char *members)
{
    for (char *item; (item = strsep(&members, ","));) {
        const char *level = cut_value(item), *name = text_trim(item);
        struct partition_member member = {find_keyword(name, port_set_names, strncmp),
                                          parser->default_level, .line = parser->line};
        if (text_equal(name, "mgid"))
            return read_group(parser, level ?: "", members);
        if (!*name || member.set == PORTS_NONE)
            continue;
        if (member.set == PORTS_ONE && !(is_number(name, &member.guid) && member.guid))
            return FAIL(parser->error,
                        "'%.60s' is not a port GUID starting with 0x, ALL or SELF; is a ';' or ',' "
                        "missing before it?",
                        name);
        if (level && !read_level(parser, level, &member.level))
            return false;
        member.start = name - parser->text;
        member.end = strchr(level ?: name, '\0') - parser->text;
        *LIST_ADD(&parser->open->members) = member;
    }
    return true;
}

static bool read_line(struct parser *parser, char *line)
{
    line[strcspn(line, "#")] = '\0';
    while (line && *(line = text_trim(line))) {
        char *part = strsep(&line, ";");
        if (!parser->open && *part) {
            char *header = strsep(&part, ":");
            if (!part)
                return FAIL(parser->error,
                            "expected 'Name=PKEY, flags : members;', with the ':' on this line");
            if (!read_header(parser, header))
                return false;
        }
        if (parser->open && !read_members(parser, part))
            return false;
        if (parser->partitions->groups.count > GROUP_LIMIT)
            return FAIL(parser->error, "a subnet can have %d multicast groups", GROUP_LIMIT);
        if (line && parser->open) {
            parser->open->is_closed = true;
            parser->open->end = line - parser->text;
            parser->open = NULL;
        }
    }
    return true;
}

static void chain_in_order(struct partitions *partitions)
{
    memset(partitions->first, 0, PKEY_FULL_BIT * sizeof *partitions->first);
    for (size_t i = partitions->definitions.count; i > 0; i--) {
        struct definition *definition = &partitions->definitions.items[i - 1];
        definition->next = partitions->first[definition->pkey];
        partitions->first[definition->pkey] = i;
    }
}

bool partitions_parse(const char *path, const char *text, struct partitions *partitions,
                      struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text ?: NO_PARTITIONS_FILE);
    json_auto_t *keys_by_name = json_pack("{si}", "Default", DEFAULT_PKEY);
    struct error cause;
    struct parser parser = {partitions,      keys_by_name, .line = 1,
                            .error = &cause, copy,         strlen(copy)};
    *partitions = (struct partitions){.first = xcalloc(PKEY_FULL_BIT, sizeof *partitions->first)};
    bool sound = true;
    for (char *rest = copy, *line; sound && (line = text_next_line(&rest)); parser.line += sound)
        sound = read_line(&parser, line);
    chain_in_order(partitions);
    return sound || FAIL(error, "%s:%d: %s", path, parser.line, cause.text);
}

bool partitions_check(const char *path, const char *text, struct error *error)
{
    AUTO_PARTITIONS struct partitions partitions;
    return partitions_parse(path, text, &partitions, error);
}

void partitions_free(struct partitions *partitions)
{
    LIST_EACH(definition, &partitions->definitions) {
        free(definition->name);
        buf_free(&definition->flags);
        buf_free(&definition->group_lines);
        free(definition->members.items);
    }
    LIST_EACH(text, &partitions->doubts)
        free(*text);
    free(partitions->definitions.items);
    free(partitions->groups.items);
    free(partitions->doubts.items);
    free(partitions->first);
}
