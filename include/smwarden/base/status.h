/* Adding to the document behind /v1/status. */
#pragma once

#include "smwarden/base/json.h"

enum severity {
    SEVERITY_NOTICE, /* shown, but `check` still passes */
    SEVERITY_WARNING,
    SEVERITY_CRITICAL,
};

/* A line on the status screen, such as "QoS     80/20 verified". */
void status_line(json_t *status, const char *label, const char *format, ...) PRINTF_LIKE(3);
/* `advice` is what the operator can do, or NULL. */
void status_problem(json_t *status, enum severity severity, const char *advice, const char *format,
                    ...) PRINTF_LIKE(4);
/* The problem just added may name a job or a tenant. Those who may not read that get `gist`. */
void status_withhold(json_t *status, const char *gist);
/* Puts each such gist in place of its problem, or else drops the gists. */
void status_fit_to_reader(json_t *status, bool may_read);
/* "ok", "warning" or "critical", by the worst problem. */
const char *status_health(const json_t *status);
