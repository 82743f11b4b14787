/* One table gives a struct's form as a JSON object, in both directions. */
#pragma once

#include "smwarden/base/json.h"

#include <stddef.h>

struct field {
    const char *name; /* NULL ends the table */
    enum {
        FIELD_INT,
        FIELD_BOOL,
        FIELD_GUID,
        FIELD_TEXT,
        FIELD_CHOICE
    } type;
    size_t offset, size;        /* an integer has four or eight bytes */
    const char *const *choices; /* the names of an enum's values, and NULL */
};

/* FIELD("at", INT, struct order, time_ms) */
#define FIELD(name, type, owner, member, ...)                                                  \
    {                                                                                          \
        name, FIELD_##type, offsetof(owner, member), sizeof(((owner *)0)->member), __VA_ARGS__ \
    }

/* The caller owns it. */
json_t *fields_to_json(const struct field *fields, const void *from);
/* What is missing, mistyped or unknown gives zero. Text is cut to fit. */
void fields_from_json(const struct field *fields, const json_t *json, void *to);
