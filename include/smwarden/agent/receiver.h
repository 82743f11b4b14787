/* The agent's HTTP side: takes pushed documents, and tells what it holds. */
#pragma once

#include "smwarden/agent/store.h"
#include "smwarden/net/http_server.h"

/* Answers one request; the context is the store. */
http_handler_fn receiver_handle;
/* `store` outlives the server. */
struct http_server *receiver_new(sd_event *loop, const char *address, struct store *store,
                                 struct error *error);
