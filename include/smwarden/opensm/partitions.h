/* A partitions file as a model: which port is in which partition, and which groups OpenSM creates.
 */
#pragma once

#include "smwarden/base/error.h"
#include "smwarden/base/text.h"

enum {
    DEFAULT_PKEY = 0x7fff,
    PKEY_FULL_BIT = 0x8000
};

enum membership {
    MEMBER_NONE,
    MEMBER_LIMITED,
    MEMBER_FULL,
    MEMBER_BOTH /* the first two as bits */
};

/* In the order in which OpenSM tries a beginning of their names. */
enum port_set {
    PORTS_NONE,
    PORTS_ALL,
    PORTS_ADAPTERS,
    PORTS_SWITCHES,
    PORTS_ROUTERS,
    PORTS_SELF,
    PORTS_VIRTUAL, /* NVIDIA's */
    PORTS_ONE
};

/* Likewise. Those before FLAG_IPOIB are a multicast group's settings. */
enum partition_flag {
    FLAG_MTU,
    FLAG_RATE,
    FLAG_SCOPE,
    FLAG_Q_KEY,
    FLAG_TCLASS,
    FLAG_SL,
    FLAG_FLOW_LABEL,
    FLAG_IPOIB,
    FLAG_DEFMEMBER,
    FLAG_INDX0,
    FLAG_UNKNOWN
};

extern const char *const port_set_names[], *const membership_names[];

struct partition_member {
    enum port_set set;
    enum membership level;
    uint64_t guid; /* for PORTS_ONE */
    int line;
    size_t start, end; /* in the text */
};

struct partition_group {
    uint64_t gid[2]; /* as OpenSM completes it */
    uint16_t pkey;
    uint32_t settings[FLAG_IPOIB];
};

/* Several may have one P_Key. For each port, the last member that covers it counts. */
struct definition {
    char *name;
    uint16_t pkey; /* without PKEY_FULL_BIT; OpenSM's choice if the file has none */
    int line;
    struct buf flags, group_lines; /* for OpenSM */
    LIST(struct partition_member) members;
    size_t next; /* with this P_Key: its index plus one, or zero */
    uint8_t sl;
    bool at_index_0;   /* the flag indx0 */
    bool is_closed;    /* by a ';' */
    size_t start, end; /* in the text */
};

struct partitions {
    LIST(struct definition) definitions;
    LIST(struct partition_group) groups;
    LIST(char *) doubts; /* what OpenSM would ignore, as "line 3: ..." */
    size_t *first;       /* by P_Key, as `next` */
};

#define NO_PARTITIONS_FILE "Default=0x7fff, ipoib : ALL=full;\n" /* means the same */

#define EACH_DEFINITION(definition, partitions, pkey)                      \
    for (const struct definition *definition =                             \
             partitions_definition(partitions, (partitions)->first[pkey]); \
         definition; definition = partitions_definition(partitions, definition->next))

/* By a value of `first` or `next`; NULL for zero. */
static inline const struct definition *partitions_definition(const struct partitions *partitions,
                                                             size_t number)
{
    return number ? &partitions->definitions.items[number - 1] : NULL;
}

#define AUTO_PARTITIONS CLEANUP(partitions_free)

/* NULL stands for no file, with which every port is a full member of the default partition. Refuses
 * a text whose meaning is in doubt. The caller frees `partitions` either way. */
bool partitions_parse(const char *path, const char *text, struct partitions *partitions,
                      struct error *error);
void partitions_free(struct partitions *partitions);
bool partitions_check(const char *path, const char *text, struct error *error);
/* Appends the same partitions in a layout that OpenSM's parser is certain to read as meant. False,
 * and nothing is appended, if `text` is refused. */
bool partitions_render(const char *text, bool has_virtual_ports, struct buf *out);

struct partition_port {
    uint64_t guid;
    enum port_set kind; /* PORTS_ADAPTERS, PORTS_SWITCHES or PORTS_ROUTERS */
};

struct partition_fabric {
    const struct partition_port *ports; /* ascending by GUID */
    size_t count;
    uint64_t master;
    bool both_keys; /* allow_both_pkeys */
};

/* NULL if the fabric has no such port. */
const struct partition_port *partitions_find_port(const struct partition_fabric *fabric,
                                                  uint64_t guid);
/* Sets levels[i] to port i's enum membership of that partition. */
void partitions_predict(const struct partitions *partitions, uint16_t pkey,
                        const struct partition_fabric *fabric, uint8_t *levels);
/* Sets firsts[i] to the P_Key, without PKEY_FULL_BIT, that port i has at index 0 of its table. */
void partitions_predict_index_0(const struct partitions *partitions,
                                const struct partition_fabric *fabric, uint16_t *firsts);
/* Whether that adapter's membership of any partition depends on its being the master. */
bool partitions_follow_master(const struct partitions *partitions, uint64_t guid);
/* Whether some adapter may be less than a full member of the default partition. */
bool partitions_isolate(const struct partitions *partitions);
/* Whether any port may be in it. */
bool partitions_have(const struct partitions *partitions, uint16_t pkey);
/* That of its last definition, even one without sl=. OpenSM heeds it only if `qos` is on. */
uint8_t partitions_sl(const struct partitions *partitions, uint16_t pkey);
/* The lowest P_Key above `after` whose partition has that name, or zero. */
uint16_t partitions_next_named(const struct partitions *partitions, const char *name,
                               uint16_t after);
/* Such as "storage (0x0042)". */
struct short_text partitions_title(const struct partitions *partitions, uint16_t pkey);
const struct partition_group *partitions_find_group(const struct partitions *partitions,
                                                    const uint64_t gid[2]);
/* The MTU and rate of IPoIB in the default partition, as ", mtu=4, rate=3"; or empty. */
struct short_text partitions_ipoib_settings(const struct partitions *partitions);
/* Whether IPoIB needs the group in order to come up. */
bool partition_group_is_broadcast(const struct partition_group *group);
/* A group of `after` that `before` has with other settings, or NULL. A running OpenSM would leave
 * it as it is. */
const struct partition_group *partitions_changed_group(const struct partitions *before,
                                                       const struct partitions *after);
