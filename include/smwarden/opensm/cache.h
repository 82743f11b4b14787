/* The files in which OpenSM keeps its own state. */
#pragma once

#include "smwarden/base/buf.h"

enum cache_file {
    CACHE_LIDS,
    CACHE_M_KEYS,
    CACHE_NEIGHBORS,
    CACHE_SA,
    CACHE_FILES
};

enum {
    CACHE_SIZE_LIMIT = 64 << 20
};

/* Its name in OpenSM's cache directory, or, for CACHE_SA, in dump_files_dir. */
const char *cache_file_name(enum cache_file file);
/* The further files that NVIDIA's OpenSM keeps in its cache directory, ending with NULL. Any may be
 * missing, and each is copied as it is. Those whose name ends in "key" hold secret keys, as
 * guid2mkey does, and must stay out of logs and bundles. */
extern const char *const vendor_cache_files[];
/* Appends the sound records of `text` to `out`, in a form that OpenSM reads and that does not
 * depend on the order of its hash tables. Returns how many lines were unsound. */
size_t cache_clean(enum cache_file file, const char *text, size_t size, struct buf *out);

/* Whether a blank line follows each record. Without one, OpenSM takes the next for part of it. */
bool cache_is_spaced(const char *text);

/* Whether two texts of guid2mkey both have the port, with different keys. */
bool cache_key_differs(const char *before, const char *after, uint64_t guid);
/* Appends a text of guid2lid in which each port of `guids` that has a LID in `lids` is given
 * `count` from there. */
void cache_assign_lids(const char *text, const uint64_t *guids, const uint16_t *lids, size_t ports,
                       unsigned count, struct buf *out);
