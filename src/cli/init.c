/* smwarden init: a configuration for the subnet as it runs today. It sends no Set. */
#include "init.h"

#include "smwarden/base/file.h"
#include "smwarden/core/view.h"
#include "smwarden/net/key.h"
#include "smwarden/opensm/plugin.h"
#include "smwarden/opensm/site.h"

#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TOP_PRIORITY = 10
};

struct draft {
    const struct cli *cli;
    const char *cluster;
    char *path;
    char *options_name; /* of the opensm.conf to write beside it, or NULL if the site's will do */
    struct incumbent opensm;
    bool plugin_fits;
    struct mad_port *port;
    struct fabric_map *map;
    struct roster roster;
    struct rails rails;
    json_t *report;
};

static void draft_free(struct draft *draft)
{
    free(draft->path);
    free(draft->options_name);
    incumbent_free(&draft->opensm);
    map_unref(draft->map);
    mad_port_close(draft->port);
    free(draft->roster.list.items);
    rails_free(&draft->rails);
    json_decref(draft->report);
}

static void record(struct draft *draft, const char *list, json_t *item)
{
    json_array_append_new(json_object_get(draft->report, list), item);
}

/* Takes over `files`. With --cache-dir, the keys come from there instead. */
static bool walk(struct draft *draft, struct key_files files, struct error *error)
{
    AUTO_KEY_FILES struct key_files keys = files;
    if (cli_flag(draft->cli, "cache-dir")) {
        free(keys.directories[0]);
        free(keys.directories[1]);
        keys.directories[0] = xstrdup(cli_flag(draft->cli, "cache-dir"));
        keys.directories[1] = NULL;
    }
    draft->port = key_files_open_port(&keys, error);
    if (!draft->port)
        return false;
    draft->map = map_walk(draft->port, NULL);
    if (!draft->map || draft->map->ports.count < 2)
        return FAIL(error, "nothing answers on port " GUID_FORMAT "; check its link, and m_key%s",
                    keys.guid,
                    keys.per_port ? "; give a copy of the master's cache to --cache-dir" : "");
    return draft->map->whole || FAIL(error, "a switch stopped answering during the walk; retry");
}

static struct short_text describe(const struct candidate *candidate)
{
    struct short_text out = {"no SM answers"};
    if (candidate->answers)
        snprintf(out.text, sizeof out.text, "%s at priority %d", sm_state_name(candidate->state),
                 candidate->priority);
    return out;
}

/* A JSON string is a YAML string too. */
static void put_quoted(struct buf *yaml, const char *before, const char *value, const char *after)
{
    json_auto_t *string = json_text(value);
    AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    buf_printf(yaml, "%s%s%s", before, quoted, after);
}

static void put_members(struct draft *draft, struct buf *yaml)
{
    int priority = TOP_PRIORITY;
    buf_puts(yaml, "\n# Each address is on the management network, open for UDP and TCP.\n"
                   "members:\n");
    LIST_EACH(candidate, &draft->roster.list) {
        record(draft, candidate->member ? "members" : "strangers",
               json_pack("{ss so so ss}", "name", candidate->name, "address",
                         json_text(candidate->address), "port_guid", json_guid(candidate->guid),
                         "found", describe(candidate).text));
        if (!candidate->member)
            continue;
        put_quoted(yaml, "  - {name: ", candidate->name, ", ");
        put_quoted(yaml, "address: ", candidate->address, ", ");
        buf_printf(yaml, "port_guid: \"" GUID_FORMAT "\", priority: %d}\n", candidate->guid,
                   priority--);
    }
}

/* By its whole path, so that a copy of the file means the same, as where Ansible validates one. */
static void put_file_beside(const struct draft *draft, const char *key, const char *name,
                            struct buf *yaml)
{
    AUTO_FREE char *here = *draft->path == '/' ? NULL : getcwd(NULL, 0),
                   *file = xasprintf("%s%s%s", here ?: "", here ? "/" : "", draft->path),
                   *path = xasprintf("%s/%s", dirname(file), name);
    put_quoted(yaml, key, path, "\n");
}

/* Beside another subnet, the keys that it has in force, which the hosts trust already. After a
 * rotation, cluster.key is the retired one. */
static void put_keys(const struct draft *draft, struct buf *yaml)
{
    if (!draft->rails.list.count) {
        put_file_beside(draft, "key_file: ", "cluster.key", yaml);
        return;
    }
    const struct config *first = draft->rails.list.items[0];
    put_quoted(yaml, "key_file: ", first->key_file, "\n");
    if (first->second_key_file)
        put_quoted(yaml, "second_key_file: ", first->second_key_file, "\n");
}

