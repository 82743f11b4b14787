/* The parts of `smwarden init`. */
#pragma once

#include "cli.h"

#include "smwarden/core/evidence.h"
#include "smwarden/fabric/map.h"
#include "smwarden/opensm/launch.h"

#define USUAL_OPENSM "/usr/sbin/opensm"

/* The OpenSM that runs on this node, or that its service would start. */
struct incumbent {
    pid_t pid;     /* zero if none runs */
    uint64_t guid; /* its port */
    char *binary, *cache_dir;
    char *config; /* NULL where it has none */
    struct buf config_text;
    struct opensm_launch launch;
    struct opensm_options options; /* in force: its file's and its arguments' */
};

bool incumbent_find(const struct cli *cli, struct incumbent *incumbent, struct error *error);
void incumbent_free(struct incumbent *incumbent);

/* An SM on the fabric, or a port that is to have one. */
struct candidate {
    uint64_t guid;
    char name[SMP_DATA_SIZE + 1]; /* may be empty unless `member` */
    char address[300];
    bool member, on_switch, answers;
    enum sm_state state;
    int priority;
};

struct roster {
    LIST(struct candidate) list; /* the master first, then by priority */
};

/* Finds the SMs, and chooses the members as --member says. Free roster->list.items either way. */
bool roster_build(const struct cli *cli, struct mad_port *port, const struct fabric_map *map,
                  struct roster *roster, struct error *error);

/* Writes guid2lid in `state_dir`: the LIDs in `map`, and those of absent ports from `cache_dir`,
 * which may be NULL, and from the file that it replaces. Says so in `report`. */
bool import_lids(const struct fabric_map *map, const char *cache_dir, const char *state_dir,
                 json_t *report, struct error *error);
