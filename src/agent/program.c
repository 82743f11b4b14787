/* What both of the agent's executables need. */
#include "smwarden/agent/commands.h"
#include "smwarden/base/error.h"
#include "smwarden/base/text.h"

#include <libgen.h>
#include <stdio.h>

char *agent_find_file(const char *const *paths)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    for (const char *dir = self ? dirname(self) : NULL; dir && *paths; paths++) {
        AUTO_FREE char *path = xasprintf("%s/%s", dir, *paths);
        char *found = realpath(path, NULL);
        if (found)
            return found;
    }
    return NULL;
}

int agent_fail(int status, const char *format, ...)
{
    struct error raw, printable;
    TEXT_FORMAT(raw.text, format);
    error_set(&printable, "%s", raw.text);
    fprintf(stderr, "smwarden-agent: %s\n", printable.text);
    return status;
}
