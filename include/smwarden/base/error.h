/* A failure's cause, in words for the operator. Functions that can fail take one and return
 * false or NULL. */
#pragma once

#include "smwarden/base/mem.h"

struct error {
    char text[768];
};

/* Sets the text, which may quote the old one. `error` may be NULL. Keeps errno. */
void error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* `return FAIL(error, "%s: %m", path);` */
#define FAIL(error, ...) (error_set(error, __VA_ARGS__), false)
#define FAIL_NULL(error, ...) (error_set(error, __VA_ARGS__), NULL)
