#include "smwarden/base/error.h"

#include "smwarden/base/text.h"

#include <errno.h>

void error_set(struct error *error, const char *format, ...)
{
    if (!error)
        return;
    int saved = errno;
    struct error fresh;
    TEXT_FORMAT(fresh.text, format);
    text_make_printable(fresh.text);
    *error = fresh;
    errno = saved;
}
