/* The parts of `smwarden bundle`. */
#pragma once

#include "archive.h"
#include "cli.h"

/* Every secret that this node knows, so that each can be removed wherever it turns up. */
struct secrets {
    LIST(char *) list;
};

/* Learns the keys, tokens and fence passwords that the configuration holds or names. */
void secrets_learn_config(struct secrets *secrets, const struct config *config);
/* Learns the keys in the text of an opensm.conf, and blanks them there. */
void secrets_take_opensm(struct secrets *secrets, struct buf *text);
/* Rewrites smwarden.yaml without its comments, fence options' values and passwords in URLs. */
bool secrets_take_yaml(struct secrets *secrets, struct buf *text, struct error *error);
/* Blanks whatever a line of OpenSM's output calls a key. */
void secrets_redact_log(struct buf *text);
/* Overwrites every secret learnt with asterisks. */
void secrets_scrub(const struct secrets *secrets, struct buf *text);
void secrets_free(struct secrets *secrets);
