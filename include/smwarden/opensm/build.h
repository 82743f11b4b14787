/* What an installed OpenSM says of itself. Builds differ in their options and in their defaults:
 * with no routing_engine line, upstream's routes by minhop and NVIDIA's by ar_updn. */
#pragma once

#include "smwarden/config/config.h"
#include "smwarden/opensm/options.h"

struct opensm_build {
    struct short_text version;      /* empty if it prints none */
    struct opensm_options defaults; /* every option that it knows */
    struct error failure;           /* why there are no defaults; otherwise empty */
};

#define AUTO_BUILD CLEANUP(opensm_build_free)

/* Has the program write out its defaults, which opens no port. Blocks. Replaces `build`. */
void opensm_build_read(const struct config *config, struct opensm_build *build);
/* Has it read the text of an opensm.conf, which passes through a file, and write out what it made
 * of that. `taken` must be empty, and stays so if that fails. Blocks. */
void opensm_build_try(const struct config *config, const char *text, struct opensm_options *taken);
/* Adds the routing engines that its help lists, as names without values. False if it lists none.
 * Blocks. */
bool opensm_build_engines(const char *binary, struct opensm_options *engines);
bool opensm_build_equal(const struct opensm_build *a, const struct opensm_build *b);
void opensm_build_free(struct opensm_build *build);

static inline bool opensm_build_knows(const struct opensm_build *build, const char *option)
{
    return opensm_options_has(&build->defaults, option);
}

/* Replaces `options` by what the build runs with, given that text of an opensm.conf or NULL. */
void opensm_build_options(const struct opensm_build *build, const char *text,
                          struct opensm_options *options);
