/* What a reader or an export left out or doubted, for the operator to see. Zeroed, it is empty. */
#pragma once

#include "smwarden/base/json.h"

#define TOPO_MOST_NOTES 100

struct topo_notes {
    char **items;
    size_t count, capacity;
    size_t omitted;
};

#define AUTO_NOTES CLEANUP(topo_notes_free)

/* Adds a printable line, unless it is there already. Past TOPO_MOST_NOTES, the last line says how
 * many more there were. */
void topo_note(struct topo_notes *notes, const char *format, ...) PRINTF_LIKE(2);
json_t *topo_notes_json(const struct topo_notes *notes);
void topo_notes_free(struct topo_notes *notes);
