/* A job's color, and the variables that give it to communication libraries. Needs libc alone:
 * the agent, the preload library and the SPANK plugin use it. */
#pragma once

#include <stdbool.h>

#define COLOR_LIBRARY "libsmwarden-sl.so"

struct color {
    int sl;
    int sl_mask;  /* the bits of an SL to replace */
    int tos;      /* negative to leave the traffic class alone */
    int priority; /* the SL on an Ethernet port; negative to leave that alone */
};

/* `value` is NULL to unset. */
typedef void color_variable_fn(const char *name, const char *value, void *context);

/* The SL for one that the program asked for. */
static inline int color_sl(const struct color *color, int asked)
{
    return ((asked & ~color->sl_mask) | (color->sl & color->sl_mask)) & 15;
}

/* Reads the color that color_variables left in the environment. */
bool color_from_environment(struct color *color);
/* The SL that the job had set before color_variables replaced it, or -1. */
int color_replaced_sl(void);
/* Calls `change` for each variable to set or unset, given the current environment, which `change`
 * may modify. With a NULL color it only removes the traces of an earlier one. */
void color_variables(const struct color *color, color_variable_fn *change, void *context);
/* The same for another environment, which has the form of `environ`. */
void color_variables_in(char **const *environment, const struct color *color,
                        color_variable_fn *change, void *context);
/* A color_variable_fn that changes this process's environment. */
void color_set_variable(const char *name, const char *value, void *unused);
/* The current LD_PRELOAD without `library` or another copy of it, and then with `library` if it is
 * `wanted`. The caller frees it. NULL if memory runs out. */
char *color_preload_list(const char *library, bool wanted);
/* The same for another value of LD_PRELOAD. */
char *color_preload_list_from(const char *before, const char *library, bool wanted);
