/* What each port sent between two polls, how long it waited, and where the waiting starts. No I/O.
 */
#pragma once

#include "smwarden/links/history.h"
#include "smwarden/links/routes.h"

enum link_measure {
    BY_WAIT,
    BY_DISCARDS,
    BY_TRAFFIC,
    LINK_MEASURES
};

/* Of the end that sends. */
struct port_load {
    float wait, traffic; /* in percent of the time and of the rate; NAN if not known */
    uint32_t discards;
    bool is_congested;
    uint32_t origin;  /* if so, the place at which that starts */
    int64_t since_ms; /* and since when it has been */
};

/* Where congestion starts: a port that is congested or full, with none such after it. */
struct congestion {
    uint32_t origin;
    size_t spread; /* the other ports that are congested by it */
    float wait;    /* the longest among all of them */
    int64_t since_ms;
};

/* Refers to the table. Zeroed, it knows nothing. */
struct link_loads {
    const struct link_table *table;
    int64_t from_ms, to_ms;
    struct port_load *of;               /* by place */
    size_t unread;                      /* ports that are up, and whose wait is not known */
    LIST(struct congestion) congestion; /* the longest wait first */
};

#define AUTO_LINK_LOADS CLEANUP(link_loads_free)

const char *link_measure_name(enum link_measure measure);
struct port_load link_load_of(const struct link *link, int end, const struct link_totals *rise,
                              int64_t ms);
/* For the router's table. `before`, which may be NULL, tells how long congestion has lasted. */
struct link_loads link_loads_between(const struct link_router *router, const struct link_poll *from,
                                     const struct link_poll *to, int congested_percent,
                                     const struct link_loads *before);
void link_loads_free(struct link_loads *loads);
/* Those of both ends, for a link of any table; or NULL. `loads` may be NULL. */
const struct port_load *link_loads_find(const struct link_loads *loads, const struct link *link);
/* Sorts links of any table, the highest first. Equals keep their order. */
void link_loads_rank(const struct link_loads *loads, enum link_measure measure,
                     const struct link **links, size_t count);
/* Whether the port has more to send than it can: it is congested, or full. */
bool link_load_is_busy(const struct port_load *load);
/* Whether the port's wait may be longer than it shows. */
bool link_wait_is_capped(const struct link_end *end);

/* With one decimal; null for NAN. */
json_t *link_percent_json(double percent);
/* {from, to, seconds, unread_ports}, or null. */
json_t *link_period_json(const struct link_loads *loads);
/* Adds `load` to the `ends` that link_json made. */
void link_add_load(const struct link_loads *loads, const struct link *link, json_t *described);
json_t *link_congestion_json(const struct link_loads *loads, const struct congestion *congestion);
