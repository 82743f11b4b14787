/* OpenSM opens the fabric to all if a ';' starts a line, so no edit leaves one there. */
#include "parts.h"

enum mark {
    KEPT,
    CUT,
    NO_MEMBER, /* stands for the word NONE */
};

struct cuts cuts_new(const char *text)
{
    return (struct cuts){text, xcalloc(strlen(text) + 1, 1)};
}

static void mark(struct cuts *cuts, size_t start, size_t end)
{
    memset(cuts->marks + start, CUT, end - start);
}

static bool is_passed_over(const struct cuts *cuts, size_t at)
{
    return cuts->text[at] != '\n' &&
           (cuts->marks[at] == CUT || cuts->text[at] == ' ' || cuts->text[at] == '\t');
}

static size_t next_kept(const struct cuts *cuts, size_t at)
{
    while (is_passed_over(cuts, at))
        at++;
    return at;
}

static void cut_host_comment(struct cuts *cuts, size_t from)
{
    size_t at = next_kept(cuts, from);
    if (text_after(cuts->text + at, HOST_COMMENT))
        mark(cuts, from, at + strcspn(cuts->text + at, "\n"));
}

/* Comments within it or after it stay, since they may be about anything. */
void cuts_add_definition(struct cuts *cuts, const struct definition *definition)
{
    for (size_t at = definition->start; at < definition->end;) {
        size_t end = MIN(at + strcspn(cuts->text + at, "#\n"), definition->end);
        mark(cuts, at, end);
        cut_host_comment(cuts, end);
        at = end + strcspn(cuts->text + end, "\n") + 1;
    }
    mark(cuts, definition->end, next_kept(cuts, definition->end));
}

void cuts_add_member(struct cuts *cuts, const struct partition_member *member)
{
    size_t after = next_kept(cuts, member->end), before = member->start;
    while (before && is_passed_over(cuts, before - 1))
        before--;
    if (cuts->text[after] == ',') {
        mark(cuts, member->start, next_kept(cuts, after + 1));
    } else if (before && cuts->text[before - 1] == ',') {
        mark(cuts, before - 1, member->end);
    } else {
        mark(cuts, member->start, member->end);
        cuts->marks[member->start] = cuts->text[after] == ';' ? NO_MEMBER : CUT;
    }
    /* As after the last member of "A,;". */
    after = next_kept(cuts, member->start);
    if (cuts->text[after] == ';' && (!before || cuts->text[before - 1] == '\n'))
        cuts->marks[member->start] = NO_MEMBER;
}

char *cuts_apply(struct cuts *cuts)
{
    struct buf out = {0};
    AUTO_FREE uint8_t *marks = cuts->marks;
    for (size_t at = 0; cuts->text[at];) {
        size_t line = out.size;
        bool is_touched = false;
        for (; cuts->text[at] && cuts->text[at] != '\n'; at++) {
            is_touched |= marks[at];
            buf_add(&out, marks[at] == NO_MEMBER ? "NONE" : cuts->text + at,
                    marks[at] == NO_MEMBER ? 4 : marks[at] == KEPT);
        }
        at += cuts->text[at] == '\n';
        if (is_touched && line + strspn(buf_text(&out) + line, " \t") == out.size)
            buf_truncate(&out, line);
        else
            buf_puts(&out, "\n");
    }
    return buf_take(&out);
}

/* The start of the line after the partition's last definition, if no other goes on there. */
static size_t find_place(const char *text, const struct partitions *partitions, uint16_t pkey)
{
    const struct definition *last = NULL;
    EACH_DEFINITION(definition, partitions, pkey)
        last = definition;
    const char *rest = last ? text + last->end + strspn(text + last->end, " \t") : "";
    return *rest == '#' || *rest == '\n' ? (size_t)(strchrnul(rest, '\n') - text) + 1
                                         : strlen(text);
}

void text_add_definitions(char **text, uint16_t pkey, const char *lines)
{
    AUTO_PARTITIONS struct partitions partitions;
    AUTO_FREE char *old =
        xasprintf("%s%s", *text, text_ends_with(*text, "\n") || !**text ? "" : "\n");
    partitions_parse("", old, &partitions, NULL);
    const struct definition *last =
        partitions_definition(&partitions, partitions.definitions.count);
    size_t at = find_place(old, &partitions, pkey);
    bool follows_open = !old[at] && last && !last->is_closed;
    free(*text);
    *text =
        xasprintf("%.*s%s%s%s", (int)at, old, follows_open ? "    NONE;\n" : "", lines, old + at);
}
