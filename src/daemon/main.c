#include "smwarden/api/api.h"
#include "smwarden/cluster/storage.h"
#include "smwarden/supervisor/supervisor.h"

#include <errno.h>
#include <getopt.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    EXIT_CONFIG = 78
};

static const char usage[] =
    "usage: smwardend [-c FILE] [--node NAME] [--debug]\n"
    "Supervises OpenSM on one subnet, in the foreground. OpenSM outlives it.\n\n"
    "  -c, --config FILE  the configuration (default " CONFIG_DEFAULT_PATH ");\n"
    "                     a name such as rail1 means " CONFIG_DIRECTORY "/rail1.yaml\n"
    "      --node NAME    which member this is (default: the one whose port is local)\n"
    "      --debug        log more\n"
    "      --release-hold release an OpenSM that a dead supervisor left held, and exit\n"
    "  -h, --help         show this text\n"
    "      --version      show the version\n";

struct arguments {
    const char *path, *node;
    bool debug, release_hold;
};

struct daemon {
    struct supervisor *supervisor;
    struct timer *status_timer;
    bool done;
};

static struct arguments parse_arguments(int argc, char **argv)
{
    static const struct option options[] = {{"config", required_argument, NULL, 'c'},
                                            {"node", required_argument, NULL, 'n'},
                                            {"debug", no_argument, NULL, 'd'},
                                            {"release-hold", no_argument, NULL, 'r'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    struct arguments arguments = {.path = CONFIG_DEFAULT_PATH};
    for (int option; (option = getopt_long(argc, argv, "c:h", options, NULL)) != -1;) {
        if (option == 'h' || option == 'V' || option == '?') {
            fputs(option == 'V' ? "smwardend " SMWARDEN_VERSION "\n" : usage,
                  option == '?' ? stderr : stdout);
            exit(option == '?' ? EXIT_USAGE : EXIT_SUCCESS);
        }
        arguments.path = option == 'c' ? optarg : arguments.path;
        arguments.node = option == 'n' ? optarg : arguments.node;
        arguments.debug |= option == 'd';
        arguments.release_hold |= option == 'r';
    }
    if (optind < argc) {
        fprintf(stderr, "smwardend: unexpected argument '%s'\n%s", argv[optind], usage);
        exit(EXIT_USAGE);
    }
    return arguments;
}

static void reloaded(const struct task *task, const struct error *refusal, void *context)
{
    sd_notify(0, "READY=1");
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *context)
{
    struct daemon *daemon = context;
    if (info->ssi_signo != SIGHUP) {
        daemon->done = true;
    } else if (!daemon->done) {
        sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_us());
        supervisor_reload(daemon->supervisor, reloaded, NULL);
    }
    return 0;
}

/* The watchdog is fed only while the core steps and the probes run. */
static void tell_systemd(void *context)
{
    struct daemon *daemon = context;
    struct vitals vitals = supervisor_vitals(daemon->supervisor);
    uint64_t watchdog_us = 0;
    sd_watchdog_enabled(0, &watchdog_us);
    int64_t period = watchdog_us ? MIN((int64_t)watchdog_us / 4000, 1000) : 1000;
    sd_notifyf(0, "%sSTATUS=%s", vitals.is_alive ? "WATCHDOG=1\n" : "", vitals.line.text);
    timer_start(daemon->status_timer, period);
}

static sd_event *prepare_loop(struct daemon *daemon)
{
    sd_event *loop = NULL;
    if (sd_event_default(&loop) < 0)
        abort();
    signal(SIGPIPE, SIG_IGN);
    loop_watch_signal(loop, SIGTERM, on_signal, daemon);
    loop_watch_signal(loop, SIGINT, on_signal, daemon);
    loop_watch_signal(loop, SIGHUP, on_signal, daemon);
    return loop;
}

static void start_services(const struct node *node)
{
#define SERVICE(name)                           \
    extern const struct service name##_service; \
    node_start(node, &name##_service);
#define SUBNET_SERVICE(name)                         \
    if (node->config->fabric == FABRIC_INFINIBAND) { \
        SERVICE(name)                                \
    }
#include "services.h"
}

__attribute__((noreturn)) static void give_up(const struct error *error, int status)
{
    log_error("%s", error->text);
    _exit(status);
}

static int serve(struct config *config)
{
    static struct daemon daemon; /* what it holds lives as long as the process */
    struct error error;
    /* Tables come and go in megabytes, which should go back to the system. */
    mallopt(M_MMAP_THRESHOLD, 256 * 1024);
    mallopt(M_ARENA_MAX, 2);
    sd_event *loop = prepare_loop(&daemon);
    if (!storage_claim(config, &error))
        give_up(&error, errno == EINVAL ? EXIT_CONFIG : EXIT_FAILURE);
    struct supervisor *supervisor = supervisor_open(loop, config, &error);
    if (!supervisor)
        give_up(&error, EXIT_FAILURE);
    daemon.supervisor = supervisor;
    start_services(supervisor_node(supervisor));
    struct api *api = api_start(supervisor_node(supervisor), &error);
    if (!api)
        give_up(&error, EXIT_FAILURE);
    supervisor_run(supervisor);
    if (getenv("NOTIFY_SOCKET")) {
        daemon.status_timer = timer_new(loop, tell_systemd, &daemon);
        timer_start(daemon.status_timer, 2 * CORE_TICK_MS);
    }
    sd_notify(0, "READY=1");
    while (!daemon.done && sd_event_run(loop, UINT64_MAX) >= 0)
        continue;
    sd_notify(0, "STOPPING=1");
    bool idle = supervisor_stop(daemon.supervisor);
    api_stop(api);
    if (!idle)
        _exit(EXIT_SUCCESS);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct arguments arguments = parse_arguments(argc, argv);
    struct error error;
    log_setup(LOG_INFO, NULL, NULL);
    struct config *config = config_load(arguments.path, &error);
    const char *name = !config || arguments.node
                           ? arguments.node
                           : config_local_member(config, mad_port_is_local, &error);
    if (!config || !name || !config_select(config, name, &error)) {
        log_error("%s", error.text);
        /* An adapter may only be late, so that is worth a restart. */
        return config && !name ? EXIT_FAILURE : EXIT_CONFIG;
    }
    log_setup(arguments.debug ? LOG_DEBUG : LOG_INFO, config->cluster, name);
    if (!arguments.release_hold)
        return serve(config);
    bool released = supervisor_release_hold(config, &error);
    config_free(config);
    if (!released)
        log_error("%s", error.text);
    return released ? EXIT_SUCCESS : EXIT_FAILURE;
}
