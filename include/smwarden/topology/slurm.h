/* Handing exports to Slurm. Calls that run scontrol block. */
#pragma once

#include "smwarden/base/hostlist.h"

/* What an operator has accepted, as in struct inventory_head, and the hosts that are cabled. */
struct slurm_consent {
    int64_t accepted_ms, accepted_all_ms;
    int64_t hosts; /* zero if no daemon is asked */
};

struct slurm_delivery {
    const char *path;     /* NULL writes nothing */
    const char *scontrol; /* NULL does not reconfigure */
    /* A file in this directory remembers that Slurm has yet to see a change, through failures
     * and restarts. */
    const char *state_dir;
    /* A file loses many hosts only with `may_drop`; or if as many were accepted as gone since it
     * was last current; or if the whole topology was accepted after it was held. */
    bool may_drop;
    struct slurm_consent consent;
};

enum slurm_outcome {
    SLURM_UNCHANGED,
    SLURM_WRITTEN,
    SLURM_HELD
};

/* Replaces the file if `text` differs from it, and then has Slurm reconfigure. */
bool slurm_deliver(const struct slurm_delivery *delivery, const struct buf *text,
                   enum slurm_outcome *outcome, struct error *error);
/* Appends the hosts of an export that places them for a scheduler, once for each place. */
void slurm_list_hosts(const char *text, struct hostlist *hosts);
/* Fails, naming them, if a file with the hosts `before` would lose many more than are `excused`.
 * Sorts both. */
bool slurm_keeps_hosts(struct hostlist *before, struct hostlist *after, size_t excused,
                       struct error *error);
/* The sorted nodes of a partition. */
bool slurm_partition_nodes(const char *scontrol, const char *partition, struct hostlist *nodes,
                           struct error *error);
