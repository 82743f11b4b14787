/* The option table: each option's type, default, range and help. The reader, `config check`
 * and the manual page all work from it. */
#pragma once

#include "smwarden/base/error.h"

enum option_type {
    OPTION_TEXT,     /* const char *; NULL if unset */
    OPTION_NAME,     /* const char *, passing text_is_name with `max` characters */
    OPTION_PATH,     /* const char *, absolute, with {node} replaced by config_select */
    OPTION_ADDRESS,  /* const char *, HOST:PORT */
    OPTION_INT,      /* int, from `min` to `max` */
    OPTION_BOOL,     /* bool */
    OPTION_TOGGLE,   /* enum config_toggle */
    OPTION_DURATION, /* int64_t milliseconds, from `min` to `max`, which may be DURATION_NEVER */
    OPTION_GUID,     /* uint64_t */
    OPTION_CHOICE,   /* an enum: the index into `choices` */
    OPTION_TEXTS,    /* struct texts; one value counts as a list of one */
    OPTION_PAIRS,    /* struct pairs */
    OPTION_LIST,     /* LIST(item) of `min` to `max` mappings; an item starts with `int line` */
};

enum config_toggle {
    TOGGLE_FALSE,
    TOGGLE_TRUE,
    TOGGLE_AUTO
};

struct texts {
    const char **items;
    size_t count;
};

struct pair {
    const char *name, *value;
};

struct pairs {
    struct pair *items;
    size_t count;
};

/* Tables end with a zeroed entry. */
struct option_spec {
    const char *key; /* dots stand for nesting: "opensm.binary" */
    enum option_type type;
    size_t offset;        /* in struct config, or in the list's item */
    const char *fallback; /* the default, as YAML; NULL leaves the field zero */
    const char *help;
    int64_t min, max;
    bool required;
    const char *const *choices;      /* ends with NULL */
    const struct option_spec *items; /* OPTION_LIST: the options of one item */
    size_t item_size;
};

/* The parts of the table, ending with NULL. */
extern const struct option_spec *const config_options[];
extern const struct option_spec qos_options[], topology_options[], link_options[];
