/* Which of the site's OpenSM files are in force: those from `config apply` if there ever was one,
 * else this node's own as they were at its first start or latest reload. It keeps node->site. Files
 * are read and parsed on a thread. */
#pragma once

#include "smwarden/cluster/stored.h"
#include "smwarden/opensm/preview.h"
#include "smwarden/supervisor/member.h"
#include "smwarden/supervisor/runner.h"

struct site_manager;

/* Blocks. */
struct site_manager *site_open(struct node *node, const struct core *core, struct ledger *ledger);
void site_sense(const struct site_manager *manager, struct site_reading *reading);
/* Before a takeover: has the fabric asked whether node->site is out of date. */
void site_consult(struct site_manager *manager);
bool site_is_consulting(const struct site_manager *manager);
/* Whether it is, so that its partitions are those that the ports hold. */
bool site_withholds(const struct site_manager *manager);
/* Asks OpenSM for its defaults again, since its package may have been replaced. */
void site_review_build(struct site_manager *manager, callback_fn *done, void *context);
/* Whether a reload is to read this node's own files, and then give them to site_take_own. */
bool site_follows_own(const struct site_manager *manager);
/* Blocks. */
struct site_files *site_load_own(const struct config *config, struct error *error);
/* Takes over the reference. */
void site_take_own(struct site_manager *manager, struct site_files *files);
