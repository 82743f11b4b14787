/* How a member's OpenSM files stand to those that were last acknowledged, by the switches' word. No
 * I/O and no clock, so the model runs it. */
#pragma once

#include "smwarden/cluster/blob.h"
#include "smwarden/fabric/witness.h"
#include "smwarden/opensm/site.h"

/* What the switches are to say of files of that version, which is zero before the first apply. */
struct testimony testimony_of(struct version version, const struct site_hashes *hashes);
/* Whether an apply was acknowledged that `ours` lack. */
bool standing_is_behind(struct testimony fabric, struct testimony ours);
/* Whether each port must keep the keys that it has, whatever `ours` say. `may_have_missed` decides
 * where the switches have forgotten. */
bool standing_withholds(struct testimony fabric, struct testimony ours, bool may_have_missed);
/* Whether `ours` are known never to have been acknowledged. */
bool standing_allows_rollback(struct testimony fabric, struct testimony ours, bool hears_all);
/* The version for the next apply. It outranks ours and all that the switches tell of, so that
 * neither an old copy nor an apply that was never acknowledged can later replace it. */
struct version standing_next_version(struct testimony acknowledged, struct testimony begun,
                                     struct version ours, uint64_t epoch);
