/* Where the topology commands and the doctor get a fabric. */
#pragma once

#include "cli.h"
#include "smwarden/inventory/inventory.h"
#include "smwarden/topology/graph.h"

#define CURRENT_URL "/v1/fabric?fresh=1"
#define CABLED_URL "/v1/fabric/cabled?fresh=1"

#define FROM_FLAG                                                                                \
    {                                                                                            \
        "from", "FILE",                                                                          \
            "Read the output of ibnetdiscover, in its topology or ports format, or of --format " \
            "json; - is standard input. Needs no daemon and no configuration."                   \
    }
#define NAME_MAP_FLAG                                                                              \
    {                                                                                              \
        "node-name-map", "FILE", "Name nodes by this file, whose lines are a GUID and a \"name\"." \
    }
#define INCOMPLETE_FLAG                                                             \
    {                                                                               \
        "allow-incomplete", NULL, "Go on with a file that is truncated or damaged." \
    }

/* Reads the file or, if `path` is NULL, asks the daemon for `url`. Prints the source's notes.
 * Without --node-name-map, nodes take the mapped names that they have in `named`, if not NULL. */
struct topology *cli_topology(struct cli *cli, const char *path, const char *url,
                              const struct topology *named, struct error *error);
/* The same for a file whose `text` has been read, and is overwritten. */
struct topology *cli_parse_topology(struct cli *cli, const char *path, char *text,
                                    const struct topology *named, struct error *error);
/* Runs a provider with the --provider-option flags, and gives the placement that it printed, which
 * the caller frees. Passes its warnings on. */
char *cli_ask_provider(const struct cli *cli, const char *name, struct error *error);
void cli_print_notes(const char *source, const struct topo_notes *notes);
/* As cli_call, with the patience that a discovery needs. Appends the answer to `body`. */
bool cli_call_fabric(struct cli *cli, const char *method, const char *url, struct buf *body,
                     struct error *error);
