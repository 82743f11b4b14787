/* What a change of the site's files would do, and what is wrong with them, in a few lines for an
 * operator. */
#pragma once

#include "smwarden/opensm/site.h"

struct preview {
    json_t *changes, *warnings; /* arrays of sentences */
    json_t *refusals;           /* likewise; with any, the change needs --force */
    bool takes_away;            /* some port loses a partition, or full membership of one */
    bool overwrites;            /* it undoes what this node's files have not seen */
    bool restarts;              /* OpenSM must be restarted */
    bool lacks_roots;           /* root_guid_file names a switch that is not there */
    int handovers;
};

#define AUTO_PREVIEW CLEANUP(preview_free)

struct preview preview_new(void);
void preview_free(struct preview *preview);
void preview_change(struct preview *preview, const char *format, ...) PRINTF_LIKE(2);
void preview_warn(struct preview *preview, const char *format, ...) PRINTF_LIKE(2);
void preview_refuse(struct preview *preview, const char *format, ...) PRINTF_LIKE(2);
json_t *preview_to_json(const struct preview *preview);

/* Adds the changes of opensm.conf, and of the files that its options name. */
void preview_options(const struct site_files *before, const struct site_files *after,
                     struct preview *preview);
