/* How walks and operators change the inventory. */
#include "smwarden/inventory/inventory.h"
#include "smwarden/topology/cabled.h"
#include "smwarden/topology/edit.h"
#include "smwarden/topology/json.h"
#include "smwarden/topology/locate.h"
#include "smwarden/topology/names.h"
#include "smwarden/topology/read.h"

/* With the names that the node-name map gives now, so that an edit of the map is no difference. */
static struct topology *accepted_with_names(const struct blob *old, const struct topology *present)
{
    struct topology *accepted = inventory_view(old, VIEW_ACCEPTED);
    bool renamed = false;
    LIST_EACH(node, &present->nodes) {
        const struct topo_node *same = accepted ? topo_find(accepted, (*node)->guid) : NULL;
        renamed |=
            same && (*node)->mapped_name && !text_equal(same->mapped_name, (*node)->mapped_name);
    }
    if (!old || !renamed)
        return topo_ref(accepted);
    const struct view *view = &inventory_of(old)->views[VIEW_ACCEPTED];
    AUTO_FREE char *text = xmemdup(old->data + view->offset, view->size);
    AUTO_NAME_MAP struct topo_name_map map = {0};
    topo_name_map_borrow(present, &map);
    return topo_parse(text, &map, NULL);
}

static bool is_present_in(const struct blob *old, const struct topology *present)
{
    const struct view *view = &inventory_of(old)->views[VIEW_PRESENT];
    AUTO_BUF struct buf text = {0};
    topo_json_write(present, true, &text);
    return text.size == view->size && memcmp(text.data, old->data + view->offset, text.size) == 0;
}

static struct blob *observe(const struct blob *old, const struct observation *seen,
                            const struct topology *also_absent)
{
    struct topology *present = seen->present;
    struct inventory_head head = old ? inventory_of(old)->head : (struct inventory_head){0};
    AUTO_TOPOLOGY struct topology *accepted =
        accepted_with_names(old, present) ?: topo_ref(seen->accept_if_first ? present : NULL);
    struct topo_past past = {inventory_view(old, VIEW_PRESENT),
                             {also_absent, inventory_view(old, VIEW_ABSENT)},
                             accepted};
    AUTO_TOPOLOGY struct topology *absent = topo_absent(present, &past, seen->wall_ms),
                                  *cabled = topo_cabled(inventory_view(old, VIEW_CABLED) ?: present,
                                                        present);
    head.settled = seen->settled;
    return inventory_new(head, (struct topology *[]){present, accepted, cabled, absent}, old);
}

struct blob *inventory_observe(struct blob *old, const struct observation *seen)
{
    if (old && !seen->settled && is_present_in(old, seen->present))
        return blob_ref(old);
    AUTO_BLOB struct blob *new = observe(old, seen, NULL);
    return blob_ref(blob_equal(new, old) ? old : new);
}

struct blob *inventory_merge(const struct blob *ours, const struct blob *newer)
{
    const struct inventory *mine = inventory_of(ours), *theirs = inventory_of(newer);
    if (mine->head.accepted_ms <= theirs->head.accepted_ms &&
        (inventory_view(newer, VIEW_ACCEPTED) || !inventory_view(ours, VIEW_ACCEPTED)))
        return mine->head.accepted_ms == theirs->head.accepted_ms ? blob_ref((struct blob *)newer)
                                                                  : NULL;
    /* With no time given, what only our walk had is not taken for having just gone. */
    struct observation seen = {inventory_view(newer, VIEW_PRESENT),
                               .settled = theirs->head.settled};
    return observe(ours, &seen, inventory_view(newer, VIEW_ABSENT));
}

/* Accepts the items in `base`, but for those that only `other` knows. So a host that came and went
 * without ever being accepted can still be taken out of the exports. */
static struct topology *accept_in(const struct topology *base, const struct topology *other,
                                  const struct topology *present, const struct hostlist *all,
                                  struct error *error)
{
    AUTO_HOSTLIST struct hostlist items = {0};
    LIST_EACH(item, all)
        if (topo_has_item(base, *item) || topo_has_item(present, *item) ||
            !topo_has_item(other, *item))
            hostlist_add(&items, *item);
    return topo_accept_items(base, present, items.items, items.count, error);
}

static bool accept_items(const struct blob *old, struct acceptance *acceptance,
                         struct topology **accepted, struct topology **cabled, struct error *error)
{
    const struct topology *present = inventory_view(old, VIEW_PRESENT),
                          *was_accepted = inventory_view(old, VIEW_ACCEPTED),
                          *was_cabled = inventory_view(old, VIEW_CABLED);
    if (!was_accepted)
        return FAIL(error, NONE_ACCEPTED);
    if (!(*accepted = accept_in(was_accepted, was_cabled, present, &acceptance->items, error)))
        return false;
    AUTO_TOPOLOGY struct topology *left =
        accept_in(was_cabled, was_accepted, present, &acceptance->items, NULL);
    *cabled = topo_cabled(left ?: was_cabled, present);
    topo_diff(was_accepted, *accepted, &acceptance->changes);
    if (!acceptance->changes.count)
        topo_diff(was_cabled, *cabled, &acceptance->changes);
    if (!acceptance->changes.count && !acceptance->even_if_same)
        return FAIL(error,
                    "that is accepted already. To accept one cable, name its port, as in SWITCH/3");
    return (*accepted)->nodes.count ||
           FAIL(error, "that would leave nothing; accept the whole fabric instead");
}

struct blob *inventory_accept(const struct blob *old, struct acceptance *acceptance,
                              struct error *error)
{
    struct topology *present = inventory_view(old, VIEW_PRESENT);
    struct inventory_head head = inventory_of(old)->head;
    AUTO_TOPOLOGY struct topology *accepted = NULL, *cabled = NULL;
    head.accepted_ms = MAX(head.accepted_ms + 1, acceptance->wall_ms);
    if (!acceptance->items.count) {
        head.accepted_all_ms = head.accepted_ms;
        accepted = topo_ref(present);
        cabled = topo_cabled(present, present);
    } else if (!accept_items(old, acceptance, &accepted, &cabled, error)) {
        return NULL;
    }
    struct topo_past past = {.absent = {inventory_view(old, VIEW_ABSENT)}, accepted};
    AUTO_TOPOLOGY struct topology *absent = topo_absent(present, &past, acceptance->wall_ms);
    return inventory_new(head, (struct topology *[]){present, accepted, cabled, absent}, old);
}

void inventory_compare(const struct blob *before, const struct blob *after,
                       struct topo_changes *changes)
{
    const struct topology *present = inventory_view(after, VIEW_PRESENT);
    AUTO_CHANGES struct topo_changes returned = {0};
    if (inventory_view(before, VIEW_ABSENT))
        topo_diff(inventory_view(before, VIEW_ABSENT), present, &returned);
    topo_diff(inventory_view(before, VIEW_PRESENT), present, changes);
    LIST_EACH(change, &returned) {
        bool is_of_switch =
            text_ends_with(change->subject, "/0"); /* which may have been there all along */
        if (change->kind == TOPO_LINK_DEGRADED ||
            (change->kind == TOPO_LID_CHANGED && !is_of_switch))
            topo_change_add(changes, change->kind, xstrdup(change->subject),
                            xstrdup(change->detail));
    }
    topo_changes_sort(changes);
}
