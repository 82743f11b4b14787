#include "smwarden/base/log.h"

#include "smwarden/base/clock.h"

#include <stdio.h>
#include <sys/stat.h>
#define SD_JOURNAL_SUPPRESS_LOCATION
#include <systemd/sd-journal.h>
#include <unistd.h>

static struct {
    int level;
    bool to_journal;
    char cluster[64], node[64];
} settings = {.level = LOG_INFO};

static bool stderr_is_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!stream || fstat(STDERR_FILENO, &status) != 0)
        return false;
    AUTO_FREE char *ours = xasprintf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return text_equal(stream, ours);
}

void log_setup(int level, const char *cluster, const char *node)
{
    settings.level = level;
    settings.to_journal = stderr_is_journal();
    TEXT_COPY(settings.cluster, cluster ? cluster : "");
    TEXT_COPY(settings.node, node ? node : "");
}

static const char *level_prefix(int level)
{
    return level <= LOG_ERR ? "error: " : level == LOG_WARNING ? "warning: " : "";
}

void log_write(int level, const char *event, const char *format, ...)
{
    if (level > settings.level)
        return;
    char message[1024];
    TEXT_FORMAT(message, format);
    text_make_printable(message);
    if (settings.to_journal &&
        sd_journal_send("MESSAGE=%s", message, "PRIORITY=%d", level, "SMWARDEN_CLUSTER=%s",
                        settings.cluster, "SMWARDEN_NODE=%s", settings.node, "SMWARDEN_EVENT=%s",
                        event ? event : "log", NULL) >= 0)
        return;
    fprintf(stderr, "%s %s%s%s%s\n", clock_format(clock_wall_ms()).text, level_prefix(level),
            event ? event : "", event ? ": " : "", message);
}
