/* Providers are programs that print a placement. */
#include "topology.h"

#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/topology/read.h"

#define SITE_PROVIDERS CONFIG_DIRECTORY "/providers"

enum {
    PROVIDER_MS = 10 * 60 * 1000
};

/* The caller frees it. */
static char *find_provider(const char *name, struct error *error)
{
    if (strchr(name, '/'))
        return xstrdup(name);
    /* Topograph's name. */
    name = text_equal(name, "lambdai") ? "lambda" : name;
    AUTO_FREE char *of_site = xasprintf(SITE_PROVIDERS "/%s", name);
    AUTO_FREE char *ours = xasprintf("../lib/smwarden/providers/%s", name);
    char *found =
        file_exists(of_site) ? xstrdup(of_site) : file_beside_program((const char *[]){ours, NULL});
    if (found && text_is_name(name, HOSTLIST_LONGEST_NAME))
        return found;
    free(found);
    return FAIL_NULL(
        error,
        "there is no provider \"%.60s\"; choose netq, gcp, aws, oci, nebius, lambda or "
        "nscale, or put a program in " SITE_PROVIDERS,
        name);
}

char *cli_ask_provider(const struct cli *cli, const char *name, struct error *error)
{
    AUTO_HOSTLIST struct hostlist words = {0};
    CLEANUP(child_result_free) struct child_result result = {0};
    if (!(*LIST_ADD(&words) = find_provider(name, error)))
        return NULL;
    LIST_EACH(flag, &cli->flags)
        if (text_equal(flag->name, "provider-option"))
            *LIST_ADD(&words) = xasprintf("--%s", flag->value);
    *LIST_ADD(&words) = NULL;
    struct child_command command = {(const char *const *)words.items,
                                    (const char *[]){"PYTHONDONTWRITEBYTECODE=1", NULL},
                                    .timeout_ms = PROVIDER_MS, .output_limit = TOPO_LARGEST_FILE};
    bool ended = child_run(&command, &result, error);
    for (char *rest = result.errors.data, *line; rest && (line = text_next_line(&rest));) {
        text_make_printable(line);
        fprintf(stderr, "%s\n", line);
    }
    if (ended && result.status)
        error_set(error, "provider %s failed, with status %d", name, result.status);
    return ended && !result.status ? buf_take(&result.output) : NULL;
}
