/* Talking to the other members: heartbeats over UDP and calls over HTTP. Everything is encrypted
 * and authenticated with the cluster key, bound to its cluster and addressee, and accepted once. */
#pragma once

#include "smwarden/cluster/heartbeat.h"
#include "smwarden/net/http_client.h"
#include "smwarden/net/http_server.h"
#include "smwarden/net/key.h"
#include "smwarden/net/tls.h"

#define PEER_CALL_PATH "/v1/peer"

/* The first key seals; any opens, so that keys can be changed one member at a time. */
struct keyring {
    struct cluster_key keys[2];
    int count;
};

bool keyring_load(struct keyring *keyring, const struct config *config, struct error *error);
/* What a member shows over TLS: the site's certificate, if any, and those made from the keys.
 * Blocks. */
struct tls_identity *keyring_identity(const struct keyring *keyring, const struct config *config,
                                      struct error *error);

struct peers;
/* `heartbeat` stays valid, and is overwritten by that member's next. */
typedef void heartbeat_fn(int member, const struct heartbeat *heartbeat, void *context);

/* Keeps a reference to `config`. `keyring` stays the caller's, and may change. */
struct peers *peers_new(sd_event *loop, struct config *config, const struct keyring *keyring,
                        heartbeat_fn *heard, void *context, struct error *error);
/* False, and nothing is sent, if it is larger than a peer would read. */
bool peers_broadcast(struct peers *peers, const struct heartbeat *heartbeat);
/* When the member's host last said that nothing listens on its port; zero if never. */
int64_t peers_refused_at(const struct peers *peers, int member);

struct peer_counts {
    uint64_t unauthentic, stale, incompatible;
    int64_t unauthentic_at;
};

struct peer_counts peers_rejected(const struct peers *peers);

/* Calling. `reply` is NULL on failure, which includes the other side's peer_fail. */
typedef void peer_reply_fn(const struct buf *reply, const char *failure, void *context);
/* `done` runs exactly once, and never before this returns. */
void peers_call(struct peers *peers, int member, const char *method, const void *data, size_t size,
                int64_t timeout_ms, peer_reply_fn *done, void *context);

/* Being called. Answer exactly once, at once or later, with peer_answer or peer_fail. */
struct peer_call {
    int from;
    struct buf data;
};

typedef void peer_method_fn(struct peer_call *call, void *context);
void peers_provide(struct peers *peers, const char *method, peer_method_fn *serve, void *context);
void peer_answer(struct peer_call *call, const void *data, size_t size);
void peer_fail(struct peer_call *call, const char *format, ...) PRINTF_LIKE(2);
/* The handler for POST PEER_CALL_PATH. */
void peers_serve(struct peers *peers, struct http_request *request);
