/* Brings the newest document to the hosts that need it.
 *
 * Hosts that answered last time, or were never tried, share one window of connections with a
 * short timeout. A host that fails moves to a second, smaller window, with patience and back-off,
 * where it can hold up only other failing hosts. */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/base/json.h"
#include "smwarden/base/loop.h"

struct pusher;

struct pusher_options {
    const char *url_template; /* with {host}; copied */
    const char *ca_file;      /* may be NULL; copied */
    unsigned concurrency;
    /* A host holds a document that is not older than ours, and sent it back. May be NULL. */
    void (*outdated)(const char *document, size_t size, void *context);
    void *context;
};

struct pusher_counts {
    size_t hosts, behind;
    uint64_t delivered, failed;
};

struct pusher *pusher_new(sd_event *loop, const struct pusher_options *options);
/* Not from one of its callbacks. */
void pusher_free(struct pusher *pusher);

/* Replaces the document, and makes every host need it if `for_all`. Otherwise it goes only to
 * hosts that were behind or were passed to pusher_touch since the last one. */
void pusher_publish(struct pusher *pusher, const char *document, size_t size, bool for_all);
/* These hosts are in use (+1), or no longer (-1). A new one needs the current document. One
 * that is out of use is dropped once it is current, or has failed for ten minutes. */
void pusher_hold(struct pusher *pusher, const struct hostlist *hosts, int change);
/* These hosts will need the next document. */
void pusher_touch(struct pusher *pusher, const struct hostlist *hosts);

bool pusher_serves(const struct pusher *pusher, const char *host);
/* Whether each of these hosts is current or has failed. */
bool pusher_settled(const struct pusher *pusher, const struct hostlist *hosts);
/* Appends those of `hosts` that are behind. */
void pusher_behind_among(const struct pusher *pusher, const struct hostlist *hosts,
                         struct hostlist *behind);
/* At most `limit` of the hosts that are behind, in order: [{host, failures, error, seconds}].
 * All their names go to `names`. */
json_t *pusher_behind(const struct pusher *pusher, size_t limit, struct hostlist *names);
struct pusher_counts pusher_count(const struct pusher *pusher);
