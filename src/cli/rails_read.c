/* --all for the commands that only read. Each subnet is asked by a process of its own, so one that
 * is silent delays no other, and no command need know of the rest. */
#include "cli.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_NOT_FOUND = 100
};

struct reader {
    struct short_text name;
    const char *config_path;
    pid_t pid;
    int output, errors, status;
};

typedef LIST(struct reader) readers;

static struct short_text name_of(struct cli rail)
{
    AUTO_CONFIG struct config *config = cli_load_config(&rail, NULL);
    struct short_text name;
    TEXT_COPY(name.text, config ? config->cluster : basename(rail.config_path));
    return name;
}

static _Noreturn void run_reader(struct cli *rail, const struct command *command,
                                 const struct reader *reader)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (!cli_flag(rail, "follow")) {
        dup2(reader->output, STDOUT_FILENO);
        dup2(reader->errors, STDERR_FILENO);
        rail->json |= command->merging != NULL;
    }
    rail->config_path = reader->config_path;
    cli_speak_for(reader->name.text);
    int status = command->run(rail);
    fflush(stdout);
    _exit(status && rail->found_nothing ? EXIT_NOT_FOUND : status);
}

static bool start_reader(const struct cli *cli, const struct command *command, const char *path,
                         struct reader *reader)
{
    struct cli rail = *cli;
    rail.config_path = path;
    *reader = (struct reader){name_of(rail), path, -1, memfd_create("output", MFD_CLOEXEC),
                              memfd_create("errors", MFD_CLOEXEC)};
    if (reader->output >= 0 && reader->errors >= 0)
        reader->pid = fork();
    if (reader->pid == 0)
        run_reader(&rail, command, reader);
    return reader->pid > 0;
}

static struct buf take(int fd)
{
    struct buf text = {0};
    cli_read_back(fd, &text, NULL);
    close(fd);
    return text;
}

/* What is on one subnet need not be on the others. */
static int await_readers(readers *all)
{
    bool any_found = false;
    int worst = 0;
    LIST_EACH(reader, all) {
        int status = 0;
        waitpid(reader->pid, &status, 0);
        reader->status = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
        any_found |= reader->status == EXIT_SUCCESS;
    }
    LIST_EACH(reader, all) {
        AUTO_BUF struct buf errors = take(reader->errors);
        if (reader->status == EXIT_NOT_FOUND && any_found)
            continue;
        fputs(buf_text(&errors), stderr);
        reader->status = reader->status == EXIT_NOT_FOUND ? EXIT_FAILURE : reader->status;
        /* For a monitor, critical (2) is worse than unknown (3). */
        worst = worst == 2 || reader->status == 2 ? 2 : MAX(worst, reader->status);
    }
    return worst;
}

static void print_side_by_side(const readers *all, const struct command *command)
{
    int width = 0;
    LIST_EACH(reader, all)
        width = MAX(width, (int)strlen(reader->name.text) + 2);
    LIST_EACH(reader, all) {
        AUTO_BUF struct buf output = take(reader->output);
        for (char *rest = output.data, *line;
             reader->status != EXIT_NOT_FOUND && (line = text_next_line(&rest));) {
            if (command->on_all != ALL_AS_IT_IS)
                cli_put(TONE_STRONG, *line ? width : 0, reader->name.text);
            puts(line);
        }
    }
}

static json_t *gather(const readers *all)
{
    json_t *answers = json_array();
    LIST_EACH(reader, all) {
        AUTO_BUF struct buf output = take(reader->output);
        json_t *answer = json_read(output.data, output.size, NULL)
                             ?: json_pack("{ss}", "error", "the command gave no answer");
        answer = json_is_object(answer) ? answer : json_pack("{so}", "answer", answer);
        json_object_update_new(answer, json_pack("{so so}", "cluster", json_text(reader->name.text),
                                                 "config_file", json_text(reader->config_path)));
        if (reader->status == EXIT_NOT_FOUND)
            json_decref(answer);
        else
            json_array_append_new(answers, answer);
    }
    return answers;
}

static int compare_positions(const void *a, const void *b)
{
    double x = json_get_real(*(json_t *const *)a, "position"),
           y = json_get_real(*(json_t *const *)b, "position");
    return (x > y) - (x < y);
}

/* Takes over `answers`. */
static json_t *merge(const struct cli *cli, const struct merging *how, json_t *answers)
{
    json_auto_t *all = json_array();
    json_t *kept = json_array();
    JSON_EACH(answer, answers) {
        JSON_EACH(item, json_object_get(answer, how->list)) {
            json_object_set(item, "cluster", json_object_get(answer, "cluster"));
            json_array_append_new(all, json_pack("{sf sO}", "position",
                                                 how->position ? how->position(cli, item) : 0.0,
                                                 "item", item));
        }
        json_object_del(answer, how->list);
    }
    json_sort(all, compare_positions);
    size_t count = json_array_size(all), most = MIN(count, how->most ? how->most(cli) : count);
    for (size_t i = 0; i < most; i++)
        json_array_append(
            kept,
            json_object_get(json_array_get(all, how->keeps_last ? count - most + i : i), "item"));
    return json_pack("{so so}", how->list, kept, "rails", answers);
}

static void print_answers(const struct cli *cli, const struct command *command, const readers *all)
{
    const struct merging *how = command->merging;
    if (!cli->json && !how)
        return print_side_by_side(all, command);
    json_auto_t *answer = how && how->list ? merge(cli, how, gather(all)) : gather(all);
    if (cli->json)
        cli_print_json(answer);
    else
        how->print(cli, answer);
}

int cli_read_all(const struct cli *cli, const struct command *command, const glob_t *configs)
{
    readers all = {0};
    fflush(stdout);
    for (size_t i = 0; i < configs->gl_pathc; i++)
        if (!start_reader(cli, command, configs->gl_pathv[i], LIST_ADD(&all))) {
            free(all.items);
            return cli_fail(cli, "cannot start a process for each subnet: %s", strerror(errno));
        }
    int status = await_readers(&all);
    if (!cli_flag(cli, "follow"))
        print_answers(cli, command, &all);
    free(all.items);
    return status;
}

json_t *cli_rails_of(const json_t *answer)
{
    return json_incref(json_object_get(answer, "rails")) ?: json_pack("[O]", answer);
}

struct cli cli_aimed_at(const struct cli *cli, const json_t *rail)
{
    struct cli aimed = *cli;
    if (*json_get_text(rail, "config_file"))
        aimed.config_path = json_get_text(rail, "config_file");
    return aimed;
}
