/* What a change of the site's files would do, in a few lines for an operator. */
#pragma once

#include "smwarden/opensm/site.h"

struct apply_request {
    bool rollback, dry_run;
    int64_t generation;      /* to roll back to; negative for the one before */
    struct short_text user;  /* may be empty */
    struct short_text token; /* of the preview that was agreed to; may be empty */
};

struct preview {
    json_t *changes, *warnings; /* arrays of sentences */
    bool takes_away;            /* some port loses a partition, or full membership of one */
    bool overwrites;            /* it undoes what was applied on another member */
    bool restarts;              /* OpenSM must be restarted */
    int handovers;
};

void preview_change(struct preview *preview, const char *format, ...) PRINTF_LIKE(2);
void preview_warn(struct preview *preview, const char *format, ...) PRINTF_LIKE(2);

/* Adds what concerns opensm.conf and the files that its options name. Fails for a change that
 * cannot work. Asks OpenSM for its routing engines, and so blocks. */
bool preview_options(const struct site_files *before, const struct site_files *after,
                     const struct config *config, struct preview *preview, struct error *error);
