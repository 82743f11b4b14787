/* The agents that fetch documents, as each describes itself. Nothing is pushed to a host without a
 * job, so only this can tell whether a change of key has reached them all. Times are clock_us(). */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/qos/pusher.h"

enum {
    PULLERS_REMEMBERED_MS = 10 * 60 * 1000
};

/* `pullers` is an object, by host. Of the agent's `query` it keeps:
 *     keys        the key_id of each that the agent trusts
 *     roce        the qos_roce_tag of the classes that it has checked, or ROCE_NO_PORT
 *     roce_fault  why that check failed
 *     roce_setup  what else should be alike on all hosts */
void pullers_note(json_t *pullers, const char *host, const json_t *query, int64_t now);
void pullers_expire(json_t *pullers, int64_t now);
/* Appends those that do not trust the key. */
void pullers_lacking(const json_t *pullers, const char *key_id, struct hostlist *lacking);
/* Of those that `pusher` does not serve: returns how many there are, and appends those that have
 * not asked `since`, or that lack the key. */
size_t pullers_count(const json_t *pullers, const struct pusher *pusher, const char *key_id,
                     int64_t since, struct hostlist *behind);
