/* What is known of every link, and how walks and polls change that. No I/O and no clock: times are
 * given, as wall-clock milliseconds, because the table moves between members. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/cluster/replicas.h"
#include "smwarden/fabric/counters.h"
#include "smwarden/fabric/map.h"
#include "smwarden/topology/graph.h"

#define LINK_REPLICA "link-verdicts"
#define LINK_NO_ANSWER "(no answer)"
#define LINK_HOUR_MS INT64_C(3600000)
#define LINK_SPARE_MS (24 * LINK_HOUR_MS) /* from the quarantine, after `link enable` */
#define LINK_BOOT_MS (LINK_HOUR_MS / 4)   /* in which a host brings up all its adapters, for good */

enum {
    LINK_HOURS = 24,
    LINK_FLAP_SLOTS = 8,
    LINK_NAME_SIZE = 72,
    LINK_BOOT_DROPS = 3, /* the shutdown, the firmware's network boot, and an installer's driver */
    LINK_SILENT_POLLS = 2, /* missed in a row, and an end counts as silent */
};

enum link_presence {
    LINK_IS_UP,
    LINK_IS_INIT, /* trained, but not Active */
    LINK_IS_DOWN,
    LINK_IS_UNREACHABLE, /* neither end can be seen */
    LINK_IS_DISABLED,
};

enum link_mark {
    MARK_MUTE = 1,  /* up, but the walk had no answer from its far end */
    MARK_ARMED = 2, /* LINK_IS_INIT, and one step further */
    MARK_FLAPPING = 4,
    MARK_SWITCHED_OFF = 8, /* the walk found a port of it disabled, by whomever */
    MARK_RESTARTED = 16,   /* since it went away, a device on it has begun anew */
    MARK_UNREAD = 32,      /* up, but neither end gives its counters */
    MARK_DRAINED = 64,     /* it joins switches, one of which is drained */
    MARK_WAS_UP = 128,     /* before its present state */
    /* These outlast a walk that does not find the link. */
    LASTING_MARKS = MARK_FLAPPING | MARK_RESTARTED | MARK_UNREAD | MARK_DRAINED | MARK_WAS_UP,
};

/* The structures down to link_header are stored and sent as they are. A new field goes in a
 * `spare`, which is zero in what is stored already. */
struct link_end {
    uint64_t guid;               /* a switch's, or an adapter's port's */
    int64_t lost_ms;             /* since when its switch is not on the fabric; or zero */
    uint64_t counters[COUNTERS]; /* as last read */
    /* These four only grow, whatever happens to the counters. */
    uint64_t sent, wait;
    uint32_t errors, discards;
    uint32_t recent[2][ERROR_COUNTERS]; /* new errors in the last hour and in this one */
    uint16_t lid;                       /* zero while it cannot be asked */
    uint16_t model;
    uint16_t filled; /* bits of the counters that were seen to reach their limit */
    uint8_t port, tier;
    uint8_t widths; /* enum counter_widths; unknown until the counters have been read */
    bool is_switch;
    bool fresh;               /* read at the latest poll */
    uint8_t silence;          /* polls in a row that it has missed with the link up */
    uint8_t boot_drops : 4;   /* that its host's boot may yet cause */
    uint8_t discarded : 4;    /* bit 0 if it has in this hour, and bit 1 if in the last */
    uint8_t fec;              /* enum fec_counting */
    uint8_t recent_blocks[2]; /* uncorrectable, as in `recent`; they stop at 255 */
    char name[LINK_NAME_SIZE];
};

struct link {
    struct link_end ends[2]; /* the first is a switch; of two, the one with the lower GUID */
    char host[LINK_NAME_SIZE];
    int64_t since_ms;   /* in this state */
    int64_t counted_ms; /* when a counter last showed a drop that no walk had seen */
    int64_t spared_ms;  /* the quarantine leaves it alone until then */
    uint32_t hourly_errors[LINK_HOURS]; /* the present hour last */
    uint8_t hourly_drops[LINK_HOURS];
    uint32_t drops;  /* only grows */
    uint16_t faults; /* bits of enum link_fault */
    struct topo_rate rate, best, accepted;
    struct topo_rate usual; /* among its neighbours, if that is higher */
    uint8_t state, verdict;
    uint8_t drops_ahead;  /* that walks have seen, and the counter has yet to show */
    uint8_t drops_away;   /* since both ends were last read */
    uint8_t strikes;      /* times in quarantine */
    bool was_away;        /* seen down since both ends were last read */
    uint8_t missed_polls; /* in a row, by both ends */
    bool ordered_down;
    bool excused;                   /* down, and an operator has said that it is meant to be */
    uint8_t marks;                  /* bits of enum link_mark */
    uint8_t flaps[LINK_FLAP_SLOTS]; /* drops in each part of topology.flap_window, the present one
                                       last */
};

