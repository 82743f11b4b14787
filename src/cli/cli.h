/* What every command of the CLI shares. A command is declared in its own file:
 * COMMAND(some_command) = {...}. Its help and its manual entry come from the declaration. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/base/registry.h"
#include "smwarden/config/config.h"
#include "smwarden/net/http_client.h"
#include "smwarden/opensm/key_files.h"

#include <glob.h>

enum {
    EXIT_USAGE = 2
};

struct flag {
    const char *name;  /* without the dashes */
    const char *value; /* such as "NAME"; NULL for a flag that takes none */
    const char *help;
};

enum command_group {
    GROUP_WATCH,
    GROUP_CONTROL,
    GROUP_SETUP,
    GROUP_TENANTS,
    GROUP_QOS,
    GROUP_TOPOLOGY,
    GROUP_LINKS,
    GROUPS
};

struct cli;

/* How --all makes one answer of the subnets' JSON. */
struct merging {
    void (*print)(const struct cli *cli, const json_t *answer);
    /* The answer has all their items of this list, each with its `cluster`, and the rest of each in
     * `rails`. With NULL it is an array of theirs. The others may be NULL too. */
    const char *list;
    double (*position)(const struct cli *cli, const json_t *item); /* the lowest comes first */
    size_t (*most)(const struct cli *cli);
    bool keeps_last; /* of those, if there are more */
};

struct command {
    const char *name;      /* one or two words */
    const char *arguments; /* such as "NAME [FILE]"; their number is checked against this */
    enum command_group group;
    const char *summary;         /* one line */
    const char *details;         /* a paragraph, or NULL */
    const struct flag *flags;    /* ends with a zeroed entry; may be NULL. --json is always there */
    int (*run)(struct cli *cli); /* returns the exit status */
    /* A command takes --all if it has one of these three. */
    enum {
        ALL_REFUSED,
        ALL_SIDE_BY_SIDE, /* each line follows its subnet's name */
        ALL_AS_IT_IS,     /* it names the subnet itself */
    } on_all;
    const struct merging *merging;
    /* Each of `rails` is connected to one subnet. */
    int (*run_on_all)(struct cli *cli, struct cli *rails, size_t count);
    int usage_status; /* for bad arguments, if not EXIT_USAGE */
};

#define COMMAND(variable)                 \
    static const struct command variable; \
    REGISTER(commands, variable);         \
    static const struct command variable

struct given_flag {
    const char *name, *value;
};

struct cli {
    const char *config_path, *node, *url, *token_file, *ca_file, *public_key_file;
    const char *token; /* in place of `token_file` */
    bool json;
    bool found_nothing; /* the subnet lacks what was asked for, which --all may find on another */
    char *base_url, *socket; /* once the daemon has been looked for */
    uint8_t *public_key;     /* that it must hold, or NULL */
    LIST(const char *) arguments;
    LIST(struct given_flag) flags; /* in order; a flag may repeat */
    struct config *config;         /* once cli_config has loaded it */
};

/* The flag's last value, "" for one that takes none, or NULL if it was not given. */
const char *cli_flag(const struct cli *cli, const char *name);
/* Prints "smwarden: ..." to standard error, or {"error": ...} under --json. Returns 1. */
int cli_fail(const struct cli *cli, const char *format, ...) PRINTF_LIKE(2);
/* The *.yaml files in a directory, and their number. The caller calls globfree. */
size_t cli_find_configs(const char *directory, glob_t *found);
/* The configuration with no member selected. The caller frees it. */
struct config *cli_load_config(const struct cli *cli, struct error *error);
/* The configuration, with this node's member selected. */
const struct config *cli_config(struct cli *cli, struct error *error);

/* Sends `call`, whose `url` is a path, to the daemon: to --url, else to the control socket, else
 * to the member's address. True for a 2xx answer. The caller frees result->body either way, and
 * result->error says what went wrong. */
bool cli_call(struct cli *cli, struct http_call call, struct http_result *result);
/* The same in JSON. Takes over `body`, which may be NULL. The caller owns the answer. `status`, if
 * not NULL, gets the HTTP status. */
json_t *cli_call_json(struct cli *cli, struct http_call call, json_t *body, long *status,
                      struct error *error);
/* cli_call_json, with the usual timeout. */
json_t *cli_request(struct cli *cli, const char *method, const char *path, json_t *body,
                    struct error *error);
/* Appends &NAME=VALUE, escaped, to a path that has a query already. Nothing if `value` is NULL. */
void cli_add_parameter(struct buf *url, const char *name, const char *value);
/* Takes over `task`, which may be NULL, and shows its progress. Returns it finished, or NULL. */
json_t *cli_follow_task(struct cli *cli, json_t *task, struct error *error);
/* POSTs an order, and follows its task. */
json_t *cli_await_task(struct cli *cli, const char *path, json_t *body, struct error *error);
/* cli_await_task, with the outcome printed. Returns the exit status. */
int cli_order(struct cli *cli, const char *path, json_t *body);

void cli_print_json(const json_t *value);
/* Prints the sentence, or {"text": ...} under --json. Returns 0. */
int cli_succeed(const struct cli *cli, const char *format, ...) PRINTF_LIKE(2);
/* Prints "smwarden: warning: ..." to standard error. */
void cli_warn(const char *format, ...) PRINTF_LIKE(1);
/* Where the user has chosen among subnets, adds -c to each command that `text` advises. The
 * caller frees the result. */
