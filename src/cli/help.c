#include "cli.h"
#include "smwarden/net/key.h"

#include <stdio.h>

enum {
    WIDTH = 80,
    FLAG_COLUMN = 24
};

REGISTRY(commands, struct command);

const struct flag global_flags[] = {
    {"config", "FILE",
     "The configuration; also -c. A name such as rail1 means /etc/smwarden/rail1.yaml. The default "
     "is the one *.yaml there."},
    {"node", "NAME", "Which member to talk to. The default is the one on this host."},
    {"url", "URL", "Talk to a member over the network, and read no configuration."},
    {"token-file", "FILE",
     "A token, as `smwarden token` makes. The default is $SMWARDEN_TOKEN. With one, HTTPS is used, "
     "whatever the URL says."},
    {"public-key", "FILE",
     "Use HTTPS, and verify the member by this public half of the cluster key. The default "
     "is " PUBLIC_KEY_DEFAULT_PATH "."},
    {"ca-file", "FILE", "Use HTTPS, and verify the member by these certificates instead."},
    {"all", NULL,
     "Give one answer, or a drain, resume or tenant order, for each *.yaml in /etc/smwarden, or in "
     "the directory "
     "given to -c."},
    {"json", NULL, "Print JSON."},
    {"describe", NULL, "Print every command and configuration key as JSON."},
    {"help", NULL, "Show help; also -h."},
    {"version", NULL, "Show the version."},
    {0},
};

static const char *const group_titles[GROUPS] = {
    "Watching", "Moving the role", "Setting up", "Tenants", "QoS", "Topology", "Links"};

static int compare_commands(const void *a, const void *b)
{
    const struct command *first = *(const struct command *const *)a,
                         *second = *(const struct command *const *)b;
    return first->group != second->group ? (int)first->group - (int)second->group
                                         : strcmp(first->name, second->name);
}

const struct command *const *cli_commands(size_t *count)
{
    static LIST(const struct command *) sorted;
    if (!sorted.count) {
        REGISTRY_EACH(entry, commands)
            *LIST_ADD(&sorted) = *entry;
        LIST_SORT(&sorted, compare_commands);
    }
    *count = sorted.count;
    return sorted.items;
}

/* The cursor is at `column`, and further lines start at `indent`. */
static void wrap(const char *text, int column, int indent)
{
    for (bool first = true; *(text += strspn(text, " ")); first = false) {
        int length = (int)strcspn(text, " ");
        if (column < indent && first)
            column += printf("%*s", indent - column, "");
        else if (column + 1 + length > WIDTH || (first && column > indent))
            column = printf("\n%*s", indent, "") - 1;
        else if (!first)
            column += printf(" ");
        column += printf("%.*s", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_flags(const struct flag *flags)
{
    for (; flags && flags->name; flags++)
        wrap(flags->help, printf("  --%s %s ", flags->name, flags->value ? flags->value : ""),
             FLAG_COLUMN);
}

static void print_summary(const struct command *command)
{
    wrap(command->summary,
         printf("  %s %s ", command->name, command->arguments ? command->arguments : ""),
         FLAG_COLUMN);
}

void cli_print_group_help(const char *word)
{
    size_t count;
    const struct command *const *commands = cli_commands(&count);
    AUTO_FREE char *prefix = xasprintf("%s ", word);
    printf("usage: smwarden %s COMMAND [OPTIONS]\n\n", word);
    for (size_t i = 0; i < count; i++)
        if (text_after(commands[i]->name, prefix))
            print_summary(commands[i]);
    printf("\nEach has its own help: smwarden %s COMMAND --help\n", word);
}

void cli_print_help(void)
{
    size_t count;
    const struct command *const *commands = cli_commands(&count);
    puts("usage: smwarden [-c FILE|RAIL] [--node NAME] [--url URL] COMMAND [--json]");
    for (size_t i = 0; i < count; i++) {
        if (!i || commands[i]->group != commands[i - 1]->group)
            printf("\n%s:\n", group_titles[commands[i]->group]);
        print_summary(commands[i]);
    }
    puts("\nOptions:");
    print_flags(global_flags);
}

void cli_print_command_help(const struct command *command)
{
    printf("usage: smwarden %s%s%s [OPTIONS]\n\n", command->name, command->arguments ? " " : "",
           command->arguments ? command->arguments : "");
    wrap(command->summary, 0, 0);
    if (command->details)
        wrap(command->details, 0, 0);
    putchar('\n');
    print_flags(command->flags);
    print_flags((const struct flag[]){{"json", NULL, "Print JSON."}, {0}});
}

static json_t *describe_flags(const struct flag *flags)
{
    json_t *list = json_array();
    for (; flags && flags->name; flags++)
        json_array_append_new(list, json_pack("{ss ss? ss?}", "name", flags->name, "value",
                                              flags->value, "help", flags->help));
    return list;
}

static json_t *describe_range(const struct option_spec *option)
{
    AUTO_BUF struct buf text = {0};
    for (const char *const *choice = option->choices; choice && *choice; choice++)
        buf_printf(&text, "%s%s", text.size ? ", " : "", *choice);
    if (option->type == OPTION_INT || option->type == OPTION_LIST)
        buf_printf(&text, "%" PRId64 " to %" PRId64 "%s", option->min, option->max,
                   option->type == OPTION_LIST ? " items" : "");
    if (option->type == OPTION_DURATION)
        buf_printf(&text, "%s to %s", text_duration(option->min).text,
                   text_duration(option->max).text);
    return json_text(text.data);
}

static void describe_options(json_t *list, const struct option_spec *option, const char *prefix)
{
    static const char *const types[] = {[OPTION_TEXT] = "text",
                                        [OPTION_NAME] = "name",
                                        [OPTION_PATH] = "path",
                                        [OPTION_ADDRESS] = "HOST:PORT",
                                        [OPTION_INT] = "number",
                                        [OPTION_BOOL] = "true or false",
                                        [OPTION_TOGGLE] = "auto, true or false",
                                        [OPTION_DURATION] = "duration",
                                        [OPTION_GUID] = "GUID",
                                        [OPTION_CHOICE] = "choice",
                                        [OPTION_TEXTS] = "list of texts",
                                        [OPTION_PAIRS] = "mapping",
                                        [OPTION_LIST] = "list"};
    for (; option->key; option++) {
        AUTO_FREE char *key = xasprintf("%s%s", prefix, option->key),
                       *inner = xasprintf("%s[].", key);
        json_array_append_new(list, json_pack("{ss ss sb ss? so ss?}", "key", key, "type",
                                              types[option->type], "required", option->required,
                                              "default", option->fallback, "range",
                                              describe_range(option), "help", option->help));
        if (option->items)
            describe_options(list, option->items, inner);
    }
}

void cli_describe(void)
{
    size_t count;
    const struct command *const *commands = cli_commands(&count);
    json_t *list = json_array(), *options = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_pack("{ss ss? ss ss ss? so}", "name", commands[i]->name,
                                              "arguments", commands[i]->arguments, "group",
                                              group_titles[commands[i]->group], "summary",
                                              commands[i]->summary, "details", commands[i]->details,
                                              "flags", describe_flags(commands[i]->flags)));
    for (const struct option_spec *const *table = config_options; *table; table++)
        describe_options(options, *table, "");
    json_auto_t *all = json_pack("{so so so}", "flags", describe_flags(global_flags), "commands",
                                 list, "options", options);
    cli_print_json(all);
}
