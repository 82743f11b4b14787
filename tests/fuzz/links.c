/* The table of links, which comes from peers and from the disk. */
#include "smwarden/links/report.h"
#include "targets.h"

#include <assert.h>

static void sample(struct buf *out)
{
    struct link links[] = {
        {{{1, .port = 1, .is_switch = true, .name = "leaf"}, {7, .port = 1, .name = "n1 mlx5_0"}},
         "n1",
         .verdict = LINK_BAD,
         .faults = (1 << LINK_FAULTS) - 1},
        {{{1, .port = 2, .is_switch = true, .name = "leaf"},
          {2, .lost_ms = 1, .port = 1, .tier = 1, .is_switch = true, .name = "spine"}},
         .state = LINK_IS_DOWN}};
    link_table_encode(&(struct link_table){.items = links, .count = ARRAY_LEN(links)}, out);
}

/* Whatever is let in can be told in JSON, whatever its names hold. */
static void fuzz_links(char *text, size_t size)
{
    if (!link_table_check(text, size, NULL))
        return;
    struct link_table table = link_table_view(text, size);
    AUTO_BUF struct buf list = {0};
    link_write_list(&table, &(struct link_sources){&(struct link_orders){0}},
                    &(struct link_filter){LINK_OK, "", SIZE_MAX}, &list);
    json_auto_t *parsed = json_read(list.data, list.size, NULL), *problems = link_problems(&table);
    assert(parsed && json_array_size(parsed) == table.count && problems);
}

FUZZ_TARGET(links, "links", NULL, sample);
