/* Work that needs a process of its own runs as `/proc/self/exe --child NAME`, which is the same
 * program even after an upgrade: REGISTER(subprograms, some_subprogram). */
#pragma once

#include "smwarden/base/registry.h"

struct subprogram {
    const char *name;
    int (*run)(void); /* returns the exit status */
};
