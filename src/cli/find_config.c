/* Finding the configuration, and this host's member in it. */
#include "cli.h"

#include "smwarden/base/file.h"
#include "smwarden/fabric/mad.h"

size_t cli_find_configs(const char *directory, glob_t *found)
{
    AUTO_FREE char *pattern = xasprintf("%s/*.yaml", directory);
    *found = (glob_t){0};
    glob(pattern, 0, NULL, found);
    return found->gl_pathc;
}

struct config *cli_load_config(const struct cli *cli, struct error *error)
{
    if (cli->config_path)
        return config_load(cli->config_path, error);
    CLEANUP(globfree) glob_t found;
    if (cli_find_configs(CONFIG_DIRECTORY, &found) <= 1 || file_exists(CONFIG_DEFAULT_PATH))
        return config_load(found.gl_pathc == 1 ? found.gl_pathv[0] : CONFIG_DEFAULT_PATH, error);
    AUTO_BUF struct buf choices = {0};
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *file = basename(found.gl_pathv[i]);
        buf_printf(&choices, "%s-c %.*s", i ? " or " : "", (int)(strlen(file) - strlen(".yaml")),
                   file);
    }
    return FAIL_NULL(error,
                     CONFIG_DIRECTORY " configures several subnets; choose one with %s. The "
                                      "commands that only read take --all, as do drain and resume",
                     choices.data);
}

/* A socket tells which member runs here without touching the adapter. */
static const char *member_with_socket(const struct config *config)
{
    const char *name = NULL;
    LIST_EACH(member, &config->members) {
        AUTO_FREE char *directory = config_fill_path(config, config->run_dir, member->name);
        AUTO_FREE char *path = xasprintf("%s/control.sock", directory);
        if (file_exists(path) && name)
            return NULL;
        name = file_exists(path) ? member->name : name;
    }
    return name;
}

const struct config *cli_config(struct cli *cli, struct error *error)
{
    if (cli->config)
        return cli->config;
    struct config *config = cli_load_config(cli, error);
    const char *name = !config || cli->node ? cli->node : member_with_socket(config);
    if (config && !name)
        name = config_local_member(config, mad_port_is_local, error);
    if (config && name && config_select(config, name, error))
        return cli->config = config;
    config_free(config);
    return NULL;
}