static void put_yaml(struct draft *draft, struct buf *yaml)
{
    const struct incumbent *opensm = &draft->opensm;
    const char *state_dir = cli_flag(draft->cli, "state-dir"),
               *run_dir = cli_flag(draft->cli, "run-dir");
    buf_puts(yaml, "# One file serves every member. smwarden.yaml(5) lists every key.\n");
    put_quoted(yaml, "cluster: ", draft->cluster, "\n");
    put_keys(draft, yaml);
    if (state_dir)
        put_quoted(yaml, "state_dir: ", state_dir, "\n");
    if (run_dir)
        put_quoted(yaml, "run_dir: ", run_dir, "\n");
    buf_puts(yaml, "\n# Changes nothing. Set it to manage on each node as you convert it.\n"
                   "mode: observe\n");
    put_members(draft, yaml);
    put_quoted(yaml, "\nopensm:\n  binary: ", opensm->binary, "\n");
    if (draft->options_name)
        put_file_beside(draft, "  config: ", draft->options_name, yaml);
    else if (opensm->config)
        put_quoted(yaml, "  config: ", opensm->config, "\n");
    if (opensm_options_flag(&opensm->options, "m_key_per_port", false))
        put_quoted(yaml, "  cache_dir: ", opensm->cache_dir, "\n");
}

/* The site's file with OpenSM's arguments added; empty if they add nothing. */
static void put_options(const struct incumbent *opensm, struct buf *out)
{
    AUTO_BUF struct buf added = {0};
    LIST_EACH(option, &opensm->launch.options.list)
        if (!text_equal(option->name, "sm_priority"))
            buf_printf(&added, "%s %s\n", option->name, option->value);
    if (added.size)
        buf_printf(out, "%s\n# From OpenSM's arguments, by smwarden init\n%s",
                   buf_text(&opensm->config_text), added.data);
}

static bool is_free(const char *path, struct error *error)
{
    return !file_exists(path) || FAIL(error, "%s exists, and init overwrites nothing", path);
}

static bool write_new(struct draft *draft, const char *path, const struct buf *text, mode_t mode,
                      struct error *error)
{
    record(draft, "wrote", json_text(path));
    return is_free(path, error) && dir_create_for(path, 0755, error) &&
           file_write(path, text->data, text->size, mode, error);
}

static bool write_key(struct draft *draft, const char *path, struct error *error)
{
    if (file_exists(path)) {
        record(draft, "notes", json_textf("the cluster key is %s, which was there already", path));
        return true;
    }
    record(draft, "wrote", json_text(path));
    return dir_create_for(path, 0755, error) && key_generate(path, error);
}

static const char *own_name(const struct draft *draft)
{
    LIST_EACH(candidate, &draft->roster.list)
        if (candidate->guid == draft->opensm.guid)
            return candidate->name;
    return "";
}

static struct cache_source choose_cache(const struct cli *cli, const char *fallback)
{
    const char *given = cli_flag(cli, "cache-dir");
    return (struct cache_source){given ? given : fallback, given != NULL};
}

/* smwarden.yaml comes last, so that a failed run can be repeated. */
static bool write_all(struct draft *draft, struct error *error)
{
    AUTO_BUF struct buf yaml = {0}, options = {0};
    AUTO_SITE struct site site = {0};
    put_options(&draft->opensm, &options);
    draft->options_name = options.size ? xasprintf("%s.opensm.conf", draft->cluster) : NULL;
    draft->plugin_fits = plugin_fits(draft->opensm.binary);
    put_yaml(draft, &yaml);
    AUTO_CONFIG struct config *config = config_parse(draft->path, yaml.data, error);
    if (!config || !config_select(config, own_name(draft), error))
        return FAIL(error, "the configuration would be invalid: %s", error->text);
    if (!rails_check(&draft->rails, config, error))
        return false;
    if (options.size && !write_new(draft, config->opensm.config, &options, 0600, error))
        return false;
    if (site_read_offline(config, &site, NULL, error) &&
        import_cache(draft->map, choose_cache(draft->cli, draft->opensm.cache_dir),
                     config->state_dir, draft->report, error) &&
        write_key(draft, config->key_file, error) &&
        write_new(draft, draft->path, &yaml, 0644, error))
        return true;
    if (options.size)
        unlink(config->opensm.config);
    return false;
}

static void add_notes(struct draft *draft)
{
    const struct candidate *first = draft->roster.list.items;
    if (!draft->opensm.pid)
        record(draft, "notes",
               json_string("no OpenSM runs on this port, so its service's defaults were read"));
    if (first && first->answers && first->state == SM_MASTER && first->guid != draft->opensm.guid)
        record(draft, "notes",
               json_textf("the master is " GUID_FORMAT ", and only it knows the LIDs of absent "
                          "hosts; give a copy of its cache to init --lids-only --cache-dir DIR",
                          first->guid));
    if (!draft->plugin_fits)
        record(draft, "notes",
               json_string("routes will not be kept, since no smwarden-opensm-plugin for this "
                           "OpenSM is installed"));
    if (json_array_size(json_object_get(draft->report, "members")) < 2)
        record(draft, "notes", json_string("failover needs a second member; add one to the file"));
}

