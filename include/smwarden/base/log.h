/* One line per message, to the systemd journal when standard error is connected to it and to
 * standard error otherwise. Control characters are replaced. Safe from any thread. */
#pragma once

#include "smwarden/base/mem.h"

#include <syslog.h>

/* Shows messages up to `level` (LOG_INFO by default). `cluster` and `node` become the journal
 * fields SMWARDEN_CLUSTER and SMWARDEN_NODE. Call before starting threads. */
void log_setup(int level, const char *cluster, const char *node);
/* `event`, if not NULL, becomes the journal field SMWARDEN_EVENT. */
void log_write(int level, const char *event, const char *format, ...) PRINTF_LIKE(3);

#define log_error(...) log_write(LOG_ERR, NULL, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, NULL, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, NULL, __VA_ARGS__)
#define log_debug(...) log_write(LOG_DEBUG, NULL, __VA_ARGS__)
