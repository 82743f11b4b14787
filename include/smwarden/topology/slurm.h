/* Handing exports to Slurm. Both calls run scontrol, and so block. */
#pragma once

#include "smwarden/base/hostlist.h"

struct slurm_delivery {
    const char *path;     /* NULL writes nothing */
    const char *scontrol; /* NULL does not reconfigure */
    /* A file in this directory remembers that Slurm has yet to see a change, through failures
     * and restarts. */
    const char *state_dir;
};

/* Replaces the file if `text` differs from it, and then has Slurm reconfigure. Sets `*changed`. */
bool slurm_deliver(const struct slurm_delivery *delivery, const struct buf *text, bool *changed,
                   struct error *error);
/* The sorted nodes of a partition. */
bool slurm_partition_nodes(const char *scontrol, const char *partition, struct hostlist *nodes,
                           struct error *error);
