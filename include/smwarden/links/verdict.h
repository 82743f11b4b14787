/* Which links are suspect or bad, why, and in what order. */
#pragma once

#include "smwarden/config/config.h"
#include "smwarden/config/links.h"
#include "smwarden/links/table.h"

enum link_verdict {
    LINK_OK,
    LINK_SUSPECT,
    LINK_BAD,
    LINK_VERDICTS
};

enum link_fault {
    FAULT_DISABLED,
    FAULT_DOWN, /* between switches only: a host may be switched off */
    FAULT_ERRORS,
    FAULT_DROPS,
    FAULT_DEGRADED,  /* below its own best rate */
    FAULT_SLOW,      /* below its neighbours' */
    FAULT_STUCK,     /* not Active */
    FAULT_SILENT,    /* one end has stopped answering */
    FAULT_SATURATED, /* an error counter is at its limit */
    FAULT_MISSING,   /* down, on a host that is up */
    FAULT_DISCARDS,  /* while it was up */
    LINK_FAULTS
};

static inline bool link_has(const struct link *link, enum link_fault fault)
{
    return link->faults & 1u << fault;
}

/* Whether it is down, and that is a fault. */
static inline bool link_is_lacking(const struct link *link)
{
    return link_is_missed(link) || link_has(link, FAULT_MISSING);
}

/* Whether it has no fault only because nothing can be read. */
static inline bool link_is_unknown(const struct link *link)
{
    return link->verdict == LINK_OK && link->marks & MARK_UNREAD;
}

/* Whether it is an adapter's, whose switch is lost. That switch is the problem. */
static inline bool link_is_hidden(const struct link *link)
{
    return link->verdict == LINK_OK && link->state == LINK_IS_UNREACHABLE &&
           !link_joins_switches(link);
}

static inline bool link_awaits_acceptance(const struct link *link)
{
    return link_is_lacking(link) || link_has(link, FAULT_DEGRADED) || link_has(link, FAULT_SLOW);
}

/* A host's links on some subnets. */
struct host_tally {
    int64_t up_since_ms, seen_ms; /* of those that are up: the earliest, and the latest look */
    uint32_t up, gone;
    char name[LINK_NAME_SIZE];
};

struct host_tallies {
    struct host_tally *items;
    size_t count, capacity;
};

/* Sets each link's `usual`. */
void link_table_compare_rates(struct link_table *table);
/* Sets each link's `usual`, `faults` and `verdict`. `elsewhere`, which may be NULL, tells of the
 * other subnets. */
void link_table_judge(struct link_table *table, const struct config *config,
                      const struct host_tallies *elsewhere);
/* hosts.c: the last part of that. */
void link_table_judge_hosts(struct link_table *table, const struct host_tallies *elsewhere,
                            int64_t grace_ms);
/* The caller frees the items. */
struct host_tallies link_tally_hosts(const struct link_table *table);
/* The links with at least that verdict, worst first. The caller frees the array. */
const struct link **link_table_rank(const struct link_table *table, enum link_verdict least,
                                    size_t *count);
uint64_t link_recent_errors(const struct link *link);
unsigned link_recent_drops(const struct link *link);
/* Its drops within topology.flap_window. */
unsigned link_recent_flaps(const struct link *link);

/* Each appends to `out`; nothing for a link that is ok. */
void link_explain(const struct link *link, struct buf *out);
void link_advise(const struct link *link, struct buf *out);
/* "errors,drops" */
void link_list_faults(const struct link *link, struct buf *out);

const char *link_verdict_name(enum link_verdict verdict);
const char *link_fault_name(enum link_fault fault);
const char *link_state_name(enum link_presence state);
