/* An inventory as bytes: a line of JSON that says where each view lies, and then the views in the
 * topology's JSON. */
#include "smwarden/base/fields.h"
#include "smwarden/inventory/inventory.h"
#include "smwarden/topology/json.h"
#include "smwarden/topology/locate.h"
#include "smwarden/topology/read.h"

enum {
    FORMAT = 1,
    MOST_CHANGES_LISTED = 200
};

static const struct field head_fields[] = {
    FIELD("settled", BOOL, struct inventory_head, settled),
    FIELD("accepted_ms", INT, struct inventory_head, accepted_ms),
    FIELD("accepted_all_ms", INT, struct inventory_head, accepted_all_ms),
    {0},
};

struct topology *inventory_view(const struct blob *inventory, enum inventory_view view)
{
    return inventory ? inventory_of(inventory)->views[view].graph : NULL;
}

const struct topo_node *inventory_find(const struct blob *inventory, uint64_t guid)
{
    const struct topo_node *node = NULL;
    for (enum inventory_view view = 0; view < VIEWS && !node; view++)
        node = inventory_view(inventory, view) ? topo_find(inventory_view(inventory, view), guid)
                                               : NULL;
    return node;
}

static void summarize(struct inventory *inventory)
{
    const struct topology *present = inventory->views[VIEW_PRESENT].graph,
                          *accepted = inventory->views[VIEW_ACCEPTED].graph ?: present;
    AUTO_CHANGES struct topo_changes changes = {0};
    struct topo_changes listed = {0};
    if (accepted != present)
        topo_diff(accepted, present, &changes);
    LIST_EACH(change, &changes)
        if (!change->implied)
            *LIST_ADD(&listed) = *change;
    json_auto_t *summary = topo_summary(present);
    const json_t *counts = json_object_get(summary, "counts");
    inventory->counts =
        (struct inventory_counts){present->hosts.count,
                                  json_get_int(counts, "adapters"),
                                  present->switches.count,
                                  json_get_int(counts, "links"),
                                  json_array_size(json_object_get(summary, "unnamed")),
                                  listed.count};
    json_object_update_new(summary,
                           json_pack("{sI so so so}", "differences", (json_int_t)listed.count,
                                     "changes", topo_changes_json(&listed, MOST_CHANGES_LISTED),
                                     "missing", topo_summarize_missing(accepted, present), "notes",
                                     topo_notes_json(&present->notes)));
    json_write(&inventory->summary, summary);
    free(listed.items);
}

static void free_inventory(void *value)
{
    struct inventory *inventory = value;
    for (enum inventory_view view = 0; view < VIEWS; view++)
        topo_free(inventory->views[view].graph);
    buf_free(&inventory->summary);
    free(inventory);
}

static struct inventory *attach(struct blob *blob)
{
    blob->free_value = free_inventory;
    return blob->value = xcalloc(1, sizeof(struct inventory));
}

/* Appends the graph's JSON to `body`, unless an earlier view has the same. */
static void add_view(struct view *views, enum inventory_view which, struct topology *graph,
                     const struct blob *old, struct buf *body)
{
    struct view *view = &views[which];
    *view = (struct view){graph, body->size};
    for (const struct view *earlier = views; earlier < view; earlier++)
        if (earlier->graph == graph) {
            *view = *earlier;
            return;
        }
    if (graph && graph == inventory_view(old, which))
        buf_add(body, old->data + inventory_of(old)->views[which].offset,
                inventory_of(old)->views[which].size);
    else if (graph)
        topo_json_write(graph, true, body);
    view->size = body->size - view->offset;
    for (const struct view *earlier = views; graph && earlier < view; earlier++)
        if (earlier->size == view->size &&
            memcmp(body->data + earlier->offset, body->data + view->offset, view->size) == 0) {
            buf_truncate(body, view->offset);
            *view = *earlier;
            return;
        }
}

struct blob *inventory_new(struct inventory_head head, struct topology *const graphs[VIEWS],
                           const struct blob *old)
{
    struct view views[VIEWS];
    AUTO_BUF struct buf body = {0}, text = {0};
    json_auto_t *first_line = fields_to_json(head_fields, &head), *places = json_array();
    for (enum inventory_view view = 0; view < VIEWS; view++) {
        add_view(views, view, graphs[view] && graphs[view]->nodes.count ? graphs[view] : NULL, old,
                 &body);
        json_array_append_new(places, json_pack("[II]", (json_int_t)views[view].offset,
                                                (json_int_t)views[view].size));
    }
    json_object_update_new(first_line, json_pack("{si sO}", "format", FORMAT, "views", places));
    json_write(&text, first_line);
    buf_puts(&text, "\n");
    size_t start = text.size;
    buf_add(&text, body.data, body.size);
    struct blob *blob = blob_new(&text);
    struct inventory *inventory = attach(blob);
    inventory->head = head;
    for (enum inventory_view view = 0; view < VIEWS; view++)
        inventory->views[view] = (struct view){topo_ref(views[view].graph),
                                               start + views[view].offset, views[view].size};
    summarize(inventory);
    return blob;
}

static bool decode_view(const struct blob *blob, struct view *view, struct error *error)
{
    if (!view->size)
        return true;
    for (const struct view *earlier = inventory_of(blob)->views; earlier < view; earlier++)
        if (earlier->offset == view->offset && earlier->size == view->size)
            return (view->graph = topo_ref(earlier->graph)) != NULL;
    AUTO_FREE char *text = xmemdup(blob->data + view->offset, view->size);
    view->graph = topo_parse(text, NULL, error);
    return view->graph != NULL;
}

bool inventory_decode(struct blob *blob, struct error *error)
{
    size_t start = strcspn(blob->data, "\n") + 1;
    json_auto_t *first_line = start < blob->size ? json_read(blob->data, start, NULL) : NULL;
    struct inventory *inventory = attach(blob);
    fields_from_json(head_fields, first_line, &inventory->head);
    for (enum inventory_view view = 0; view < VIEWS; view++) {
        const json_t *place = json_array_get(json_object_get(first_line, "views"), view);
        size_t offset = json_integer_value(json_array_get(place, 0)),
               size = json_integer_value(json_array_get(place, 1));
        bool is_required = view == VIEW_PRESENT || view == VIEW_CABLED;
        if (json_get_int(first_line, "format") != FORMAT || offset > blob->size - start ||
            size > blob->size - start - offset || (is_required && !size))
            return FAIL(error, "it is no inventory that this release can read");
        inventory->views[view] = (struct view){NULL, start + offset, size};
        if (!decode_view(blob, &inventory->views[view], error))
            return false;
    }
    summarize(inventory);
    return true;
}
