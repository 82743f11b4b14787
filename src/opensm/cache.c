#include "smwarden/opensm/cache.h"

#include "smwarden/base/text.h"
#include "smwarden/opensm/groups.h"

#include <ctype.h>

const char *cache_file_name(enum cache_file file)
{
    static const char *const names[CACHE_FILES] = {"guid2lid", "guid2mkey", "neighbors",
                                                   "opensm-sa.dump"};
    return names[file];
}

const char *const vendor_cache_files[] = {
    "guid2groupid",  /* adaptive routing's group numbers */
    "guid2flid",     /* the LIDs by which routers reach leaf switches */
    "guid2cckey",    /* congestion control */
    "guid2vskey",    /* vendor-specific MADs */
    "guid2pmkey",    /* performance counters */
    "guid2_n2n_key", /* node to node */
    "guid2_m2n_key", /* manager to node */
    NULL,
};

/* In `shape`, 'h' is 0x and hexadecimal digits, and 'd' is decimal digits. */
static bool has_shape(const char *line, const char *shape, uint64_t *values)
{
    for (char *end; *shape; shape++, line = end) {
        end = (char *)line + 1;
        if (*shape == 'h' || *shape == 'd') {
            if (!isdigit((unsigned char)*line) || (*shape == 'h' && !text_after(line, "0x")))
                return false;
            *values++ = strtoull(line, &end, *shape == 'h' ? 16 : 10);
        } else if (*line != *shape) {
            return false;
        }
    }
    return !*line;
}

static bool find_key(const char *text, uint64_t guid, uint64_t *key)
{
    AUTO_FREE char *copy = xstrdup(text);
    uint64_t values[2];
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        if (has_shape(text_trim(line), "h h", values) && values[0] == guid) {
            *key = values[1];
            return true;
        }
    }
    return false;
}

bool cache_key_differs(const char *before, const char *after, uint64_t guid)
{
    uint64_t old_key, new_key;
    return find_key(before, guid, &old_key) && find_key(after, guid, &new_key) &&
           old_key != new_key;
}

void cache_assign_lids(const char *text, const uint64_t *guids, const uint16_t *lids, size_t ports,
                       unsigned count, struct buf *out)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        bool kept = *line;
        for (size_t i = 0; i < ports; i++)
            kept &= !lids[i] || strtoull(line, NULL, 16) != guids[i];
        if (kept)
            buf_printf(out, "%s\n\n", line);
    }
    for (size_t i = 0; i < ports; i++)
        if (lids[i])
            buf_printf(out, GUID_FORMAT " 0x%04x 0x%04x\n\n", guids[i], lids[i],
                       lids[i] + count - 1);
}

static bool is_sa_record(const char *line)
{
    static const char *const starts[] = {
        "Service Record:", "InformInfo Record:", "GUIDInfo Record:", "#"};
    membership group;
    for (size_t i = 0; i < ARRAY_LEN(starts); i++)
        if (text_after(line, starts[i]))
            return true;
    return (groups_parse(line, &group) || text_after(line, "mcm_port:")) &&
           strstr(line, "proxy_join=0x");
}

static bool is_sound(enum cache_file file, const char *line)
{
    uint64_t values[4];
    switch (file) {
    case CACHE_LIDS:
        return has_shape(line, "h h h", values) && values[0] && values[1] &&
               values[1] <= values[2] && values[2] < 0xc000;
    case CACHE_M_KEYS:
        return has_shape(line, "h h", values);
    case CACHE_NEIGHBORS:
        return has_shape(line, "h:d h:d", values);
    default:
        return is_sa_record(line);
    }
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

size_t cache_clean(enum cache_file file, const char *text, size_t size, struct buf *out)
{
    AUTO_FREE char *copy = xmemdup(text, size);
    LIST(char *) lines = {0};
    size_t unsound = strlen(copy) != size || (file == CACHE_SA && size && copy[size - 1] != '\n');
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        line = text_trim(line);
        if (*line && is_sound(file, line))
            *LIST_ADD(&lines) = line;
        else
            unsound += *line != '\0';
    }
    /* In the SA database, members follow their group. */
    if (file != CACHE_SA)
        LIST_SORT(&lines, compare_lines);
    LIST_EACH(line, &lines) {
        buf_puts(out, *line);
        buf_puts(out, "\n\n");
    }
    free(lines.items);
    return unsound;
}

bool cache_is_spaced(const char *text)
{
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        if (at[1] && at[1] != '\n' && at != text && at[-1] != '\n')
            return false;
    return !strchr(text, '\r') && !strstr(text, "\n ") && !strstr(text, "\n\t") &&
           !isblank((unsigned char)*text) && !text_after(text, "\xef\xbb\xbf");
}
