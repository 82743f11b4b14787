/* The files in which a site configures OpenSM. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/config/config.h"
#include "smwarden/opensm/build.h"
#include "smwarden/opensm/qos_policy.h"

enum site_file {
    SITE_OPTIONS,
    SITE_PARTITIONS,
    SITE_QOS_POLICY,
    SITE_FILES
};

enum {
    SITE_FILE_LIMIT = 4 << 20
};

/* A file that some other option names. */
struct named_file {
    char *option;
    char *text; /* NULL if it does not exist */
};

/* Texts have plain line ends and no byte-order mark. NULL stands for a file that is absent;
 * SITE_OPTIONS is then empty instead. */
struct site {
    char *texts[SITE_FILES];
    LIST(struct named_file) named;
};

#define AUTO_SITE CLEANUP(site_free)

/* "opensm.conf", "partitions.conf" or "qos-policy.conf". */
const char *site_file_name(enum site_file file);
/* The option that names it; NULL for SITE_OPTIONS. */
const char *site_file_option(enum site_file file);
/* Where that file is read from, given the site's options; NULL if the build, which may be NULL,
 * reads none unless it is named. The caller frees it. */
char *site_file_path(const char *conf_path, const struct opensm_options *written,
                     const struct opensm_build *build, enum site_file file);
/* Reads and checks opensm.conf (at its usual places if `path` is NULL) and the files that it
 * names, or that the build reads by default. On failure, the files before the bad one are left in
 * `site`. */
bool site_read(const char *path, const struct opensm_build *build, struct site *site,
               struct error *error);
/* As site_read, for this member. Also refuses options that a supervised OpenSM cannot run with. */
bool site_read_own(const struct config *config, const struct opensm_build *build, struct site *site,
                   struct error *error);
/* As site_read_own, asking the installed OpenSM for its defaults first. Even on failure `options`,
 * which may be NULL, gets what OpenSM would run with. */
bool site_read_offline(const struct config *config, struct site *site,
                       struct opensm_options *options, struct error *error);
/* The node-name map of this member's discoveries; empty if there is none. Blocks. The caller frees
 * it. */
char *site_names_path(const struct config *config, const struct opensm_options *options);
void site_copy(struct site *to, const struct site *from);
void site_free(struct site *site);
json_t *site_to_json(const struct site *site);
bool site_from_json(const json_t *json, struct site *site, struct error *error);

/* The lines of `text`, which may be NULL, that say something, without comments or the space around
 * them. The caller frees it. */
char *site_essence(const char *text);
/* The same for a named file, where spaces part numbers and a name in quotes may hold a '#'. */
char *site_named_essence(const char *text);

bool site_option_names_file(const char *option);
bool site_option_shapes_routes(const char *option);
/* NULL if the option names no file that exists. */
const char *site_named_text(const struct site *site, const char *option);
/* Where OpenSM reads that option's file. The caller frees it. */
char *site_copy_path(const struct config *config, const char *option);
/* Whether the site's value of the option never reaches OpenSM. */
bool site_option_is_overridden(const char *option);
/* Appends `theirs`, an opensm.conf, with the options that differ from node to node as in `ours`. */
void site_keep_local_options(const char *theirs, const char *ours, struct buf *out);
/* Whether it differs from node to node, and smwarden sets it itself. */
bool site_option_is_local(const char *name);
/* Whether `next` differs from `now` in a setting that has changed since `base`; `what` then names
 * one. With `only_if_kept`, only a setting that `next` still has as in `base` counts. Slow. */
bool site_undoes(const struct site *base, const struct site *now, const struct site *next,
                 bool only_if_kept, struct error *what);

/* For comparing members. Comments, spacing and the order of options do not count. */
struct site_hashes {
    uint32_t all;
    uint32_t keys, routing; /* with the defaults of OpenSM's build */
    uint32_t partitions;    /* zero without a partitions file */
    uint32_t named;         /* of the files that other options name */
};

/* Equal for files that say the same. */
static inline int64_t site_hashes_identity(const struct site_hashes *hashes)
{
    return (int64_t)(hashes->all & INT32_MAX) << 32 | hashes->named;
}

static inline bool site_hashes_equal(const struct site_hashes *a, const struct site_hashes *b)
{
    return a->all == b->all && a->named == b->named;
}

struct site_hashes site_hashes(const struct site *site, const struct opensm_build *build);
/* Of the partitions and the QoS policy, without their comments. */
uint32_t site_rules_hash(const struct site *site);

/* A site's files, with what one build of OpenSM makes of them. They never change, so threads may
 * share them, but only one thread may take and drop references. */
struct site_files {
    struct site site;
    struct opensm_build build;
    struct opensm_options written, options; /* without and with the build's defaults */
    struct site_hashes hashes;
    uint32_t rules_hash; /* site_rules_hash(), which is too slow for the event loop */
    struct partitions partitions;
    struct path_policy policy;           /* as for no file unless `qos` is on */
    bool knows_partitions, knows_policy; /* false for a stored file that we cannot read */
    bool qos;                            /* that option */
    uint64_t sm_key;
    bool applied;  /* by `config apply`, here or elsewhere */
    bool unusable; /* they stand in for files that could not be read */
    int references;
};

/* Takes the contents of both. Slow for large files. */
struct site_files *site_files_new(struct site *site, struct opensm_build *build);
/* The same, with the build that `config` names. Blocks. */
struct site_files *site_make_files(const struct config *config, struct site *site);
struct site_files *site_files_ref(struct site_files *files);
void site_files_unref(struct site_files *files);
#define AUTO_SITE_FILES CLEANUP(site_files_release)
static inline void site_files_release(struct site_files **files)
{
    site_files_unref(*files);
}
/* This member's own. If they are `unusable`, `error` says why. Blocks. */
struct site_files *site_files_read(const struct config *config, struct error *error);
/* The SL of a path in that partition, unless the routing engine has a say; POLICY_UNSET if it
 * cannot be told. */
int site_path_sl(const struct site_files *files, const struct policy_query *query, uint16_t pkey);
/* Refuses files from this node that lack one that is in force: that is more likely a slip than a
 * wish. Blocks. */
bool site_keeps_files(const struct site *in_force, const struct site_files *next,
                      const char *conf_path, struct error *error);
/* A number that changes when one of this node's files does. `known`, which may be NULL, is what
 * they held before. Blocks. */
uint64_t site_stamp(const char *conf_path, const struct site_files *known);

/* A line per difference, starting with '-' or '+', under each file's name. Keys are not shown. */
void site_diff(const struct site *before, const struct site *after, struct buf *out);

/* What OpenSM is given for that text of the partitions or the policy. One that we cannot read
 * stays as it is. The caller frees it. */
char *site_render(const struct site_files *files, enum site_file file, const char *text);
