/* The two forms of a cabling plan. */
#include "smwarden/topology/plan.h"

#include "smwarden/base/text.h"

#include <ctype.h>
#include <regex.h>

enum {
    MOST_COLUMNS = 128,
    ROLES = 4 /* the device and the port of each end */
};

#define FIRST_END "(fields)?(start|source|src|from|local|a)"
#define SECOND_END "(end|destination|dest|dst|target|to|remote|peer|b|z)"
#define DEVICE "(device|node|switch|host|system)"

/* Headings, in lower case and without anything but letters and digits. */
static const char *const headings[ROLES] = {
    "^(" FIRST_END DEVICE "?(name)?|" DEVICE "(a|1)|switch)$",
    "^(" FIRST_END "port(number)?|port(a|1)|switchport|port)$",
    "^(" SECOND_END DEVICE "?(name)?|" DEVICE "(b|2|z))$",
    "^(" SECOND_END "port(number)?|port(b|2|z))$",
};

struct row {
    char *cells[MOST_COLUMNS];
    int count;
};

struct table {
    char separator; /* zero until the headings are found */
    int columns[ROLES];
};

/* The quote that ends the cell, if that begins with one; or NULL. Spreadsheets quote a cell that
 * holds a separator or a line break, and double its own quotes. */
static char *closing_quote(char *cell)
{
    char *quote = *cell == '"' ? strchr(cell + 1, '"') : NULL;
    while (quote && quote[1] == '"')
        quote = strchr(quote + 2, '"');
    return quote;
}

/* So that each row is one line. */
static void join_cells_lines(char *text)
{
    for (char *cell = text; *cell; cell += *cell != '\0') {
        for (const char *end = closing_quote(cell); end && cell < end; cell++)
            if (*cell == '\r' || *cell == '\n')
                *cell = ' ';
        cell += strcspn(cell, ",;\t\r\n");
    }
}

/* In place. */
static struct row split(char *line, char separator)
{
    struct row row = {0};
    for (char *cell = line, *next; cell && row.count < MOST_COLUMNS; cell = next) {
        char *quote = closing_quote(cell += strspn(cell, " "));
        if ((next = strchr(quote ?: cell, separator)))
            *next++ = '\0';
        if (quote)
            *quote = '\0';
        row.cells[row.count++] = text_trim(cell + (quote != NULL));
    }
    return row;
}

static int find_column(const struct row *row, const regex_t *heading)
{
    for (int column = 0; column < row->count; column++) {
        char word[64] = "", *out = word;
        for (const char *c = row->cells[column]; *c && out < word + sizeof word - 1; c++)
            if (isalnum((unsigned char)*c))
                *out++ = (char)tolower((unsigned char)*c);
        if (regexec(heading, word, 0, NULL, 0) == 0)
            return column;
    }
    return -1;
}

static struct table read_headings(const char *line, const regex_t *patterns)
{
    for (const char *separator = ",;\t"; *separator; separator++) {
        AUTO_FREE char *copy = xstrdup(line);
        struct row row = split(copy, *separator);
        struct table table = {*separator};
        int found = 0;
        for (int role = 0; role < ROLES && row.count >= ROLES; role++)
            found += (table.columns[role] = find_column(&row, &patterns[role])) >= 0;
        if (found == ROLES)
            return table;
    }
    return (struct table){0};
}

/* A row without a far end is a free port, or a remark. */
static bool read_row(char *line, size_t number, const struct table *table, planned_cables *cables,
                     struct error *error)
{
    struct row row = split(line, table->separator);
    const char *cells[ROLES];
    for (int role = 0; role < ROLES; role++)
        cells[role] = table->columns[role] < row.count ? row.cells[table->columns[role]] : "";
    if (*cells[0] == '#' || (!*cells[2] && !*cells[3]))
        return true;
    if (!*cells[0] || !*cells[2])
        return FAIL(error, "line %zu: one end of the cable has no device", number);
    *LIST_ADD(cables) =
        (struct planned_cable){{{cells[0], cells[1]}, {cells[2], cells[3]}}, number};
    return true;
}

static bool read_table(char *rest, planned_cables *cables, struct error *error)
{
    struct table table = {0};
    regex_t patterns[ROLES];
    size_t number = 0;
    bool ok = true;
    join_cells_lines(rest);
    for (int role = 0; role < ROLES; role++)
        regcomp(&patterns[role], headings[role], REG_EXTENDED | REG_NOSUB);
    for (char *line; ok && (line = text_next_line(&rest));) {
        number++;
        struct table headed = read_headings(line, patterns); /* pasted tables repeat them */
        if (headed.separator)
            table = headed;
        else if (table.separator)
            ok = read_row(line, number, &table, cables, error);
    }
    for (int role = 0; role < ROLES; role++)
        regfree(&patterns[role]);
    return ok && (table.separator || FAIL(error, "no row has the headings of both ends, such as "
                                                 "StartDevice,StartPort,EndDevice,EndPort"));
}

/* "TYPE NAME" begins a system, and each "PORT -4x-50G-> TYPE NAME PORT" after it is a cable. */
static bool read_systems(char *rest, planned_cables *cables, struct error *error)
{
    const char *system = NULL;
    size_t number = 0;
    for (char *line; (line = text_next_line(&rest));) {
        char *words[6], *position;
        int count = 0;
        number++;
        line[strcspn(line, "#")] = '\0';
        while (count < 6 && (words[count] = strtok_r(count ? NULL : line, " \t", &position)))
            count++;
        if (count == 5 && text_ends_with(words[1], "->") && system)
            *LIST_ADD(cables) =
                (struct planned_cable){{{system, words[0]}, {words[3], words[4]}}, number};
        else if (count == 2 || (count > 2 && text_after(words[2], "CFG")))
            system = words[1];
        else if (count)
            return FAIL(error,
                        "line %zu: expected 'TYPE NAME', or after it 'PORT -> TYPE NAME PORT'",
                        number);
    }
    return true;
}

static bool is_topology_file(const char *text)
{
    regex_t cable;
    regcomp(&cable,
            "(^|\r)[ \t]*[[:alnum:]/_]+[ \t]+-([[:alnum:].-]*-)?>[ \t]+[^ ,;]+[ \t]+[^ ,;]+[ "
            "\t]+[[:alnum:]/_]+[ \t]*($|\r|#)",
            REG_EXTENDED | REG_NOSUB | REG_NEWLINE);
    bool matches = strstr(text, "->") && regexec(&cable, text, 0, NULL, 0) == 0;
    regfree(&cable);
    return matches;
}

bool plan_read(char *text, planned_cables *cables, struct error *error)
{
    return (is_topology_file(text) ? read_systems : read_table)(text, cables, error) &&
           (cables->count || FAIL(error, "it lists no cable"));
}
