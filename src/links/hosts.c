/* A host that is up, and lacks an adapter that it had. One that shuts down or boots lacks them too,
 * for a while. */
#include "smwarden/links/verdict.h"

static int compare_hosts(const void *a, const void *b)
{
    return strcmp((*(struct link *const *)a)->host, (*(struct link *const *)b)->host);
}

static bool is_gone(const struct link *link)
{
    return (link->state == LINK_IS_DOWN || link->state == LINK_IS_UNREACHABLE) && !link->excused;
}

/* An adapter with power of its own, such as a DPU, stays up while its host is off. */
static void judge_host(struct link *const *links, size_t count, int64_t grace_ms, int64_t now_ms)
{
    size_t up = 0, gone = 0;
    int64_t up_since = now_ms;
    for (size_t i = 0; i < count; i++) {
        up += links[i]->state == LINK_IS_UP;
        gone += is_gone(links[i]);
        up_since = links[i]->state == LINK_IS_UP ? MIN(up_since, links[i]->since_ms) : up_since;
    }
    for (size_t i = 0; i < count && up >= gone; i++) {
        struct link *link = links[i];
        int64_t due_ms =
            up_since < link->since_ms ? link->since_ms + grace_ms : up_since + LINK_BOOT_MS;
        if (!is_gone(link) || now_ms < due_ms)
            continue;
        link->faults |= 1u << FAULT_MISSING;
        link->verdict = LINK_BAD;
    }
}

void link_table_judge_hosts(struct link_table *table, int64_t grace_ms)
{
    LIST(struct link *) links = {0};
    bool any_gone = false;
    LIST_EACH(link, table)
        any_gone |= *link->host && is_gone(link);
    LIST_EACH(link, table)
        if (any_gone && *link->host)
            *LIST_ADD(&links) = link;
    LIST_SORT(&links, compare_hosts);
    for (size_t first = 0, end = 0; first < links.count; first = end) {
        while (end < links.count && compare_hosts(&links.items[first], &links.items[end]) == 0)
            end++;
        judge_host(&links.items[first], end - first, grace_ms,
                   MAX(table->head.mapped_ms, table->head.polled_ms));
    }
    free(links.items);
}
