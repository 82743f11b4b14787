/* HTTP on the member's address and on the control socket. supervisor/request.h has the routes. */
#pragma once

#include "smwarden/supervisor/node.h"

struct api;
struct api *api_start(const struct node *node, struct error *error);
/* Stops listening. Requests that are still open must not be answered afterwards. */
void api_stop(struct api *api);
/* {method, path, access, summary} of each route that clients can reach. The caller owns the array.
 */
json_t *api_routes(void);
