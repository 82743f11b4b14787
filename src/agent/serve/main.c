/* smwarden-agent serve */
#include "checker.h"
#include "nvlink.h"
#include "smwarden/agent/commands.h"
#include "smwarden/agent/receiver.h"
#include "smwarden/base/file.h"
#include "smwarden/base/hostlist.h"
#include "smwarden/base/log.h"
#include "smwarden/base/text.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

struct server {
    const char *listen;
    const char *key_arguments[AGENT_KEY_LIMIT];
    size_t key_count;
    struct puller_options pulling;
    const char *nvidia_smi; /* NULL for none */
    struct trusted_keys keyring;
    struct store store;
};

static bool take_option(struct server *server, int option, struct error *error)
{
    struct puller_options *pulling = &server->pulling;
    switch (option) {
    case 'l':
        server->listen = optarg;
        return true;
    case 'd':
        server->store.dir = optarg;
        return true;
    case 'c':
        pulling->ca_file = optarg;
        return file_exists(optarg) || FAIL(error, "--ca-file: there is no %s", optarg);
    case 'v':
        log_setup(LOG_DEBUG, NULL, NULL);
        return true;
    case 'k':
        if (server->key_count == AGENT_KEY_LIMIT)
            return FAIL(error, "more than %d public keys", AGENT_KEY_LIMIT);
        server->key_arguments[server->key_count++] = optarg;
        return true;
    case 'u':
        if (pulling->leader_count == AGENT_LEADER_LIMIT)
            return FAIL(error, "more than %d leaders", AGENT_LEADER_LIMIT);
        pulling->leaders[pulling->leader_count++] = optarg;
        return text_after(optarg, "http://") || text_after(optarg, "https://") ||
               FAIL(error, "--leader takes a URL such as http://sm1:9470, not \"%s\"", optarg);
    case 'i':
        return (text_to_duration(optarg, &pulling->interval_ms) && pulling->interval_ms >= 100) ||
               FAIL(error, "--pull-interval takes a time of 100ms or more, such as 60s");
    case 'n':
        server->nvidia_smi = text_equal(optarg, "none") ? NULL : optarg;
        return true;
    case 'h':
        pulling->host = optarg;
        return text_is_name(optarg, HOSTLIST_LONGEST_NAME) ||
               FAIL(error, "--host-name: \"%s\" is not a host's name", optarg);
    default:
        return FAIL(error, "try --help");
    }
}

static bool parse(int argc, char **argv, struct server *server, struct error *error)
{
    static const struct option options[] = {{"listen", required_argument, NULL, 'l'},
                                            {"state-dir", required_argument, NULL, 'd'},
                                            {"public-key", required_argument, NULL, 'k'},
                                            {"leader", required_argument, NULL, 'u'},
                                            {"pull-interval", required_argument, NULL, 'i'},
                                            {"ca-file", required_argument, NULL, 'c'},
                                            {"nvidia-smi", required_argument, NULL, 'n'},
                                            {"host-name", required_argument, NULL, 'h'},
                                            {"verbose", no_argument, NULL, 'v'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
        if (!take_option(server, option, error))
            return false;
    if (optind != argc)
        return FAIL(error, "serve takes no argument \"%s\"", argv[optind]);
    return server->key_count ||
           FAIL(error, "serve needs --public-key FILE, the .pub file from smwarden keygen");
}

/* On failure the old keys stay. */
static bool load_keys(struct server *server, struct error *error)
{
    struct trusted_keys fresh = {0};
    for (size_t i = 0; i < server->key_count; i++)
        if (!trusted_keys_add(&fresh, server->key_arguments[i], error))
            return false;
    server->keyring = fresh;
    store_load(&server->store);
    return true;
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *info, void *server)
{
    struct error error;
    sd_notify(0, "RELOADING=1");
    if (load_keys(server, &error))
        log_info("read the public keys again");
    else
        log_error("keeping the old keys: %s", error.text);
    sd_notify(0, "READY=1");
    return 0;
}

static void handle_signals(sd_event *loop, struct server *server)
{
    signal(SIGPIPE, SIG_IGN);
    loop_watch_signal(loop, SIGTERM, NULL, NULL);
    loop_watch_signal(loop, SIGINT, NULL, NULL);
    loop_watch_signal(loop, SIGHUP, on_reload, server);
}

/* The lock lasts as long as the process. */
static bool claim_directory(const char *dir, struct error *error)
{
    umask(022); /* hooks run as the job's user */
    if (!dir_create(dir, 0755, error))
        return false;
    AUTO_FREE char *path = xasprintf("%s/lock", dir);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return FAIL(error, "%s: %m", path);
    return flock(fd, LOCK_EX | LOCK_NB) == 0 || FAIL(error, "another agent is using %s", dir);
}

static bool serve(sd_event *loop, struct server *server, struct error *error)
{
    if (!claim_directory(server->store.dir, error) || !load_keys(server, error))
        return false;
    struct http_server *receiver = receiver_new(loop, server->listen, &server->store, error);
    struct puller *puller =
        receiver ? puller_new(loop, &server->store, &server->pulling, error) : NULL;
    bool started = puller;
    if (started) {
        handle_signals(loop, server);
        sd_event_set_watchdog(loop, true);
        log_info("listening on %s, with %s and %s", server->listen,
                 text_count(server->keyring.count, "key").text,
                 text_count(server->store.rails.count, "document").text);
        sd_notify(0, "READY=1");
        struct nvlink *nvlink =
            nvlink_new(loop, server->nvidia_smi, &server->pulling, &server->store);
        struct checker *checker =
            checker_new(loop, &server->store, puller, server->pulling.interval_ms);
        sd_event_loop(loop);
        sd_notify(0, "STOPPING=1");
        checker_free(checker);
        nvlink_free(nvlink);
    }
    puller_free(puller);
    http_server_free(receiver);
    store_free(&server->store);
    buf_free(&server->store.report);
    return started;
}

int main(int argc, char **argv)
{
    static struct server server = {.listen = ":9471",
                                   .pulling.interval_ms = 60000,
                                   .nvidia_smi = "nvidia-smi",
                                   .store = {.dir = AGENT_STATE_DIR, .keyring = &server.keyring}};
    struct error error;
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    static char own_name[HOSTLIST_LONGEST_NAME + 1];
    prctl(PR_SET_NAME, "smwarden-agent");
    gethostname(own_name, sizeof own_name - 1);
    server.pulling.host = text_is_name(own_name, HOSTLIST_LONGEST_NAME) ? own_name : "unnamed";
    if (!parse(argc, argv, &server, &error))
        return agent_fail(AGENT_EXIT_USAGE, "%s", error.text);
    if (sd_event_new(&loop) < 0)
        return agent_fail(1, "cannot create an event loop");
    return serve(loop, &server, &error) ? 0 : agent_fail(1, "%s", error.text);
}
