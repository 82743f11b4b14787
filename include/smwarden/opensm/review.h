/* What is wrong with a site's files, whatever was in force before. Each adds warnings and refusals,
 * and blocks. Without `fabric`, which may be NULL, they leave out what only the fabric shows. A
 * refusal names no line, so that it reads the same for as long as its cause lasts. */
#pragma once

#include "smwarden/opensm/isolation.h"

void review_options(const struct site_files *files, const struct config *config,
                    const struct live_fabric *fabric, struct preview *preview);
void review_partitions(const struct site_files *files, const struct live_fabric *fabric,
                       struct preview *preview);
/* The ports and partitions that the QoS policy names, and that are not there. */
void review_policy(const struct site_files *files, const struct live_fabric *fabric,
                   struct preview *preview);
