/* The parts of `smwarden backup` and `smwarden restore`. */
#pragma once

#include "archive.h"
#include "cli.h"

#include "smwarden/cluster/ledger.h"
#include "smwarden/opensm/preview.h"

#define BACKUP_DIRECTORY "smwarden-backup"
#define BACKUP_MANIFEST "backup.json"
#define BACKUP_YAML "smwarden.yaml"
#define BACKUP_OPTIONS "opensm.conf" /* the member's own, which says where the other files are */
#define BACKUP_STATE "state/"

enum {
    BACKUP_FORMAT = 1,
    CARRIED_FILES = 7
};

/* The files that smwarden.yaml names, and that belong to the cluster rather than to a machine. A
 * restore puts each where the new smwarden.yaml says. */
struct carried_files {
    struct carried_file {
        const char *name; /* in the backup */
        char *path;       /* NULL if the option is not set */
        mode_t mode;
    } each[CARRIED_FILES];
};

struct carried_files carried_files_of(const struct config *config);
void carried_files_free(struct carried_files *files);

/* Adds what the state directory holds, under BACKUP_STATE. */
bool state_pack(const char *directory, struct archive *archive, struct error *error);
/* The inverse. Refuses a name that would lead anywhere else. */
bool state_unpack(const struct archive *archive, const char *directory, struct error *error);
/* Moves what state_pack would take into a new subdirectory, if there is anything. */
bool state_set_aside(const char *directory, struct error *error);

/* A backup's state in a scratch directory, on its way to state_dir. */
struct staged {
    const struct config *config;
    char *directory;
    bool forced;
    struct site_files *files; /* OpenSM's, as they were in force */
    struct ledger ledger;
    struct preview preview;
};

/* Unpacks the state, and reads `files` and `ledger` from it. */
bool staged_open(struct staged *staged, const struct archive *backup, struct error *error);
/* Compares it with the fabric, fills in `preview`, and takes the LIDs and routes that the fabric
 * holds in place of the backup's. It sends no Set. */
bool staged_meet_fabric(struct staged *staged, struct error *error);
void staged_free(struct staged *staged);