/* What each SL sent on a sample of the switches' ports, when they last sent anything. */
struct lane_shares {
    int64_t measured_ms;       /* zero if never */
    uint16_t per_mille[LANES]; /* by SL; those that share a lane each have the whole lane's */
    uint16_t ports, saturated; /* that were counted; that could not be, at the latest poll */
    uint8_t spare[4];
};

struct link_header {
    uint64_t magic;
    int64_t polled_ms, mapped_ms, hour;
    int64_t inventory_tag; /* of the one that has been taken in */
    int64_t unused;
    uint64_t polls, errors, drops; /* these only grow */
    uint32_t poll_ms, unanswered;  /* of the latest poll */
    struct lane_shares lanes;
    int64_t accepted_ms; /* that inventory's */
    int64_t flap_slot;
    uint8_t spare[48];
};

struct link_table {
    struct link_header head;
    struct link *items; /* by the GUID and port of the first end */
    size_t count, capacity;
};

#define AUTO_LINK_TABLE CLEANUP(link_table_free)

/* A table that refers to the bytes, and must be neither changed nor freed. Empty if they are no
 * table. */
struct link_table link_table_view(const void *data, size_t size);
/* Gives the blob its table as its value. */
bool link_table_decode(struct blob *blob, struct error *error);
/* The blob of that table, which it frees. */
struct blob *link_table_blob(struct link_table *table);
/* Empty if there is none. */
const struct link_table *link_table_in(const struct copies *copies);
/* Whether the bytes are a table, whose every field is safe to use. */
bool link_table_check(const void *data, size_t size, struct error *error);
struct link_table link_table_copy(const struct link_table *table);
void link_table_encode(const struct link_table *table, struct buf *out);
void link_table_free(struct link_table *table);
/* For qsort and bsearch. */
int link_compare(const void *a, const void *b);
/* The link between the same two ports as `link`, or NULL. */
struct link *link_table_match(const struct link_table *table, const struct link *link);
/* The link that has this port at either end, by linear search, or NULL. */
struct link *link_table_at(const struct link_table *table, struct location location);
/* Finds SWITCH/PORT, GUID/PORT, an adapter, or a host that has one link. */
struct link *link_table_find(const struct link_table *table, const char *text, struct error *error);

struct link_name {
    char text[2 * LINK_NAME_SIZE + 12];
};

/* "leaf03/2 - node006 mlx5_0/1", and "leaf03/2". */
struct link_name link_name(const struct link *link);
struct link_name link_end_name(const struct link_end *end);

static inline bool link_is_up(const struct link *link)
{
    return link->state <= LINK_IS_INIT;
}

static inline bool link_joins_switches(const struct link *link)
{
    return link->ends[1].is_switch;
}

static inline bool link_is_switched_off(const struct link *link)
{
    return link->ordered_down || link->marks & MARK_SWITCHED_OFF;
}

static inline bool link_is_drained(const struct link *link)
{
    return link->marks & MARK_DRAINED;
}

/* Whether it joins switches, is not up, and was meant to be. */
static inline bool link_is_missed(const struct link *link)
{
    return link_joins_switches(link) && !link_is_up(link) && !link_is_switched_off(link) &&
           !link->excused && !link_is_drained(link);
}

static inline struct location link_location(const struct link *link, int end)
{
    return (struct location){link->ends[end].guid, link->ends[end].port};
}

/* observe.c */
/* Takes in a walk that began at `walked_ms`. */
void link_table_observe(struct link_table *table, const struct fabric_map *map, int64_t walked_ms);
void link_set_state(struct link_table *table, struct link *link, enum link_presence state,
                    int64_t now_ms);
/* Takes names and tiers from the inventory, and how the links should be: it adds, as down, the
 * accepted ones between switches that the table lacks, and follows what an operator has accepted
 * since. */
void link_table_expect(struct link_table *table, const struct blob *inventory, int64_t now_ms);

/* The links between the switches of a graph, and perhaps its adapters', as if they had just been
 * seen up. */
struct link_table link_table_of(const struct topology *topology, bool with_adapters,
                                int64_t now_ms);

/* account.c */
/* Moves the hourly figures on, and forgets hosts that have long been gone. */
void link_table_age(struct link_table *table, int64_t flap_window_ms, int64_t now_ms);
/* Takes in a poll. `readings` has two for each link, NULL where there was no answer. Unless
 * `timely`, so long has passed since the last that what has risen counts as old. */
void link_table_account(struct link_table *table, const struct port_counters *const *readings,
                        bool timely, int64_t now_ms);
/* Takes in the first reading of an end, answered or not. */
void link_take_baseline(struct link_end *end, const struct port_counters *reading);
void link_count_drops(struct link_table *table, struct link *link, unsigned count);
/* Forgets its errors and drops, so that it is judged anew. */
void link_reset(struct link *link);
/* We have set the counters with those bits to zero. */
void link_note_cleared(struct link_end *end, unsigned which);
/* Bits of the counters that are at their limit. */
unsigned link_saturated(const struct link_end *end);
