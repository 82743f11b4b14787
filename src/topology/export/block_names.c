/* Naming blocks after their hosts, as Topograph's blockName does. */
#include "formats.h"

#include <ctype.h>
#include <regex.h>

enum {
    LONGEST = 256,
    MOST_GROUPS = 9,
};

/* Translates one escape of Go's syntax, which is Topograph's. */
static bool add_escape(char letter, bool in_brackets, struct buf *posix)
{
    const char *class = letter == 'd' ? "0-9" : letter == 'w' ? "0-9A-Za-z_" : NULL;
    if (class)
        buf_printf(posix, in_brackets ? "%s" : "[%s]", class);
    else if (letter == '.' || letter == '-')
        buf_printf(posix, in_brackets ? "[.%c.]" : "[%c]", letter);
    return class || letter == '.' || letter == '-';
}

/* Anybody may send a pattern, and regcomp writes out each repetition. So groups do not repeat, and
 * counts are small. Brackets get no exception, so that nothing depends on where they end. */
static bool is_cheap(const char *regexp)
{
    unsigned long total = 0;
    for (const char *c = regexp; *c; c++) {
        if (c[1] && strchr(")*+?}", *c) && strchr(*c == ')' ? "*+{" : "*+?{", c[1]))
            return false;
        if (isdigit((unsigned char)c[1]) && (*c == '{' || *c == ','))
            total += MIN(strtoul(c + 1, NULL, 10), LONGEST + 1);
    }
    return strlen(regexp) <= LONGEST && total <= LONGEST;
}

/* Call regfree if this succeeds. */
static bool compile(const char *regexp, regex_t *compiled, struct error *error)
{
    AUTO_BUF struct buf posix = {0};
    char cause[100];
    int depth = 0;
    if (!is_cheap(regexp) || strstr(regexp, "(?"))
        return FAIL(error,
                    "a block name's pattern has up to %d characters and repetitions, and no "
                    "repeated group, lazy repetition or (?",
                    LONGEST);
    for (const char *c = regexp; *c; c++) {
        depth += (*c == '[') - (*c == ']');
        if (*c != '\\')
            buf_add(&posix, c, 1);
        else if (!add_escape(*++c, depth > 0, &posix))
            return FAIL(error, "in a block name's pattern, only d, w, . and - may follow a \\");
    }
    int status = regcomp(compiled, buf_text(&posix), REG_EXTENDED);
    if (status == 0)
        return true;
    regerror(status, compiled, cause, sizeof cause);
    return FAIL(error, "block name pattern \"%.80s\": %s", regexp, cause);
}

/* Replaces each $N and ${N}. False if there is no such group. */
static bool expand(const char *format, const char *host, const regmatch_t *groups, size_t count,
                   struct buf *name)
{
    for (const char *c = format; *c; c++) {
        if (*c != '$') {
            buf_add(name, c, 1);
            continue;
        }
        bool braced = c[1] == '{';
        c += 1 + braced;
        size_t n = (size_t)(*c - '0');
        if (n > MIN(count, MOST_GROUPS) || (braced && *++c != '}'))
            return false;
        if (groups[n].rm_so >= 0)
            buf_add(name, host + groups[n].rm_so, (size_t)(groups[n].rm_eo - groups[n].rm_so));
    }
    return true;
}

bool topo_block_name_set(struct topo_block_name *rule, const char *regexp, const char *format,
                         struct error *error)
{
    AUTO_BUF struct buf name = {0};
    regex_t compiled;
    if (!regexp || !format || !*regexp || !*format || strlen(format) > LONGEST)
        return FAIL(error, "block names need a pattern and a format, each of 1 to %d characters",
                    LONGEST);
    if (!compile(regexp, &compiled, error))
        return false;
    bool sound = expand(format, "", (regmatch_t[MOST_GROUPS + 1]){0}, compiled.re_nsub, &name);
    regfree(&compiled);
    if (!sound)
        return FAIL(error, "in block name \"%.80s\", a $ must name a group of the pattern: ${1}",
                    format);
    *rule = (struct topo_block_name){xstrdup(regexp), xstrdup(format)};
    return true;
}

/* The caller frees it. */
static char *name_block(const regex_t *compiled, const char *format, const struct block *block,
                        struct error *error)
{
    AUTO_BUF struct buf first = {0};
    LIST_EACH(host, &block->hosts) {
        AUTO_BUF struct buf name = {0};
        regmatch_t groups[MOST_GROUPS + 1];
        if (regexec(compiled, *host, ARRAY_LEN(groups), groups, 0) != 0)
            return FAIL_NULL(error, "host %s does not match the block name's pattern", *host);
        expand(format, *host, groups, compiled->re_nsub, &name);
        if (!text_is_name(buf_text(&name), HOSTLIST_LONGEST_NAME))
            return FAIL_NULL(error, "host %s gives \"%.80s\", which cannot name a block", *host,
                             buf_text(&name));
        if (first.size && !text_equal(name.data, first.data))
            return FAIL_NULL(error, "%s and %s are in one block, but give the names %s and %s",
                             block->hosts.items[0], *host, first.data, name.data);
        if (!first.size)
            buf_puts(&first, name.data);
    }
    return first.size ? buf_take(&first) : xstrdup(block->name);
}

/* Hosts that have no domain yet keep a numbered block if the rule gives theirs no name of its own.
 */
static bool rename_blocks(const struct export_job *job, const regex_t *compiled, const char *format,
                          struct blocks *blocks)
{
    json_auto_t *taken = json_object();
    struct error why = {""};
    bool has_hosts = false;
    for (size_t i = 0; i < blocks->count;) {
        struct block *block = &blocks->items[i];
        AUTO_FREE char *name = name_block(compiled, format, block, &why);
        bool is_taken = name && json_object_get(taken, name);
        if (is_taken && !block->is_rest)
            return FAIL(job->error, "two blocks would be named %s", name);
        if (!name && !block->is_rest) {
            topo_note(job->notes, "the block of %s is left out: %s", block->source, why.text);
            block_free(block);
            (void)LIST_TAKE(blocks, i);
            continue;
        }
        if (name && !is_taken) {
            free(block->name);
            block->name = xstrdup(name);
        }
        json_object_set(taken, block->name, json_true());
        has_hosts |= block->hosts.count > 0;
        i++;
    }
    return has_hosts || FAIL(job->error, "%s", why.text);
}

bool export_name_blocks(const struct export_job *job, const struct topo_block_name *rule,
                        struct blocks *blocks)
{
    regex_t compiled;
    if (!compile(rule->regexp, &compiled, job->error))
        return false;
    bool ok = rename_blocks(job, &compiled, rule->format, blocks);
    regfree(&compiled);
    return ok;
}
