/* The agent's HTTP side: takes pushed documents, and tells what it holds. */
#pragma once

#include "smwarden/agent/store.h"
#include "smwarden/net/http_server.h"

/* `store` outlives the server. */
struct http_server *receiver_new(sd_event *loop, const char *address, struct store *store,
                                 struct error *error);
