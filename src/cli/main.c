#include "cli.h"

#include <stdio.h>

struct parser {
    struct cli *cli;
    const struct command *command;
    const char *group; /* the first word of a command of two */
    char **next;
};

const char *cli_flag(const struct cli *cli, const char *name)
{
    const char *value = NULL;
    LIST_EACH(flag, &cli->flags)
        if (text_equal(flag->name, name))
            value = flag->value;
    return value;
}

static const struct flag *find_flag(const struct flag *flags, const char *name, size_t length)
{
    for (; flags && flags->name; flags++)
        if (strlen(flags->name) == length && strncmp(flags->name, name, length) == 0)
            return flags;
    return NULL;
}

static bool take_flag(struct parser *parser, const char *word, struct error *error)
{
    const char *name = text_equal(word, "-c")   ? "config"
                       : text_equal(word, "-h") ? "help"
                                                : word + 1 + (word[1] == '-');
    size_t length = strcspn(name, "=");
    const struct flag *flag =
        find_flag(parser->command ? parser->command->flags : NULL, name, length);
    flag = flag ? flag : find_flag(global_flags, name, length);
    if (!flag)
        return FAIL(error, "unknown option '%s'", word);
    const char *value = name[length]    ? name + length + 1
                        : !flag->value  ? ""
                        : *parser->next ? *parser->next++
                                        : NULL;
    if (!value || (name[length] && !flag->value))
        return FAIL(error, "--%s takes %s", flag->name, flag->value ? flag->value : "no value");
    *LIST_ADD(&parser->cli->flags) = (struct given_flag){flag->name, value};
    return true;
}

/* Lists the second words of the commands that begin with `word`. False if there are none. */
static bool list_group(const char *word, struct buf *choices)
{
    size_t count;
    const struct command *const *commands = cli_commands(&count);
    AUTO_FREE char *prefix = xasprintf("%s ", word);
    for (size_t i = 0; i < count; i++) {
        const char *second = text_after(commands[i]->name, prefix);
        if (second)
            buf_printf(choices, "%s%s", choices->size ? ", " : "", second);
    }
    return choices->size;
}

static bool refuse_group(const char *group, struct error *error)
{
    AUTO_BUF struct buf choices = {0};
    list_group(group, &choices);
    return FAIL(error, "'%s' is followed by one of: %s", group, choices.data);
}

static bool take_command(struct parser *parser, const char *word, struct error *error)
{
    size_t count, best = SIZE_MAX;
    const struct command *const *commands = cli_commands(&count);
    AUTO_FREE char *whole = parser->group ? xasprintf("%s %s", parser->group, word) : xstrdup(word),
                   *with_next = xasprintf("%s %s", word, *parser->next ? *parser->next : "");
    const char *nearest = "";
    for (size_t i = 0; i < count; i++) {
        const char *name = commands[i]->name;
        if (text_equal(name, whole)) {
            parser->command = commands[i];
            return true;
        }
        size_t distance = text_distance(strchr(name, ' ') ? with_next : word, name);
        nearest = distance < best ? name : nearest;
        best = MIN(best, distance);
    }
    if (parser->group)
        return refuse_group(parser->group, error);
    AUTO_BUF struct buf choices = {0};
    parser->group = list_group(word, &choices) ? word : NULL;
    return parser->group || FAIL(error, "unknown command '%s'; did you mean '%s'?", word, nearest);
}

static bool parse(struct parser *parser, struct error *error)
{
    for (bool options = true; *parser->next;) {
        const char *word = *parser->next++;
        bool taken = true;
        if (options && text_equal(word, "--"))
            options = false;
        else if (options && word[0] == '-' && word[1])
            taken = take_flag(parser, word, error);
        else if (parser->command)
            *LIST_ADD(&parser->cli->arguments) = word;
        else
            taken = text_equal(word, "help") ? take_flag(parser, "--help", error)
                                             : take_command(parser, word, error);
        if (!taken)
            return false;
    }
    return parser->command || !parser->group || refuse_group(parser->group, error);
}

static bool check_arguments(const struct command *command, size_t given, struct error *error)
{
    size_t least = 0, most = 0;
    const char *pattern = command->arguments ? command->arguments : "";
    for (const char *word = pattern; *word; word += strspn(word, " ")) {
        least += *word != '[';
        most++;
        word += strcspn(word, " ");
    }
    if (given >= least && (given <= most || strstr(pattern, "...")))
        return true;
    return FAIL(error, "%s takes %s", command->name, *pattern ? pattern : "no arguments");
}

static int run(struct cli *cli, char **words)
{
    struct parser parser = {.cli = cli, .next = words};
    struct error error;
    bool parsed = parse(&parser, &error);
    const struct command *command = parser.command;
    if (cli_flag(cli, "version"))
        return puts("smwarden " SMWARDEN_VERSION) < 0;
    if (cli_flag(cli, "help") || cli_flag(cli, "describe") || (parsed && !command)) {
        cli_flag(cli, "describe") ? cli_describe()
        : command                 ? cli_print_command_help(command)
        : parser.group            ? cli_print_group_help(parser.group)
                                  : cli_print_help();
        return *words ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (!parsed || !check_arguments(command, cli->arguments.count, &error)) {
        const char *topic = command ? command->name : parser.group;
        fprintf(stderr, "smwarden: %s\nSee: smwarden %s%s--help\n", error.text, topic ?: "",
                topic ? " " : "");
        return command && command->usage_status ? command->usage_status : EXIT_USAGE;
    }
    cli->config_path = cli_flag(cli, "config");
    cli->node = cli_flag(cli, "node");
    cli->url = cli_flag(cli, "url");
    cli->token_file = cli_flag(cli, "token-file");
    cli->ca_file = cli_flag(cli, "ca-file");
    cli->public_key_file = cli_flag(cli, "public-key");
    cli->json = cli_flag(cli, "json");
    return cli_flag(cli, "all") ? cli_run_on_all(cli, command) : command->run(cli);
}

int main(int argc, char **argv)
{
    struct cli cli = {0};
    int status = run(&cli, argv + 1);
    cli_disconnect(&cli);
    free(cli.arguments.items);
    free(cli.flags.items);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    perror("smwarden: standard output");
    return status ? status : EXIT_FAILURE;
}