static bool write_configuration(struct draft *draft, struct error *error)
{
    const struct cli *cli = draft->cli;
    struct incumbent *opensm = &draft->opensm;
    bool named = cli->config_path && config_is_subnet_name(cli->config_path);
    draft->cluster = cli_flag(cli, "cluster") ?: named ? cli->config_path : "rail0";
    if (!text_is_name(draft->cluster, 63))
        return FAIL(error, "--cluster takes up to 63 letters, digits, '.', '_' and '-'");
    draft->path = cli->config_path ? config_path(cli->config_path)
                                   : xasprintf(CONFIG_DIRECTORY "/%s.yaml", draft->cluster);
    rails_load(draft->path, &draft->rails, json_object_get(draft->report, "notes"));
    draft->roster.port = rails_free_port(&draft->rails);
    if (!is_free(draft->path, error) || !incumbent_find(cli, opensm, error) ||
        (opensm->config &&
         !opensm_conf_check(opensm->config, buf_text(&opensm->config_text), error)) ||
        !walk(draft, key_files_in(opensm->cache_dir, opensm->guid, &opensm->options), error) ||
        !roster_build(cli, draft->port, draft->map, &draft->roster, error) ||
        !write_all(draft, error))
        return false;
    add_notes(draft);
    return true;
}

static bool refresh_lids(struct cli *cli, struct draft *draft, struct error *error)
{
    const struct config *config = cli_config(cli, error);
    return config && walk(draft, cli_key_files(config), error) &&
           import_cache(draft->map, choose_cache(cli, NULL), config->state_dir, draft->report,
                        error);
}

static void print_line(const char *label, const char *text)
{
    cli_put(TONE_STRONG, 10, label);
    cli_put_line(TONE_PLAIN, text);
}

static void print_list(const json_t *list, const char *label)
{
    JSON_EACH(item, list) {
        const char *address = json_get_text(item, "address");
        AUTO_FREE char *text = json_is_string(item)
                                   ? xstrdup(json_string_value(item))
                                   : xasprintf("%s %s%s%s: %s", json_get_text(item, "port_guid"),
                                               json_get_text(item, "name"), *address ? " at " : "",
                                               address, json_get_text(item, "found"));
        print_line(label, text);
    }
}

static void print_report(const json_t *report)
{
    const json_t *lids = json_object_get(report, "lids");
    AUTO_FREE char *text = xasprintf("%s on the fabric and %s, in %s/guid2lid",
                                     text_count(json_get_int(lids, "live"), "port").text,
                                     text_count(json_get_int(lids, "absent"), "absent one").text,
                                     json_get_text(lids, "state_dir"));
    print_list(json_object_get(report, "members"), "Member");
    print_list(json_object_get(report, "strangers"), "Stranger");
    print_line("LIDs", text);
    print_list(json_object_get(report, "copied"), "Imported");
    print_list(json_object_get(report, "wrote"), "Wrote");
    print_list(json_object_get(report, "notes"), "Note");
    if (json_array_size(json_object_get(report, "wrote")))
        print_line("Next",
                   "check the members, copy the files under Wrote to each, and start smwardend");
}

static int run(struct cli *cli)
{
    struct error error;
    CLEANUP(draft_free)
    struct draft draft = {.cli = cli,
                          .report = json_pack("{s[] s[] s[] s[] s[]}", "members", "strangers",
                                              "copied", "wrote", "notes")};
    const char *cache_dir = cli_flag(cli, "cache-dir");
    AUTO_FREE char *lids = cache_dir ? xasprintf("%s/guid2lid", cache_dir) : NULL;
    if (lids && !file_exists(lids))
        return cli_fail(cli, "--cache-dir: there is no %s", lids);
    if (!(cli_flag(cli, "lids-only") ? refresh_lids(cli, &draft, &error)
                                     : write_configuration(&draft, &error)))
        return cli_fail(cli, "%s", error.text);
    cli->json ? cli_print_json(draft.report) : print_report(draft.report);
    return EXIT_SUCCESS;
}

COMMAND(init_command) = {
    .name = "init",
    .group = GROUP_SETUP,
    .run = run,
    .summary = "Write a configuration from the live fabric and the running OpenSM.",
    .details = "Best run on the master. Writes /etc/smwarden/CLUSTER.yaml, or the file that -c "
               "names, in observe mode; a cluster key, unless one is there; OpenSM's arguments, "
               "as an opensm.conf; and the fabric's LIDs. Beside other subnets it takes a free "
               "port number, and their key. It changes nothing on the fabric, and "
               "none of OpenSM's files.",
    .flags = (const struct flag[]){
        {"cluster", "NAME", "The subnet's name; the default is the name given to -c, or rail0."},
        {"guid", "GUID", "This node's port, where it has several."},
        {"member", "NAME[,ADDRESS[,GUID]]",
         "A member; repeat it. The default is every SM on a host, at its host name."},
        {"opensm-config", "FILE", "Read this opensm.conf instead of the one that OpenSM does."},
        {"defaults", "FILE",
         "Read if no OpenSM runs; the default is /etc/default/opensm or /etc/sysconfig/opensm."},
        {"cache-dir", "DIR", "Where guid2lid and guid2mkey are, or a copy of the master's."},
        {"state-dir", "DIR", "The state_dir to configure."},
        {"run-dir", "DIR", "The run_dir to configure."},
        {"force", NULL, "Leave out arguments of OpenSM that init does not know."},
        {"lids-only", NULL, "Keep the configuration, and bring this node's LIDs up to date."},
        {0}}};
