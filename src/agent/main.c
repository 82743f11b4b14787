/* smwarden-agent. `env` runs before every task, and loading the HTTP and TLS libraries would take
 * most of its time; so `serve` is an executable of its own, which this one becomes. */
#include "smwarden/agent/commands.h"
#include "smwarden/base/file.h"
#include "smwarden/base/text.h"

#include <stdio.h>
#include <unistd.h>

static const char usage[] =
    "Usage: smwarden-agent COMMAND [OPTION]...\n"
    "\n"
    "  serve --public-key [RAIL=]FILE... [--listen ADDR] [--leader URL]...\n"
    "        [--pull-interval TIME] [--ca-file FILE] [--verbose]\n"
    "        [--nvidia-smi PROGRAM|none] [--host-name NAME]\n"
    "      Keep QoS documents for the other commands, and report the NVLink domain.\n"
    "  env JOB [--format shell|slurm|plain] [--library FILE | --no-preload]\n"
    "        [--scheduler NAME]\n"
    "      Print the variables that give a job its class.\n"
    "  run JOB [--library FILE | --no-preload] [--scheduler NAME] -- COMMAND [ARGUMENT]...\n"
    "      Run a command with those variables.\n"
    "  status [--json]\n"
    "      Show what this host knows.\n"
    "  roce check|apply|switch [--device NAME[/PORT]]... [--tool dcb|mlnx_qos|none]\n"
    "        [--dry-run] [--allow-link-bounce] [--class NAME:DSCP:PRIORITY:SHARE]...\n"
    "        [--rail NAME] [--sysfs DIR]\n"
    "      Check or apply this host's RoCE settings, or print those for the switches.\n"
    "  roce restore\n"
    "      Apply again what was last applied, as smwarden-roce.service does at boot.\n"
    "\n"
    "Every command takes --state-dir DIR. See smwarden-agent(8).\n";

static int become_server(int argc, char **argv)
{
    static const char *const places[] = {"smwarden-agent-serve",
                                         "../libexec/smwarden/smwarden-agent-serve", NULL};
    AUTO_FREE char *server = file_beside_program(places);
    if (!server)
        return agent_fail(1, "%s is neither beside this program nor at %s", places[0], places[1]);
    argv[0] = server;
    execv(server, argv);
    return agent_fail(1, "%s: %m", server);
}

static bool asks_for_help(char **argv)
{
    for (; *argv && !text_equal(*argv, "--"); argv++)
        if (text_equal(*argv, "--help") || text_equal(*argv, "-h"))
            return true;
    return false;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(int argc, char **argv);
    } commands[] = {{"serve", become_server},
                    {"env", agent_env},
                    {"run", agent_run},
                    {"status", agent_status},
                    {"roce", agent_roce}};
    if (argc < 2) {
        fputs(usage, stderr);
        return AGENT_EXIT_USAGE;
    }
    if (asks_for_help(argv) || text_equal(argv[1], "help"))
        return fputs(usage, stdout) < 0;
    if (text_equal(argv[1], "--version"))
        return puts("smwarden-agent " SMWARDEN_VERSION) < 0;
    for (size_t i = 0; i < ARRAY_LEN(commands); i++)
        if (text_equal(argv[1], commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    return agent_fail(AGENT_EXIT_USAGE, "there is no command \"%s\"; try --help", argv[1]);
}
