#include "smwarden/opensm/site.h"

static const struct section {
    const char *name, *parent;
} sections[] = {
    {"qos-ulps", NULL},
    {"port-groups", NULL},
    {"port-group", "port-groups"},
    {"qos-setup", NULL},
    {"vlarb-tables", "qos-setup"},
    {"vlarb-scope", "vlarb-tables"},
    {"sl2vl-tables", "qos-setup"},
    {"sl2vl-scope", "sl2vl-tables"},
    {"qos-levels", NULL},
    {"qos-level", "qos-levels"},
    {"qos-match-rules", NULL},
    {"qos-match-rule", "qos-match-rules"},
};

static const struct section *find_section(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(sections); i++)
        if (text_equal(sections[i].name, name))
            return &sections[i];
    return NULL;
}

static bool check_line(const char *line, const char **open, struct error *error)
{
    const struct section *opened = find_section(line),
                         *closed = find_section(text_after(line, "end-"));
    if (opened && !text_equal(opened->parent, *open))
        return FAIL(error, "%s cannot start %s%s", line, *open ? "inside " : "outside ",
                    *open ? *open : opened->parent);
    if (closed && !text_equal(closed->name, *open))
        return FAIL(error, "%s, but %s is open", line, *open ? *open : "no section");
    if (!opened && !closed && (!*open || !strchr(line, ':')))
        return FAIL(error, "'%.60s' is neither a section nor 'name: value' inside one", line);
    *open = opened ? opened->name : closed ? closed->parent : *open;
    return true;
}

bool qos_policy_check(const char *path, const char *text, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    const char *open = NULL;
    struct error cause;
    int number = 0;
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        number++;
        line[strcspn(line, "#")] = '\0';
        if (*text_trim(line) && !check_line(text_trim(line), &open, &cause))
            return FAIL(error, "%s:%d: %s", path, number, cause.text);
    }
    return !open || FAIL(error, "%s:%d: end-%s is missing", path, number, open);
}
