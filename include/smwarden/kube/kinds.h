/* The table of kinds (etc/helm/smwarden-kube/kinds.yaml), and the way from an object to the others
 * that tell its job. No I/O.
 *
 * A *source* says where to read an object: its paths under each version of its API, with spaces
 * between them, then '#' and the UID that it must have, if that is known. */
#pragma once

#include "smwarden/base/json.h"

/* The site's kinds, which may be NULL, and then ours. NULL if one of the site's is not sound. */
json_t *kinds_table(const json_t *of_site, struct error *error);
/* The row for an object or an owner reference, or NULL. */
const json_t *kinds_find(const json_t *table, const json_t *object);

/* {name, uid, api, source, job_kind, is_sized, has_replicas} of what made the object, or NULL. It
 * has no source if it need not be read, and `unknown_kind` if the table lacks it. */
json_t *kinds_owner(const json_t *table, const json_t *object);
/* {name, api, source, is_awaited} of the scheduler's record of the Pod's job, or NULL. It is
 * awaited if the scheduler holds the Pod back, and so may not have made it yet. */
json_t *kinds_group(const json_t *table, const json_t *pod);
/* Which replica of its owner the Pod belongs to, where each is a job; or "". */
const char *kinds_replica(const json_t *table, const json_t *pod);
/* The source of an entry of `resourceClaims`, or NULL. */
json_t *kinds_device_claim(const json_t *entry, const char *namespace);
