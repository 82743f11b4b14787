/* --all: one command for every subnet that this host serves. */
#include "cli.h"

#include <stdio.h>

struct rail {
    struct cli cli; /* connected to this subnet alone */
    const char *member;
    bool was_drained;
};

struct rails {
    LIST(struct rail) list;
    json_t *outcomes;
};

/* Returns `ok`. */
static bool tell(struct rails *rails, const struct rail *rail, bool ok, const char *text)
{
    const char *name = rail->cli.config ? rail->cli.config->cluster : rail->cli.config_path;
    json_array_append_new(rails->outcomes, json_pack("{so so}", "cluster", json_text(name),
                                                     ok ? "text" : "error", json_text(text)));
    if (!rail->cli.json)
        (ok ? cli_succeed : cli_fail)(&rail->cli, "%s: %s", name, text);
    fflush(stdout);
    return ok;
}

static bool find_member(struct rails *rails, struct rail *rail)
{
    struct error error;
    const struct config *config = cli_config(&rail->cli, &error);
    if (!config)
        return tell(rails, rail, false, error.text);
    rail->member = rail->cli.arguments.count ? rail->cli.arguments.items[0]
                                             : config->members.items[config->self].name;
    return true;
}

static json_t *body_for(const struct rail *rail)
{
    return json_pack("{so sb}", "member", json_text(rail->member), "force",
                     cli_flag(&rail->cli, "force") != NULL);
}

static bool order(struct rails *rails, struct rail *rail, const char *path)
{
    struct error error;
    json_auto_t *task = cli_await_task(&rail->cli, path, body_for(rail), &error);
    return tell(rails, rail, text_equal(json_get_text(task, "state"), "done"),
                task ? json_get_text(task, "text") : error.text);
}

static bool would_drain(struct rails *rails, struct rail *rail)
{
    struct error error;
    long status;
    json_auto_t *answer =
        cli_call_json(&rail->cli, (struct http_call){.method = "POST", .url = "/v1/drain/check"},
                      body_for(rail), &status, &error);
    if (status == 404)
        error_set(&error, "its smwardend is too old for --all; restart it, or use -c");
    rail->was_drained = json_get_bool(answer, "drained");
    return answer || tell(rails, rail, false, error.text);
}

static bool drain_all(struct rails *rails)
{
    bool possible = true;
    LIST_EACH(rail, &rails->list)
        possible &= find_member(rails, rail) && would_drain(rails, rail);
    if (!possible) {
        fputs("smwarden: no subnet was drained\n", stderr);
        return false;
    }
    LIST_EACH(rail, &rails->list) {
        if (order(rails, rail, "/v1/drain"))
            continue;
        fputs("smwarden: undoing the drains that this command has begun\n", stderr);
        for (struct rail *begun = rails->list.items; begun <= rail; begun++)
            if (!begun->was_drained)
                order(rails, begun, "/v1/resume");
        return false;
    }
    return true;
}

/* Each subnet that gets its standby back is better off, whatever the others do. */
static bool resume_all(struct rails *rails)
{
    bool resumed = true;
    LIST_EACH(rail, &rails->list)
        resumed &= find_member(rails, rail) && order(rails, rail, "/v1/resume");
    return resumed;
}

static int order_all(const struct cli *cli, bool (*act)(struct rails *), const glob_t *configs)
{
    struct rails rails = {.outcomes = json_array()};
    for (size_t i = 0; i < configs->gl_pathc; i++) {
        struct rail *rail = LIST_ADD(&rails.list);
        rail->cli = *cli;
        rail->cli.config_path = configs->gl_pathv[i];
    }
    bool done = act(&rails);
    if (cli->json)
        cli_print_json(rails.outcomes);
    LIST_EACH(rail, &rails.list)
        cli_disconnect(&rail->cli);
    free(rails.list.items);
    json_decref(rails.outcomes);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_on_each(struct cli *cli, const struct command *command, const glob_t *configs)
{
    AUTO_FREE struct cli *rails = xcalloc(configs->gl_pathc, sizeof *rails);
    for (size_t i = 0; i < configs->gl_pathc; i++) {
        rails[i] = *cli;
        rails[i].config_path = configs->gl_pathv[i];
    }
    int status = command->run_on_all(cli, rails, configs->gl_pathc);
    for (size_t i = 0; i < configs->gl_pathc; i++)
        cli_disconnect(&rails[i]);
    return status;
}

int cli_run_on_all(struct cli *cli, const struct command *command)
{
    CLEANUP(globfree) glob_t found;
    const char *directory = cli->config_path ? cli->config_path : CONFIG_DIRECTORY;
    size_t count = cli_find_configs(directory, &found);
    bool reads = command->on_all || command->merging, drains = text_equal(command->name, "drain");
    if (cli->url || cli_flag(cli, "from"))
        return cli_fail(cli,
                        "--all asks this host's daemons, so it takes neither --url nor --from");
    if (!(command->run_on_all || reads || drains || text_equal(command->name, "resume")))
        return cli_fail(cli, "%s acts on one subnet, so it takes -c in place of --all",
                        command->name);
    if (!count)
        return cli_fail(cli, "--all needs a directory of *.yaml files, and %s is none", directory);
    if (command->run_on_all)
        return run_on_each(cli, command, &found);
    return reads ? cli_read_all(cli, command, &found)
                 : order_all(cli, drains ? drain_all : resume_all, &found);
}
