/* Handing exports to Slurm. Calls that run scontrol block. */
#pragma once

#include "smwarden/base/hostlist.h"

struct slurm_delivery {
    const char *path;     /* NULL writes nothing */
    const char *scontrol; /* NULL does not reconfigure */
    /* A file in this directory remembers that Slurm has yet to see a change, through failures
     * and restarts. */
    const char *state_dir;
    /* A file loses many hosts only with consent: this, or else an acceptance of the topology since
     * the file was last found current. `accepted_ms` is negative if no daemon is asked. */
    bool may_drop;
    int64_t accepted_ms;
};

enum slurm_outcome {
    SLURM_UNCHANGED,
    SLURM_WRITTEN,
    SLURM_HELD
};

/* Replaces the file if `text` differs from it, and then has Slurm reconfigure. */
bool slurm_deliver(const struct slurm_delivery *delivery, const struct buf *text,
                   enum slurm_outcome *outcome, struct error *error);
/* Appends the hosts of a topology.conf or topology.yaml, once for each topology that has them. */
void slurm_list_hosts(const char *text, struct hostlist *hosts);
/* Fails, naming them, if a file with the hosts `before` would lose many. Sorts both. */
bool slurm_keeps_hosts(struct hostlist *before, struct hostlist *after, struct error *error);
/* The sorted nodes of a partition. */
bool slurm_partition_nodes(const char *scontrol, const char *partition, struct hostlist *nodes,
                           struct error *error);
