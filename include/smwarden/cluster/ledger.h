/* state.json: what one member must remember across restarts. */
#pragma once

#include "smwarden/cluster/heartbeat.h"
#include "smwarden/fabric/witness.h"

struct ledger {
    struct agreement agreement;
    uint64_t term;            /* in which this member's OpenSM is master, or zero */
    bool partitions_required; /* the last master that we heard had a partitions file */
    bool restored;            /* from a backup, and no leader has saved routes since */
    struct testimony missed;  /* of an apply whose partitions we lack; switches may forget it */
    bool unsure; /* whether it missed one: they have forgotten, and a member is silent */
    struct location locations[MAX_MEMBERS];
    bool supervised[MAX_MEMBERS];
};

/* The caller frees it. */
char *ledger_path(const struct config *config);
/* A missing file is an empty ledger. So is a damaged one, but that returns false. */
bool ledger_load(const struct config *config, struct ledger *ledger, struct error *error);
/* Whether the file lists several members, and none with the port of one of ours. */
bool ledger_is_foreign(const struct config *config);
/* The file's text. */
void ledger_render(const struct config *config, const struct ledger *ledger, struct buf *out);
