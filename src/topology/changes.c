#include "smwarden/base/hostlist.h"
#include "smwarden/topology/diff.h"

#define DIGEST_EXAMPLES 5
#define DIGEST_LONGEST_LIST 400

static const struct {
    const char *name, *one, *many, *verb;
} kinds[] = {
    [TOPO_SWITCH_REPLACED] = {"switch_replaced", "switch", "switches", "got replaced"},
    [TOPO_SWITCH_REMOVED] = {"switch_removed", "switch", "switches", "went"},
    [TOPO_SWITCH_ADDED] = {"switch_added", "switch", "switches", "came"},
    [TOPO_HOST_REMOVED] = {"host_removed", "host", "hosts", "went"},
    [TOPO_HOST_ADDED] = {"host_added", "host", "hosts", "came"},
    [TOPO_HOST_RENAMED] = {"host_renamed", "host", "hosts", "changed name"},
    [TOPO_ADAPTER_REPLACED] = {"adapter_replaced", "host", "hosts", "got another adapter"},
    [TOPO_LINK_REMOVED] = {"link_removed", "link", "links", "went down"},
    [TOPO_LINK_ADDED] = {"link_added", "link", "links", "came up"},
    [TOPO_LINK_DEGRADED] = {"link_degraded", "link", "links", "lost width or speed"},
    [TOPO_LINK_IMPROVED] = {"link_improved", "link", "links", "gained width or speed"},
    [TOPO_LID_CHANGED] = {"lid_changed", "port", "ports", "changed LID"},
    [TOPO_LINK_FLAPPING] = {"link_flapping", "link", "links", "flapped"},
    [TOPO_PORT_STUCK] = {"port_stuck", "link", "links", "did not become Active"},
    [TOPO_CABLE_MISSING] = {"cable_missing", "cable", "cables", "is missing"},
    [TOPO_CABLE_MISPLACED] = {"cable_misplaced", "cable", "cables", "is on a wrong port"},
    [TOPO_CABLE_EXTRA] = {"cable_extra", "cable", "cables", "is not in the plan"},
};

struct topo_change *topo_change_add(struct topo_changes *changes, enum topo_change_kind kind,
                                    char *subject, char *detail)
{
    struct topo_change *change = LIST_ADD(changes);
    *change = (struct topo_change){kind, subject, detail ? detail : xstrdup(""), false};
    return change;
}

static int compare_changes(const void *a, const void *b)
{
    const struct topo_change *x = a, *y = b;
    if (x->kind != y->kind)
        return (int)x->kind - (int)y->kind;
    int order = hostlist_compare(x->subject, y->subject);
    return order ? order : strcmp(x->detail, y->detail);
}

void topo_changes_sort(struct topo_changes *changes)
{
    LIST_SORT(changes, compare_changes);
}

const char *topo_change_name(enum topo_change_kind kind)
{
    return kinds[kind].name;
}

char *topo_change_text(const struct topo_change *change)
{
    return xasprintf("%s %s %s%s%s", kinds[change->kind].one, change->subject,
                     kinds[change->kind].verb, *change->detail ? ": " : "", change->detail);
}

char *topo_changes_digest(const struct topo_changes *changes, enum topo_change_kind kind)
{
    AUTO_HOSTLIST struct hostlist names = {0};
    AUTO_BUF struct buf list = {0};
    const struct topo_change *last = NULL;
    size_t count = 0;
    LIST_EACH(change, changes) {
        if (change->kind != kind || change->implied)
            continue;
        last = change;
        if (kind <= TOPO_HOST_ADDED)
            hostlist_add(&names, change->subject);
        else if (count < DIGEST_EXAMPLES)
            buf_printf(&list, "%s%s (%s)", count ? ", " : "", change->subject, change->detail);
        else if (count == DIGEST_EXAMPLES)
            buf_puts(&list, ", ...");
        count++;
    }
    if (count <= 1)
        return last ? topo_change_text(last) : NULL;
    hostlist_compress(&names, &list);
    return xasprintf("%zu %s %s: %.*s%s", count, kinds[kind].many, kinds[kind].verb,
                     DIGEST_LONGEST_LIST, buf_text(&list),
                     list.size > DIGEST_LONGEST_LIST ? "..." : "");
}

json_t *topo_changes_json(const struct topo_changes *changes, size_t most)
{
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(changes->count, most); i++) {
        const struct topo_change *change = &changes->items[i];
        AUTO_FREE char *text = topo_change_text(change);
        json_array_append_new(list, json_pack("{ss so so so sb}", "kind", kinds[change->kind].name,
                                              "subject", json_text(change->subject), "detail",
                                              json_text(change->detail), "text", json_text(text),
                                              "implied", change->implied));
    }
    return list;
}

void topo_changes_free(struct topo_changes *changes)
{
    LIST_EACH(change, changes) {
        free(change->subject);
        free(change->detail);
    }
    free(changes->items);
    *changes = (struct topo_changes){0};
}
