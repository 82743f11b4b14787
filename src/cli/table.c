#include "cli.h"

#include <stdio.h>

void cli_table_add(struct cli_table *table, enum tone tone, const char *format, ...)
{
    va_list arguments;
    struct cli_cell *cell = LIST_ADD(&table->cells);
    va_start(arguments, format);
    if (vasprintf(&cell->text, format, arguments) < 0)
        abort();
    va_end(arguments);
    cell->tone = tone;
}

struct cli_table cli_table_new(const struct cli *cli, const char *headings)
{
    struct cli_table table = {.has_rails = cli && cli_flag(cli, "all")};
    AUTO_FREE char *copy = xasprintf("%s%s", table.has_rails ? "RAIL," : "", headings);
    for (char *rest = copy, *heading; (heading = strsep(&rest, ",")); table.columns++)
        cli_table_add(&table, TONE_STRONG, "%s", heading);
    return table;
}

void cli_table_begin_row(struct cli_table *table, const json_t *item)
{
    if (table->has_rails)
        cli_table_add(table, TONE_PLAIN, "%s", json_get_text(item, "cluster"));
}

void cli_table_print(struct cli_table *table)
{
    size_t columns = table->columns;
    AUTO_FREE int *widths = xcalloc(columns, sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++)
        widths[i % columns] = MAX(widths[i % columns], (int)strlen(table->cells.items[i].text) + 2);
    for (const struct cli_cell *row = table->cells.items;
         row + columns <= table->cells.items + table->cells.count; row += columns) {
        size_t last = columns - 1;
        while (last && !*row[last].text)
            last--;
        for (size_t i = 0; i <= last; i++)
            cli_put(row[i].tone, i < last ? widths[i] : 0, row[i].text);
        putchar('\n');
    }
    LIST_EACH(cell, &table->cells)
        free(cell->text);
    free(table->cells.items);
}
