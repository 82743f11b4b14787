/* What OpenSM's routing would come to, with some links out of use. No I/O. */
#pragma once

#include "smwarden/links/orders.h"
#include "smwarden/opensm/site.h"

struct engine {
    enum {
        ENGINE_MINHOP,
        ENGINE_UPDN,
        ENGINE_DNUP,
        ENGINE_FTREE,
        ENGINE_TIERED, /* not one of those, but taken to go up and then down, such as ar_updn */
        ENGINE_OTHER,
    } kind;
    char name[32];
    const char *choices; /* the option routing_engine */
    bool has_root_file;
    LIST(uint64_t) roots;
    uint64_t home; /* the switch from which OpenSM finds the fabric */
};

#define AUTO_ENGINE CLEANUP(engine_free)

/* `name` is that of the engine in force, or empty. It refers to `files`. */
struct engine engine_of(const char *name, const struct site_files *files, uint64_t home);
void engine_free(struct engine *engine);
/* Whether OpenSM tries it only after the engine of that name. */
bool engine_is_fallback_of(const struct engine *engine, const char *name);

/* Whether the fabric does as well without the links and switches whose orders are `is_assumed_back`
 * as with them: nothing more is cut off, the engine still routes it, and no choice among its routes
 * closes a credit loop. The other orders that are in force hold in both cases. */
bool forecast_spares(const struct link_graph *graph, const struct engine *engine,
                     const struct link_orders *orders, struct error *error);
/* The same for one order, in place of any that there is for its link or switch. */
bool forecast_allows(const struct link_graph *graph, const struct engine *engine,
                     const struct link_orders *orders, struct link_order order,
                     struct error *error);
