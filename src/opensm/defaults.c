/* The shell assignments with which distributions configure OpenSM's service. */
#include "smwarden/opensm/launch.h"

#define BLANKS " \t\n"

enum variable {
    PORTS,
    GUIDS,
    PRIORITY,
    OPTIONS,
    CACHE_DIR,
    VARIABLES
};

static const char *const names[VARIABLES] = {"PORTS", "GUIDS", "PRIORITY", "OPTIONS",
                                             "OSM_CACHE_DIR"};

struct script {
    const char *path, *at;
    int line;
    struct buf values[VARIABLES];
    int lines[VARIABLES]; /* where each was last assigned */
};

static void advance(struct script *script)
{
    script->line += *script->at++ == '\n';
}

/* Reads one shell word. False if only a shell could tell its value. */
static bool read_word(struct script *script, struct buf *word)
{
    bool plain = true;
    char quote = 0;
    for (char c; (c = *script->at) && (quote || !strchr(BLANKS ";", c)); advance(script)) {
        if (c == quote) {
            quote = 0;
        } else if (!quote && strchr("\"'", c)) {
            quote = c;
        } else if (c == '\\' && quote != '\'' && script->at[1]) {
            advance(script);
            buf_add(word, script->at, *script->at != '\n');
        } else {
            plain &= quote == '\'' || !strchr(quote ? "$`" : "$`(", c);
            buf_add(word, &c, 1);
        }
    }
    return plain && !quote;
}

static bool read_assignment(struct script *script, struct error *error)
{
    for (int i = 0; i < VARIABLES; i++) {
        const char *rest = text_after(script->at, names[i]);
        if (!rest || rest[strspn(rest, " \t+")] != '=')
            continue;
        script->lines[i] = script->line;
        script->at = rest + 1;
        buf_free(&script->values[i]);
        bool plain = *rest == '=' && read_word(script, &script->values[i]);
        script->at += strspn(script->at, " \t");
        return (plain && strchr("#;\n", *script->at)) ||
               FAIL(error, "%s:%d: write %s=\"...\", with a value that needs no shell",
                    script->path, script->lines[i], names[i]);
    }
    script->at += strcspn(script->at, "\n");
    return true;
}

static bool read_script(struct script *script, struct error *error)
{
    while (*script->at) {
        if (strchr(BLANKS ";", *script->at))
            advance(script);
        else if (text_after(script->at, "export "))
            script->at += strlen("export ");
        else if (!read_assignment(script, error))
            return false;
    }
    return true;
}

static bool take_ports(struct opensm_defaults *defaults, struct script *script, enum variable which,
                       struct error *error)
{
    for (char *rest = script->values[which].data, *word; (word = strsep(&rest, BLANKS));)
        if (*word && !text_equal(word, "ALL") && !text_equal(word, "NONE") &&
            !text_to_guid(word, LIST_ADD(&defaults->ports)))
            return FAIL(error, "%s:%d: %s: '%s' is not a port GUID", script->path,
                        script->lines[which], names[which], word);
    return true;
}

static void add_words(struct buf *words, char *text)
{
    for (char *word; (word = strsep(&text, BLANKS));)
        if (*word)
            buf_add(words, word, strlen(word) + 1);
}

static bool take_values(struct opensm_defaults *defaults, struct script *script,
                        struct error *error)
{
    const char *priority = buf_text(&script->values[PRIORITY]);
    uint64_t number;
    if (*priority && !(text_to_u64(priority, &number) && number <= 15))
        return FAIL(error, "%s:%d: PRIORITY is from 0 to 15, not '%s'", script->path,
                    script->lines[PRIORITY], priority);
    AUTO_FREE char *command = xasprintf("opensm %s %s %s", buf_text(&script->values[OPTIONS]),
                                        *priority ? "--priority" : "", priority);
    add_words(&defaults->words, command);
    if (script->values[CACHE_DIR].size)
        defaults->cache_dir = buf_take(&script->values[CACHE_DIR]);
    return take_ports(defaults, script, PORTS, error) && take_ports(defaults, script, GUIDS, error);
}

bool opensm_defaults_parse(struct opensm_defaults *defaults, const char *path, const char *text,
                           struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    AUTO_BUF struct buf plain = {0};
    for (char *rest = copy, *line; (line = text_next_line(&rest));)
        buf_printf(&plain, "%s\n", line);
    struct script script = {.path = path, .at = buf_text(&plain), .line = 1};
    bool taken = read_script(&script, error) && take_values(defaults, &script, error);
    for (int i = 0; i < VARIABLES; i++)
        buf_free(&script.values[i]);
    return taken;
}

void opensm_defaults_free(struct opensm_defaults *defaults)
{
    free(defaults->ports.items);
    free(defaults->cache_dir);
    buf_free(&defaults->words);
    *defaults = (struct opensm_defaults){0};
}