char *cli_aim_advice(const struct cli *cli, const char *text);
/* Shows on standard error what a long command is waiting for; NULL ends that. */
void cli_progress(const struct cli *cli, const char *text);

enum tone {
    TONE_PLAIN,
    TONE_GOOD,
    TONE_WARNING,
    TONE_BAD,
    TONE_STRONG
};
/* Prints text of any origin, padded to `width`, and in colour on a terminal only. */
void cli_put(enum tone tone, int width, const char *text);
/* The same, unpadded, and ends the line. */
void cli_put_line(enum tone tone, const char *text);

/* Appends the strings with commas, and then how many are left out. */
void cli_join(const json_t *strings, size_t most, struct buf *out);
/* A time in JSON as milliseconds, or zero. */
int64_t cli_time_at(const json_t *object, const char *key);
/* Appends all that has been written to a memfd. */
bool cli_read_back(int fd, struct buf *text, struct error *error);
/* From now on, failures and warnings name this subnet. cli_rail gives it, or "". */
void cli_speak_for(const char *rail);
const char *cli_rail(void);
/* Begins a line with the object's `cluster`, if it has one. */
void cli_put_rail(const json_t *object);

/* table.c: columns as wide as their cells, after one for the rail under --all. */
struct cli_cell {
    char *text;
    enum tone tone;
};

struct cli_table {
    LIST(struct cli_cell) cells;
    size_t columns;
    bool has_rails;
};

/* `headings` has commas between them. `cli` is NULL for a table that never has that column. */
struct cli_table cli_table_new(const struct cli *cli, const char *headings);
void cli_table_begin_row(struct cli_table *table, const json_t *item);
void cli_table_add(struct cli_table *table, enum tone tone, const char *format, ...) PRINTF_LIKE(3);
/* Frees it too. */
void cli_table_print(struct cli_table *table);

/* rails_read.c */
int cli_read_all(const struct cli *cli, const struct command *command, const glob_t *configs);
/* The `rails` of a merged answer, or else an array of the answer alone. The caller owns it. */
json_t *cli_rails_of(const json_t *answer);
/* A copy whose advice names that one of them. */
struct cli cli_aimed_at(const struct cli *cli, const json_t *rail);

/* The M_Keys with which this node's OpenSM runs, or would. The caller frees them. */
struct key_files cli_key_files(const struct config *config);
/* The file of --public-key; else the one beside the key of `config`, which may be NULL; else the
 * hosts' usual one. The caller frees it. */
char *cli_public_key_path(const struct cli *cli, const struct config *config);
/* Forgets the configuration and the daemon's address. */
void cli_disconnect(struct cli *cli);
int cli_run_on_all(struct cli *cli, const struct command *command);

/* doctor.c: the findings, by the daemon if it answers. */
json_t *cli_examine(struct cli *cli, struct error *error);

/* site.c */
/* Its changes, warnings and refusals. */
void cli_print_preview(const json_t *preview);
/* Whether a person at a terminal is to be asked before a change. */
bool cli_may_ask(const struct cli *cli);
/* Fails for a preview with refusals, unless the change is forced; or if that person says no. */
bool cli_agrees(const struct cli *cli, const json_t *preview, struct error *error);
/* Asks that person, if there is one. */
bool cli_confirms(const struct cli *cli, const char *statement, struct error *error);
/* Who gives the order, or NULL. */
const char *cli_user(void);
#define CHANGE_FLAGS                                          \
    {"dry-run", NULL, "Only say what would change."},         \
        {"yes", NULL, "Do not ask, even on a terminal."},     \
    {                                                         \
        "force", NULL, "Go ahead with what would be refused." \
    }

/* site_pull.c */
struct site;
struct replacing {
    const char *suffix; /* what was there is kept beside it, under this */
    json_t *paths;      /* gets those that change */
    bool only_lists;
    const struct buf *former_options; /* for the paths, if there is no opensm.conf; may be NULL */
};
/* `text` is NULL for a file that must not exist. `mode` is for a new one. */
bool cli_replace_file(const struct replacing *how, const char *path, const char *text, mode_t mode,
                      struct error *error);
/* This node's own OpenSM files, but for the options that differ from node to node. */
bool cli_replace_site(const struct replacing *how, const struct config *config,
                      const struct site *site, struct error *error);

/* status.c */
/* With the date, unless it is recent. */
struct short_text cli_local_time(int64_t wall_ms);
void cli_print_verdict(const json_t *status);
void cli_print_problems(const struct cli *cli, const json_t *status);

/* events.c */
/* Adds --since and --until to the query, read in this host's time zone. */
bool cli_add_period(const struct cli *cli, struct buf *url, struct error *error);
/* Warns of the members in the answer whose journals are missing from it, or begin too late. */
void cli_warn_of_gaps(const json_t *answer);

/* help.c */
extern const struct flag global_flags[];
void cli_describe(void);
const struct command *const *cli_commands(size_t *count);
void cli_print_help(void);
/* Lists the commands whose first word is `word`. */
void cli_print_group_help(const char *word);
void cli_print_command_help(const struct command *command);
