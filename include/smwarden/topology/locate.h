/* Where a host or switch is cabled, or was when it was last seen. */
#pragma once

#include "smwarden/topology/graph.h"

#define TOPO_REMEMBER_MS (30 * 24 * 3600 * INT64_C(1000))

/* What is known besides the fabric itself. Each may be NULL. */
struct topo_past {
    const struct topology *last;      /* the discovery before */
    const struct topology *absent[2]; /* earlier results of topo_absent, the more trusted first */
    const struct topology *accepted;
};

/* A graph of the links that are down `now`, where no other link has taken their place. A host's are
 * kept for TOPO_REMEMBER_MS, and any link for as long as it is accepted. */
struct topology *topo_absent(const struct topology *now, const struct topo_past *past,
                             int64_t wall_ms);

/* What `now` lacks of `accepted`, for drawing: `switches` as in topo_summary, a hostlist of
 * `hosts`, and in `links` and `adapters` how many cables each of today's switches has lost to other
 * switches and to hosts. */
json_t *topo_summarize_missing(const struct topology *accepted, const struct topology *now);

struct topo_search {
    const char *text;   /* a name, a list of names, a GUID or a LID; or a part of one */
    uint64_t port_guid; /* what the text is known to stand for, or 0 */
    size_t limit;
};

/* {exact, count, matches[]}: the hosts and switches that the text names or, failing that, is a part
 * of, each with all its ports. `unknown` lists the names of a list that nothing has. `absent` may
 * be NULL. */
json_t *topo_locate(const struct topology *now, const struct topology *absent,
                    const struct topo_search *search);
