#include "smwarden/base/error.h"

#include "smwarden/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void error_set(struct error *error, const char *format, ...)
{
    if (!error)
        return;
    int saved = errno;
    struct error fresh;
    va_list args;
    va_start(args, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, args);
    va_end(args);
    text_make_printable(fresh.text);
    *error = fresh;
    errno = saved;
}
