#include "smwarden/fabric/discover_child.h"

#include "smwarden/base/child.h"
#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/base/loop.h"
#include "smwarden/fabric/discover.h"
#include "smwarden/topology/json.h"
#include "smwarden/topology/read.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEADLINE_MS (10 * 60 * 1000)
#define GRACE_MS 2000
#define POLL_MS 5
#define LARGEST_REQUEST (1 << 20)
#define NICENESS 10
#define EXIT_REFUSED 3 /* the output is the reason */

json_t *discover_request(uint64_t port_guid, uint64_t m_key, const char *names_path)
{
    return json_pack("{so so ss?}", "port_guid", json_guid(port_guid), "m_key", json_guid(m_key),
                     "names", names_path);
}

bool discover_serve(const json_t *request, struct buf *answer, struct error *error)
{
    const json_t *doctor = json_object_get(request, "doctor");
    const char *names_path = json_get_text(request, "names");
    AUTO_NAME_MAP struct topo_name_map names = {0};
    struct discover_options options = {.port_guid = json_get_guid(request, "port_guid"),
                                       .m_key = json_get_guid(request, "m_key"),
                                       .names = &names,
                                       .counters = !doctor,
                                       .firmware = doctor};
    /* Going on without the map would rename hosts in the exports. */
    if (*names_path && !topo_name_map_load(names_path, &names, error))
        return false;
    if (doctor) {
        json_auto_t *findings = json_array();
        if (!doctor_examine_fabric(&options, json_object_get(doctor, "members"),
                                   json_object_get(doctor, "classes"),
                                   json_get_text(doctor, "engine"), findings, error))
            return false;
        json_write(answer, findings);
        return true;
    }
    AUTO_TOPOLOGY struct topology *topology = discover_fabric(&options, error);
    if (topology)
        topo_json_write(topology, true, answer);
    return topology;
}

/* Lets the libraries close their ports, which a default SIGTERM would not. */
static void *exit_on_signal(void *signals)
{
    int number;
    sigwait(signals, &number);
    exit(EXIT_FAILURE);
}

static bool read_from_start(int fd, size_t limit, struct buf *out, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
    return file_read(path, limit, out, error);
}

int discover_child_main(void)
{
    static sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    thread_start(exit_on_signal, &signals);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setpriority(PRIO_PROCESS, 0, NICENESS);
    /* The libraries print to standard output too. */
    AUTO_CLOSE int output = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);

    AUTO_BUF struct buf input = {0}, answer = {0};
    struct error error;
    json_auto_t *request = read_from_start(STDIN_FILENO, LARGEST_REQUEST, &input, &error)
                               ? json_read(buf_text(&input), input.size, &error)
                               : NULL;
    bool served = request && discover_serve(request, &answer, &error);
    if (!served)
        buf_puts(&answer, error.text);
    if (!fd_write_all(output, answer.data, answer.size))
        return EXIT_FAILURE;
    return served ? EXIT_SUCCESS : EXIT_REFUSED;
}

/* The child's wait status, or -1 if it had to be ended. */
static int await_child(pid_t pid, const atomic_bool *abort)
{
    int64_t deadline = clock_ms() + DEADLINE_MS;
    bool ending = false;
    int status = -1;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (clock_ms() > deadline || (!ending && abort && *abort)) {
            kill(pid, ending ? SIGKILL : SIGTERM);
            ending = true;
            deadline = clock_ms() + GRACE_MS;
        }
        clock_sleep_ms(POLL_MS);
    }
    return ending ? -1 : status;
}

static bool explain_crash(int status, int errors_fd, struct error *error)
{
    AUTO_BUF struct buf errors = {0};
    const char *last = "";
    read_from_start(errors_fd, TOPO_LARGEST_FILE, &errors, NULL);
    for (char *rest = errors.data, *line; (line = text_next_line(&rest));)
        last = line;
    return FAIL(error, "the discovery ended with %s %d: %.200s",
                WIFSIGNALED(status) ? "signal" : "status",
                WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status), last);
}

bool discover_in_child(const json_t *request, const atomic_bool *abort, struct buf *answer,
                       struct error *error)
{
    AUTO_CLOSE int input = memfd_create("request", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("answer", MFD_CLOEXEC);
    AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
    AUTO_BUF struct buf text = {0};
    json_write(&text, request);
    if (input < 0 || output < 0 || errors < 0 || !fd_write_all(input, text.data, text.size))
        return FAIL(error, "cannot prepare the discovery: %m");
    struct child_command command = {
        .argv = (const char *[]){"/proc/self/exe", "--child", DISCOVER_CHILD_NAME, NULL}};
    pid_t pid = child_spawn(&command, input, output, errors, error);
    if (pid < 0)
        return false;
    int status = await_child(pid, abort);
    if (status == -1)
        return FAIL(error, "the discovery %s",
                    abort && *abort ? "gave way to a change of master"
                                    : "took more than 10 minutes");
    if (!WIFEXITED(status) || (status != 0 && WEXITSTATUS(status) != EXIT_REFUSED))
        return explain_crash(status, errors, error);
    if (!read_from_start(output, TOPO_LARGEST_FILE, answer, error))
        return false;
    return status == 0 || FAIL(error, "%s", buf_text(answer));
}
