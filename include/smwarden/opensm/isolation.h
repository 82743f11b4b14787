/* Partitions against the live fabric: what a change would do, and whether it has been done. They
 * send MADs, and so block. */
#pragma once

#include "smwarden/fabric/pkeys.h"
#include "smwarden/opensm/preview.h"

struct live_fabric {
    struct mad_port *port; /* may be NULL for a preview, which then names no host */
    const struct fabric_map *map;
    uint64_t master; /* its port GUID */
};

/* Adds who gains and loses which partition, the keys at index 0, and the groups that change. */
void isolation_preview(const struct site_files *before, const struct site_files *after,
                       const struct live_fabric *fabric, struct preview *preview);
/* Adds whose paths get another SL, as far as the files decide that. */
void paths_preview(const struct site_files *before, const struct site_files *after,
                   const struct live_fabric *fabric, struct preview *preview);
/* Reads the P_Key table of every active port, and the groups that the SA shows to ours. False at
 * the first that is not as `files` say. `*unread` counts the ports that did not answer. With
 * `before`, which may be NULL, it reads only what should have changed since those files. */
bool isolation_verify(const struct site_files *before, const struct site_files *files,
                      const struct live_fabric *fabric, size_t *unread, struct error *error);

/* `files`, with partitions under which each port keeps just the keys that an SM has given it.
 * `*is_open` tells that each is a full member of the default partition and of no other.
 *
 * `may_stay_open` is for files that may well be the latest. If they leave the default partition
 * open, and no adapter shows otherwise, set up or not, it then stays open. `*is_open` tells that
 * neither the files nor any port have more than that. */
struct site_files *isolation_as_found(const struct config *config, const struct site_files *files,
                                      const struct live_fabric *fabric, bool may_stay_open,
                                      bool *is_open);

/* For those. The caller frees `ports`. */
struct partition_fabric isolation_ports(const struct site_files *files,
                                        const struct live_fabric *fabric);
/* The tables of the `wanted` ports, or with NULL of all, in the order of `ports`. The caller frees
 * them. */
struct pkey_table *isolation_read(const struct live_fabric *fabric,
                                  const struct partition_fabric *ports, const bool *wanted);
enum membership isolation_level_in(const struct pkey_table *table, uint16_t pkey);
/* A host's name, or else the port's GUID. */
struct short_text isolation_name(const struct live_fabric *fabric, uint64_t guid);
/* For a GUID that is no port's. `file` is what people call the file. */
void isolation_warn_of_guid(const struct live_fabric *fabric, const char *file, int line,
                            uint64_t guid, struct preview *preview);
/* Names a few of the ports for which marks[i] is `wanted`, and counts the rest. */
void isolation_name_ports(const struct live_fabric *fabric, const struct partition_fabric *ports,
                          const uint8_t *marks, uint8_t wanted, struct buf *out);
/* For people, by enum membership. */
extern const char *const isolation_standings[];
