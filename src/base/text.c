#include "smwarden/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

void text_copy(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memmove(to, from, length);
    to[length] = '\0';
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *text_next_line(char **rest)
{
    char *line = *rest;
    if (!line || !*line)
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    *rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    *end = '\0';
    return text_after(line, "\xef\xbb\xbf") ? line + 3 : line;
}

char *text_lower(const char *text)
{
    char *copy = xstrdup(text);
    for (char *c = copy; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return copy;
}

char *text_replace(const char *text, const char *name, const char *value)
{
    struct buf out = {0};
    for (const char *found; (found = strstr(text, name)); text = found + strlen(name)) {
        buf_add(&out, text, found - text);
        buf_puts(&out, value);
    }
    buf_puts(&out, text);
    return buf_take(&out);
}

/* The length of the printable UTF-8 character at `at`, or 0. */
static size_t printable_length(const unsigned char *at)
{
    if (*at < 0x80)
        return *at >= 0x20 && *at != 0x7f;
    if (*at < 0xc2 || *at > 0xf4)
        return 0;
    size_t length = *at >= 0xf0 ? 4 : *at >= 0xe0 ? 3 : 2;
    uint32_t code = *at & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    static const uint32_t lowest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code < lowest[length] || code > 0x10ffff || surrogate || reorders ? 0 : length;
}

void text_make_printable(char *text)
{
    while (*text) {
        size_t length = printable_length((unsigned char *)text);
        if (!length)
            *text = *text == '\t' ? ' ' : '?';
        text += MAX(length, 1);
    }
}

bool text_is_name(const char *text, size_t longest)
{
    if (!isalnum((unsigned char)*text) || strlen(text) > longest)
        return false;
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr("._-", *text))
            return false;
    return true;
}

size_t text_distance(const char *a, const char *b)
{
    size_t width = strlen(b);
    AUTO_FREE size_t *row = xcalloc(width + 1, sizeof *row);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t changed =
                diagonal + (tolower((unsigned char)*a) != tolower((unsigned char)b[j - 1]));
            diagonal = row[j];
            row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[width];
}

static bool has_hex_prefix(const char *text)
{
    return text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
}

bool text_to_u64(const char *text, uint64_t *value)
{
    bool hex = has_hex_prefix(text);
    text += hex ? 2 : 0;
    if (!*text || text[strspn(text, hex ? HEX_DIGITS : DIGITS)])
        return false;
    errno = 0;
    *value = strtoull(text, NULL, hex ? 16 : 10);
    return errno == 0;
}

static unsigned hex_value(char digit)
{
    return isdigit((unsigned char)digit) ? digit - '0' : tolower((unsigned char)digit) - 'a' + 10;
}

bool text_to_guid(const char *text, uint64_t *guid)
{
    text += has_hex_prefix(text) ? 2 : 0;
    bool grouped = strpbrk(text, ":-");
    int digits = 0;
    *guid = 0;
    for (; *text; text++) {
        if (isxdigit((unsigned char)*text)) {
            *guid = *guid << 4 | hex_value(*text);
            digits++;
        } else if (*text != ':' && *text != '-') {
            return false;
        }
    }
    /* A group that lost its leading zeros would shift every digit before it. */
    return *guid && (grouped ? digits == 16 : digits <= 16);
}

bool text_to_duration(const char *text, int64_t *ms)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"ms", 1},      {"s", 1000},    {"m", 60000},
                 {"min", 60000}, {"h", 3600000}, {"d", 86400000}};
    if (strcasecmp(text, "never") == 0) {
        *ms = DURATION_NEVER;
        return true;
    }
    char *unit;
    double amount = strtod(text, &unit);
    if (!isdigit((unsigned char)*text) || unit != text + strspn(text, DIGITS ".") || amount > 1e9)
        return false;
    unit += strspn(unit, " ");
    for (size_t i = 0; i < ARRAY_LEN(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0) {
            *ms = (int64_t)(amount * (double)units[i].ms + 0.001); /* 0.29 is a little less */
            return true;
        }
    }
    return false;
}

struct short_text text_duration(int64_t ms)
{
    struct short_text out = {"never"};
    if (ms < 1000)
        snprintf(out.text, sizeof out.text, "%" PRId64 " ms", MAX(ms, 0));
    else if (ms < 120000)
        snprintf(out.text, sizeof out.text, "%.*f s", ms < 10000 && ms % 1000, (double)ms / 1000);
    else if (ms < 2 * 3600000)
        snprintf(out.text, sizeof out.text, "%" PRId64 " min", ms / 60000);
    else if (ms < 2 * 86400000)
        snprintf(out.text, sizeof out.text, "%" PRId64 " h", ms / 3600000);
    else if (ms != DURATION_NEVER)
        snprintf(out.text, sizeof out.text, "%" PRId64 " d", ms / 86400000);
    return out;
}

struct short_text text_guid(uint64_t guid)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, GUID_FORMAT, guid);
    return out;
}

struct short_text text_count(int64_t count, const char *noun)
{
    bool drops_y = count != 1 && text_ends_with(noun, "y") && !text_ends_with(noun, "ey");
    bool hisses = text_ends_with(noun, "ch") || text_ends_with(noun, "s");
    const char *ending = count == 1 ? "" : drops_y ? "ies" : hisses ? "es" : "s";
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%" PRId64 " %.*s%s", count, (int)strlen(noun) - drops_y,
             noun, ending);
    return out;
}

void hex_encode(struct buf *out, const void *data, size_t size)
{
    char *to = buf_extend(out, size * 2);
    for (const uint8_t *byte = data; size--; byte++) {
        *to++ = HEX_DIGITS[*byte >> 4];
        *to++ = HEX_DIGITS[*byte & 15];
    }
}

bool hex_decode(const char *text, void *data, size_t size)
{
    if (strlen(text) != size * 2 || text[strspn(text, HEX_DIGITS)])
        return false;
    for (uint8_t *byte = data; size--; text += 2)
        *byte++ = hex_value(text[0]) << 4 | hex_value(text[1]);
    return true;
}

uint64_t text_hash(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    return hash;
}
