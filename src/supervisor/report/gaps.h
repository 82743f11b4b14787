/* The gap: the time in which OpenSM gave no answer, less what a bridge was seen to cover. */
#pragma once

#include "smwarden/supervisor/node.h"

typedef LIST(struct span) spans_t;

/* Adds the parts of `silence` that were not bridged, oldest first. Returns their length. */
int64_t gaps_within(const struct node *node, struct span silence, spans_t *gaps);
/* The latest silence of our serving master's SA, if it ended after `*seen_until`, which is moved
 * on; otherwise a span of zeros. */
struct span gaps_next_silence(const struct node *node, int64_t *seen_until);
/* Journals and counts the silences of our master's SA between failovers. */
void gaps_keep_count(struct node *node);
