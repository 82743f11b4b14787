/* The table as bytes, and finding links in it. */
#include "smwarden/links/table.h"

#include "smwarden/links/verdict.h"

#include <strings.h>

/* Differs between byte orders, and so refuses a table from the other. */
#define MAGIC UINT64_C(0x31736b6e696c6d73)

_Static_assert(sizeof(struct link_header) == 192 && sizeof(struct link) == 744,
               "it is stored and sent as it is");

struct link_table link_table_view(const void *data, size_t size)
{
    const struct link_header *head = data;
    if (size < sizeof *head || head->magic != MAGIC || (size - sizeof *head) % sizeof(struct link))
        return (struct link_table){0};
    return (struct link_table){*head, (struct link *)(head + 1),
                               (size - sizeof *head) / sizeof(struct link), 0};
}

static bool is_flag(const bool *flag)
{
    return *(const uint8_t *)flag <= 1;
}

static bool is_sound(const struct link *link)
{
    const struct topo_rate rates[] = {link->rate, link->best, link->accepted, link->usual};
    bool sound = link->state <= LINK_IS_DISABLED && link->verdict < LINK_VERDICTS &&
                 is_flag(&link->was_away) && is_flag(&link->ordered_down) &&
                 is_flag(&link->excused) && !link->host[LINK_NAME_SIZE - 1];
    for (size_t i = 0; i < ARRAY_LEN(rates); i++)
        sound &= rates[i].speed <= TOPO_XDR;
    for (const struct link_end *end = link->ends; end < link->ends + 2; end++)
        sound &= !end->name[LINK_NAME_SIZE - 1] && end->filled < 1u << ERROR_COUNTERS &&
                 is_flag(&end->is_switch) && is_flag(&end->fresh);
    return sound && link->ends[0].is_switch;
}

bool link_table_check(const void *data, size_t size, struct error *error)
{
    struct link_table table = link_table_view(data, size);
    if (!table.items)
        return FAIL(error, "it is no table of links that this release can read");
    LIST_EACH(link, &table)
        if (!is_sound(link) || (link > table.items && link_compare(link - 1, link) > 0))
            return FAIL(error, "link %td in it makes no sense", link - table.items);
    return true;
}

static struct blob *attach(struct blob *blob)
{
    struct link_table view = link_table_view(blob->data, blob->size);
    blob->value = xmemdup(&view, sizeof view);
    blob->free_value = free;
    return blob;
}

bool link_table_decode(struct blob *blob, struct error *error)
{
    return link_table_check(blob->data, blob->size, error) && attach(blob);
}

struct blob *link_table_blob(struct link_table *table)
{
    struct buf bytes = {0};
    link_table_encode(table, &bytes);
    link_table_free(table);
    return attach(blob_new(&bytes));
}

const struct link_table *link_table_in(const struct copies *copies)
{
    static const struct link_table none;
    return blob_value(copies_find(copies, LINK_REPLICA)) ?: &none;
}

struct link_table link_table_copy(const struct link_table *table)
{
    struct link *items = table->count ? xmemdup(table->items, table->count * sizeof *items) : NULL;
    return (struct link_table){table->head, items, table->count, table->count};
}

void link_table_encode(const struct link_table *table, struct buf *out)
{
    struct link_header head = table->head;
    head.magic = MAGIC;
    buf_add(out, &head, sizeof head);
    if (table->count)
        buf_add(out, table->items, table->count * sizeof *table->items);
}

void link_table_free(struct link_table *table)
{
    free(table->items);
    *table = (struct link_table){0};
}

int link_compare(const void *a, const void *b)
{
    const struct link_end *x = a, *y = b;
    return x->guid != y->guid ? (x->guid > y->guid) - (x->guid < y->guid) : x->port - y->port;
}

struct link *link_table_match(const struct link_table *table, const struct link *link)
{
    struct link *found = LIST_SEARCH(table, link, link_compare);
    return found && link_compare(&found->ends[1], &link->ends[1]) == 0 ? found : NULL;
}

struct link *link_table_at(const struct link_table *table, struct location location)
{
    LIST_EACH(link, table)
        for (int end = 0; end < 2; end++)
            if (link->ends[end].guid == location.switch_guid &&
                link->ends[end].port == location.port)
                return link;
    return NULL;
}

struct link_name link_end_name(const struct link_end *end)
{
    struct link_name name;
    snprintf(name.text, sizeof name.text, "%s/%d", end->name, end->port);
    return name;
}

struct link_name link_name(const struct link *link)
{
    struct link_name name;
    snprintf(name.text, sizeof name.text, "%s/%d - %s/%d", link->ends[0].name, link->ends[0].port,
             link->ends[1].name, link->ends[1].port);
    if (!link->ends[1].port)
        *strrchr(name.text, '/') = '\0';
    return name;
}

struct wanted {
    const char *node;
    uint64_t guid, port; /* zero if not given */
};

static bool is_wanted_node(const struct link *link, int end, const struct wanted *wanted)
{
    return link->ends[end].guid == wanted->guid ||
           strcasecmp(link->ends[end].name, wanted->node) == 0 ||
           (end == 1 && host_is_same(link->host, wanted->node));
}

/* Cuts `text`, which may also be a link's whole name as the lists print it. */
static struct wanted read_wanted(char *text)
{
    struct wanted wanted = {0};
    char *dash = strstr(text, " - ");
    if (dash && memchr(text, '/', dash - text))
        *dash = '\0';
    char *slash = strrchr(text, '/');
    if (slash && text_to_u64(text_trim(slash + 1), &wanted.port) && wanted.port)
        *slash = '\0';
    wanted.node = text_trim(text);
    if (!text_to_guid(wanted.node, &wanted.guid))
        wanted.guid = 0;
    return wanted;
}

struct link *link_table_find(const struct link_table *table, const char *text, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    struct wanted wanted = read_wanted(copy);
    struct link *found = NULL;
    bool node_known = false;
    int end = 0;
    LIST_EACH(link, table) {
        for (int i = 0; i < 2; i++) {
            if (!is_wanted_node(link, i, &wanted))
                continue;
            node_known = true;
            if (wanted.port && wanted.port != link->ends[i].port)
                continue;
            if (found)
                return FAIL_NULL(error, "%.80s has several links; name one, such as %s or %s", text,
                                 link_end_name(&found->ends[end]).text,
                                 link_end_name(&link->ends[link->ends[i].is_switch ? i : 0]).text);
            found = link;
            end = link->ends[i].is_switch ? i : 0;
        }
    }
    if (found)
        return found;
    if (node_known)
        return FAIL_NULL(error, "no link has been seen on port %" PRIu64 " of %.80s", wanted.port,
                         wanted.node);
    return FAIL_NULL(error,
                     "no switch or host is called \"%.80s\"; name a link as SWITCH/PORT, as does: "
                     "smwarden link list --verdict ok",
                     wanted.node);
}
