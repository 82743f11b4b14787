/* Runs `roce check` whenever the classes have changed, and now and then. Launch hooks and the
 * leader learn the result. */
#pragma once

#include "smwarden/agent/puller.h"

/* It sets the store's `changed` and `report`. */
struct checker *checker_new(sd_event *loop, struct store *store, struct puller *puller,
                            int64_t interval_ms);
void checker_free(struct checker *checker);
