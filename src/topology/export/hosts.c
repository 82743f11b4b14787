/* Which hosts an export has, what it calls them, and their domains. */
#include "formats.h"

void export_note_hosts(const struct export_job *job, struct hostlist *hosts, const char *what)
{
    AUTO_BUF struct buf list = {0};
    hostlist_compress(hosts, &list);
    if (hosts->count > 0)
        topo_note(job->notes, "%s %s: %.600s%s", text_count(hosts->count, "host").text, what,
                  buf_text(&list), list.size > 600 ? "..." : "");
}

/* Each alias leads from its host and, failing that, from either name without a domain. */
static json_t *index_aliases(const struct topo_export_options *options)
{
    json_t *index = json_object();
    for (int round = 0; round < 3; round++)
        LIST_EACH(alias, &options->aliases) {
            AUTO_FREE char *key = round == 2 ? xasprintf("=%s", alias->host)
                                             : host_key(round ? alias->host : alias->name);
            json_object_set_new(index, key, json_string(alias->name));
        }
    return index;
}

static char *exported_name(const struct export_job *job, const char *host)
{
    if (json_object_size(job->aliases)) {
        AUTO_FREE char *exact = xasprintf("=%s", host), *key = host_key(host);
        const json_t *name =
            json_object_get(job->aliases, exact) ?: json_object_get(job->aliases, key);
        if (name)
            return xstrdup(json_string_value(name));
    }
    return xmemdup(host, strcspn(host, job->options->short_names ? "." : ""));
}

/* A report may name a host with its DNS domain where the fabric does not. This has those by their
 * short names. */
static json_t *reports_by_short_name(const struct export_job *job)
{
    json_t *found = json_object(), *domain;
    const char *host;
    json_object_foreach(job->options->reported, host, domain) {
        AUTO_FREE char *name = xmemdup(host, strcspn(host, "."));
        if (job->topology && strchr(host, '.') && !topo_find_host(job->topology, host))
            json_object_set(found, name, domain);
    }
    return found;
}

static json_t *reported_domain(const struct export_job *job, const json_t *by_short_name,
                               const char *host)
{
    if (job->placement && json_object_size(job->placement->domains) == 0)
        return NULL;
    AUTO_FREE char *name = text_lower(host);
    json_t *reported = job->placement ? job->placement->domains : job->options->reported;
    json_t *domain = json_object_get(reported, name) ?: json_object_get(by_short_name, name);
    name[strcspn(name, ".")] = '\0';
    if (domain || job->placement || !reported || topo_find_host(job->topology, name))
        return domain;
    return json_object_get(reported, name);
}

void export_name_hosts(struct export_job *job)
{
    const struct topo_export_options *options = job->options;
    json_auto_t *by_short_name = reports_by_short_name(job);
    size_t count = job->placement ? job->placement->hosts.count : job->topology->hosts.count;
    job->aliases = index_aliases(options);
    job->originals = json_object();
    job->domains = json_object();
    for (size_t i = 0; i < count; i++) {
        const char *host =
            job->placement ? job->placement->hosts.items[i] : job->topology->hosts.items[i].name;
        const char *name = *LIST_ADD(&job->names) = exported_name(job, host);
        json_t *domain = json_object_get(options->domains, name)
                             ?: json_object_get(options->domains, host)
                                    ?: reported_domain(job, by_short_name, host);
        if (!text_equal(name, host))
            json_object_set_new(job->originals, name, json_string(host));
        if (json_is_string(domain))
            json_object_set(job->domains, name, domain);
    }
}

void export_job_free(struct export_job *job)
{
    hostlist_free(&job->names);
    json_decref(job->aliases);
    json_decref(job->originals);
    json_decref(job->domains);
}

const char *export_domain(const struct export_job *job, const char *host)
{
    return json_string_value(json_object_get(job->domains, host));
}

static bool admits(const struct hostlist *filter, const char *name)
{
    return !filter || filter->count == 0 || hostlist_contains(filter, name);
}

bool export_admits(const struct export_job *job, const struct hostlist *only, const char *host)
{
    AUTO_FREE char *name = exported_name(job, host);
    return admits(&job->options->hosts, name) && admits(only, name);
}

static int compare_entries(const void *a, const void *b)
{
    const char *const *x = *(const char **const *)a, *const *y = *(const char **const *)b;
    int order = hostlist_compare(*x, *y);
    return order ? order : (x > y) - (x < y);
}

/* Renaming can give two hosts one name, which a scheduler must see once. Lists what remains. */
static void drop_namesakes(const struct export_job *job, const char **names, struct hostlist *kept)
{
    LIST(const char **) entries = {0};
    AUTO_HOSTLIST struct hostlist repeated = {0};
    for (size_t i = 0; i < job->names.count; i++)
        if (names[i])
            *LIST_ADD(&entries) = &names[i];
    LIST_SORT(&entries, compare_entries);
    LIST_EACH(entry, &entries) {
        bool seen = kept->count > 0 && text_equal(kept->items[kept->count - 1], **entry);
        hostlist_add(seen ? &repeated : kept, **entry);
        if (seen)
            **entry = NULL;
    }
    free(entries.items);
    export_note_hosts(job, &repeated, "named more than once, and placed only once");
}

static void note_absent(const struct export_job *job, const struct hostlist *wanted,
                        const struct hostlist *found)
{
    AUTO_HOSTLIST struct hostlist absent = {0};
    LIST_EACH(name, wanted)
        if (!hostlist_contains(found, *name) && admits(&job->options->hosts, *name))
            hostlist_add(&absent, *name);
    export_note_hosts(job, &absent, "asked for but not on the fabric");
}

bool export_hierarchy(const struct export_job *job, const struct hostlist *only,
                      struct topo_hierarchy *hierarchy)
{
    AUTO_HOSTLIST struct hostlist kept = {0};
    AUTO_FREE const char **names = xcalloc(job->names.count + 1, sizeof(*names));
    for (size_t i = 0; i < job->names.count; i++)
        if (admits(&job->options->hosts, job->names.items[i]) && admits(only, job->names.items[i]))
            names[i] = job->names.items[i];
    drop_namesakes(job, names, &kept);
    note_absent(job, only && only->count > 0 ? only : &job->options->hosts, &kept);
    if (job->placement) {
        topo_placement_hierarchy(job->placement, names, hierarchy);
    } else {
        topo_hierarchy_build(job->topology, names, hierarchy, job->notes);
        export_keep_names(job, hierarchy);
    }
    if (hierarchy->leaves.count > 0)
        return true;
    if (job->names.count == 0)
        return FAIL(job->error, "no adapter on the fabric has a usable host name; run rdma-ndd on "
                                "the hosts, or give a node-name map");
    return FAIL(job->error, "none of the chosen hosts is cabled to a switch of this fabric");
}
