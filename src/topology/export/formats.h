/* What the writers of the export formats share. */
#pragma once

#include "slots.h"
#include "smwarden/topology/export.h"
#include "smwarden/topology/hierarchy.h"

#define EXPORT_BANNER "# Written by smwarden from the InfiniBand topology.\n"
#define EXPORT_DOMAIN_LABEL "accelerator.topograph.run/domain"

struct export_job {
    const struct topology *topology; /* one of these two is NULL */
    const struct topo_placement *placement;
    const struct topo_export_options *options;
    struct buf *out;
    struct topo_notes *notes;
    struct error *error;

    /* Set by export_name_hosts. */
    struct hostlist names; /* for each host of the source, in its order */
    json_t *aliases;
    json_t *originals; /* by such a name, the source's where that differs */
    json_t *domains;   /* by such a name */

    json_t *places; /* unless NULL, gets each host's place in each topology, as Slurm writes it */
};

/* hosts.c */
void export_name_hosts(struct export_job *job);
void export_job_free(struct export_job *job);
/* Whether a host that the source calls so would be exported; `only` is as below. */
bool export_admits(const struct export_job *job, const struct hostlist *only, const char *host);
/* The hierarchy of the hosts that the options choose and that are in `only`, unless that is NULL
 * or empty. Fails if there are none. */
bool export_hierarchy(const struct export_job *job, const struct hostlist *only,
                      struct topo_hierarchy *hierarchy);
/* Notes "N hosts `what`: LIST", if there are any. */
void export_note_hosts(const struct export_job *job, struct hostlist *hosts, const char *what);
/* NULL if the host has none. */
const char *export_domain(const struct export_job *job, const char *host);

/* numbering.c. Gives the groups the names that they have had. */
void export_keep_names(const struct export_job *job, struct topo_hierarchy *hierarchy);
/* What blocks are made of, in the order of the fabric: domains, or else leaf groups. The members
 * are hosts, under their exported names. */
struct slots export_list_units(const struct export_job *job, const struct topo_hierarchy *hierarchy,
                               bool by_domain);
/* Puts those in the order that they have had, with a vacant one for each that has gone. */
void export_keep_order(const struct export_job *job, const struct hostlist *only, bool by_domain,
                       struct slots *units);

/* blocks.c */
struct blocks {
    struct block {
        char *name;
        char *source; /* the leaf group or the domain; NULL for padding */
        struct hostlist hosts;
        bool is_rest; /* as its slot */
    } * items;
    size_t count, capacity;
    struct topo_block_sizes sizes;
};

#define AUTO_BLOCKS CLEANUP(blocks_free)

/* Every host of the hierarchy is in one, unless its block cannot be named. */
bool export_blocks(const struct export_job *job, const struct topo_hierarchy *hierarchy,
                   const struct topo_partition *partition, struct blocks *blocks);
void block_free(struct block *block);
void blocks_free(struct blocks *blocks);

/* block_names.c. Renames the blocks that have hosts, and drops those that the rule cannot name. */
bool export_name_blocks(const struct export_job *job, const struct topo_block_name *rule,
                        struct blocks *blocks);

bool export_slurm_tree(const struct export_job *job);
bool export_slurm_block(const struct export_job *job);
bool export_slurm_yaml(const struct export_job *job);
bool export_slinky(const struct export_job *job);
bool export_k8s_labels(const struct export_job *job);
bool export_nfd(const struct export_job *job);
