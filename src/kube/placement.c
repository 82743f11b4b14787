#include "placement.h"

#include "parts.h"
#include "smwarden/kube/node.h"

static void on_change(void *context)
{
    struct placement *placement = context;
    LIST_EACH(pass, &placement->passes)
        pass_request(*pass);
}

static json_t *reduce(const json_t *node, void *context)
{
    const struct placement *placement = context;
    return node_reduce(node, &placement->kube->options);
}

void placement_add(struct placement *placement, struct pass *pass, const char *part,
                   callback_fn *compare, void *context)
{
    *pass = (struct pass){placement->kube, part, compare, context};
    pass_start(pass);
    *LIST_ADD(&placement->passes) = pass;
}

json_t *placement_nodes(const struct placement *placement)
{
    return placement->view.hosts ? mirror_items(placement->nodes) : NULL;
}

json_t *placement_host(const struct placement *placement, const char *node)
{
    const json_t *known = json_object_get(placement_nodes(placement), node);
    return known ? fabric_view_find(&placement->view, node, json_get_text(known, "instance"))
                 : NULL;
}

void placement_patch_node(struct placement *placement, struct pass *pass, const char *node,
                          const json_t *patch)
{
    if (!json_object_size(patch))
        return;
    AUTO_FREE char *path = xasprintf("/api/v1/nodes/%s?fieldManager=smwarden", node);
    pass_write(pass, &(struct api_request){"PATCH", path, MERGE_PATCH, patch}, placement->nodes);
}

void placement_start(struct kube *kube)
{
    const struct kube_options *options = &kube->options;
    if (!options->labels && !options->taint_effect && !options->domains &&
        !options->nfd_namespace && !options->slinky)
        return;
    struct placement *placement = xcalloc(1, sizeof *placement);
    placement->kube = kube;
    placement->nodes =
        mirror_start(kube, &(struct mirror_options){"node-watch", "/api/v1/nodes",
                                                    options->node_selector, .reduce = reduce,
                                                    .changed = on_change, .context = placement});
    fabric_follow(kube, &placement->view, on_change, placement);
    if (options->labels)
        labels_start(placement);
    /* Also once tainting has been turned off, to take back what is left of it. */
    if (options->labels || options->taint_effect)
        taints_start(placement);
    if (options->domains)
        domains_start(placement);
    if (options->nfd_namespace)
        nfd_start(placement);
    if (options->slinky)
        slinky_start(placement);
}
