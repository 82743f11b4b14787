/* The agent's HTTP client. libcurl's dependencies would double the resident size of a process
 * that runs on every compute host, and all it needs is one HTTP/1.0 exchange at a time. */
#pragma once

#include "smwarden/net/http_client.h"

/* Runs the call on a thread, and then `done` on the loop. Of `call` it heeds the URL, ca_file, the
 * body (which makes it a PUT), content_type, both timeouts and reply_limit. */
void fetch_start(sd_event *loop, const struct http_call *call, http_done_fn *done, void *context);
/* Fills in the status and the body, or the error. `text` has a NUL after its `size` bytes. */
bool fetch_parse_reply(const char *text, size_t size, struct http_result *result);
