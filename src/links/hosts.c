/* A host that is up, and lacks an adapter that it had. One that shuts down or boots lacks them too,
 * for a while. */
#include "smwarden/links/verdict.h"

static int compare_hosts(const void *a, const void *b)
{
    return strcmp(((const struct host_tally *)a)->name, ((const struct host_tally *)b)->name);
}

static bool is_gone(const struct link *link)
{
    return (link->state == LINK_IS_DOWN || link->state == LINK_IS_UNREACHABLE) && !link->excused;
}

static void add_up(struct host_tally *sum, const struct host_tally *part)
{
    if (part->up) {
        sum->up_since_ms = sum->up ? MIN(sum->up_since_ms, part->up_since_ms) : part->up_since_ms;
        sum->seen_ms = sum->up ? MAX(sum->seen_ms, part->seen_ms) : part->seen_ms;
    }
    sum->up += part->up;
    sum->gone += part->gone;
}

/* Leaves one for each host, by name. */
static void combine(struct host_tallies *hosts)
{
    size_t kept = 0;
    LIST_SORT(hosts, compare_hosts);
    LIST_EACH(host, hosts) {
        if (kept && compare_hosts(&hosts->items[kept - 1], host) == 0)
            add_up(&hosts->items[kept - 1], host);
        else
            hosts->items[kept++] = *host;
    }
    hosts->count = kept;
}

struct host_tallies link_tally_hosts(const struct link_table *table)
{
    struct host_tallies hosts = {0};
    LIST_EACH(link, table) {
        if (!*link->host)
            continue;
        struct host_tally *host = LIST_ADD(&hosts);
        *host =
            (struct host_tally){link->since_ms, MAX(table->head.mapped_ms, table->head.polled_ms),
                                link->state == LINK_IS_UP, is_gone(link)};
        TEXT_COPY(host->name, link->host);
    }
    combine(&hosts);
    return hosts;
}

/* An adapter with power of its own, such as a DPU, stays up while its host is off. */
static bool is_missing(const struct link *link, const struct host_tally *host, int64_t grace_ms)
{
    int64_t due_ms = host->up_since_ms < link->since_ms ? link->since_ms + grace_ms
                                                        : host->up_since_ms + LINK_BOOT_MS;
    return host->up >= host->gone && host->seen_ms >= due_ms;
}

void link_table_judge_hosts(struct link_table *table, const struct host_tallies *elsewhere,
                            int64_t grace_ms)
{
    bool any_gone = false;
    LIST_EACH(link, table)
        any_gone |= *link->host && is_gone(link);
    if (!any_gone)
        return;
    struct host_tallies hosts = link_tally_hosts(table);
    for (size_t i = 0; elsewhere && i < elsewhere->count; i++)
        *LIST_ADD(&hosts) = elsewhere->items[i];
    combine(&hosts);
    LIST_EACH(link, table) {
        struct host_tally key;
        TEXT_COPY(key.name, link->host);
        if (*link->host && is_gone(link) &&
            is_missing(link, LIST_SEARCH(&hosts, &key, compare_hosts), grace_ms)) {
            link->faults |= 1u << FAULT_MISSING;
            link->verdict = LINK_BAD;
        }
    }
    free(hosts.items);
}
