/* Running what discover.h offers in a child process: this same program, started again. The
 * request goes by standard input, which keeps the M_Key out of the process list. */
#pragma once

#include "smwarden/base/json.h"

#include <stdatomic.h>

#define DISCOVER_CHILD_NAME "discover"

/* `names_path` may be NULL. To get the doctor's findings instead of the topology, add `doctor`: an
 * object with `members`, `classes` and `engine`. */
json_t *discover_request(uint64_t port_guid, uint64_t m_key, const char *names_path);
/* Serves the request in this process, and appends the answer in JSON. */
bool discover_serve(const json_t *request, struct buf *answer, struct error *error);
/* Has a child serve it; blocks. Setting `*abort`, which may be NULL, ends the child at once. */
bool discover_in_child(const json_t *request, const atomic_bool *abort, struct buf *answer,
                       struct error *error);
/* The child's main function. */
int discover_child_main(void);
