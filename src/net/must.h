#pragma once

#include <stdlib.h>

/* With fixed algorithms and sizes, GnuTLS fails only when it is itself broken. */
static inline void must(int result)
{
    if (result < 0)
        abort();
}
