/* One command a line on stdin, each answered by one line on stdout:
 *
 *   fault HOST PID LOSS DELAY_US HOP_DELAY_US DROP_SA NEGLECT_PORTS DROP_COUNTERS
 *   link NODE PORT FAR_NODE FAR_PORT   that link is up
 *   unlink NODE PORT
 *   fec NODE PORT BLOCKS   see fec_set()
 *   ipoib HOST PKEY see kernel_start()
 *   ask HOST PEER   see kernel_ask()
 *   kernel HOST     see kernel_print()
 *   joining         see kernels_joining()
 *   queues DEPTH SERVICE_US   see agents_limit()
 *   overflows       answers how many SMPs found a queue full
 *   vary_mtus       see agents_vary_mtus()
 *   burst HOST FILE see burst_start()
 *   burst_answers   answers how many of its queries have been answered
 *   m_key KEY       every port shows it, and drops an SMP that carries another
 *   port_keys FIRST see keys_per_port()
 *   violations      answers how many SMPs were dropped for their M_Key
 *   firmware LID    devices tell their firmware; the one with that LID has an older one
 *   reset HOST      its open devices fail for good, as after a reset of the adapter
 *   release TOKEN   see training_begin()
 *   pause           move no MAD until the next command
 *   restore_is_sm   ibsim forgets the bit when a link comes up
 *   counters        answers HOST PROGRAM REQUESTS CHANGES, repeated
 *
 * Words are separated by tabs, since node names may hold spaces. */
#include "kernels.h"
#include "mad.h"

#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_COUNTERS = 1024,
    PHYSICAL_POLLING = 2,
    PHYSICAL_DISABLED = 3,
};

static struct counters counters[MAX_COUNTERS];
static size_t counter_count;
static int events_fd;

void control_open_events(int fd)
{
    events_fd = fd;
}

struct counters *control_counters(const char *host, const char *program)
{
    for (struct counters *known = counters; known < counters + counter_count; known++)
        if (strcmp(known->host, host) == 0 && strcmp(known->program, program) == 0)
            return known;
    if (counter_count == MAX_COUNTERS)
        errx(1, "more than %d pairs of host and program", MAX_COUNTERS);
    struct counters *added = &counters[counter_count++];
    snprintf(added->host, sizeof added->host, "%s", host);
    snprintf(added->program, sizeof added->program, "%s", program);
    return added;
}

static bool sets_physical_state(const struct packet *request, int state)
{
    return smp_is(request->mad, UMAD_METHOD_SET, UMAD_SM_ATTR_PORT_INFO) &&
           request->mad[PORT_INFO_PHYSICAL_STATE] >> 4 == state;
}

/* Writes WHAT TOKEN HOST PORT LID, then each hop of a directed route. */
static void report(const char *what, uint64_t token, const struct host *host,
                   const struct packet *request)
{
    const uint8_t *mad = request->mad;
    dprintf(events_fd, "%s\t%" PRIu64 "\t%s\t%u\t%u", what, token, host->name,
            mad[MAD_MODIFIER + 3], be16toh(request->dlid));
    for (int hop = 1; mad_is_directed(mad) && hop <= mad[MAD_HOP_COUNT] % 64; hop++)
        dprintf(events_fd, "\t%u", mad[SMP_PATH + hop]);
    dprintf(events_fd, "\n");
}

bool training_begin(const struct host *host, const struct packet *request, uint64_t token)
{
    if (!sets_physical_state(request, PHYSICAL_DISABLED))
        return false;
    report("disable", token, host, request);
    return true;
}

void training_finish(const struct host *host, const struct packet *request)
{
    if (sets_physical_state(request, PHYSICAL_POLLING))
        report("enable", 0, host, request);
}

static const char *word(char **rest)
{
    const char *next = strsep(rest, "\t\n");
    if (!next)
        errx(1, "a command is too short");
    return next;
}

static uint64_t number(char **rest)
{
    return strtoull(word(rest), NULL, 0);
}

static void set_fault(char *rest)
{
    struct fault fault = {0};
    snprintf(fault.host, sizeof fault.host, "%s", word(&rest));
    fault.pid = (pid_t)number(&rest);
    fault.loss = strtod(word(&rest), NULL);
    fault.delay_us = (int64_t)number(&rest);
    fault.hop_delay_us = (int64_t)number(&rest);
    fault.drop_sa = number(&rest);
    fault.neglect_ports = number(&rest);
    fault.drop_counters = number(&rest);
    faults_set(&fault);
}

static void limit_queues(char *rest)
{
    int depth = (int)number(&rest);
    agents_limit(depth, (int64_t)number(&rest));
}

static void start_burst(char *rest)
{
    const char *host = word(&rest);
    burst_start(host, word(&rest));
}

static void reset_adapter(const char *host)
{
    for (struct client *client = clients; client < clients + MAX_CLIENTS; client++)
        if (client->host && client->device != WIRE_OBSERVER && !strcmp(client->host->name, host))
            client_close(client);
}

static void restore_is_sm(void)
{
    for (struct host *host = hosts; host < hosts + MAX_HOSTS; host++)
        if (host->name[0] && host->is_sm)
            ibsim_set_is_sm(host, true);
}

static void print_counters(void)
{
    for (const struct counters *each = counters; each < counters + counter_count; each++)
        printf("%s\t%s\t%" PRIu64 "\t%" PRIu64 "\t", each->host, each->program, each->requests,
               each->changes);
}

static struct port *port_word(char **rest)
{
    struct node *node = node_named(word(rest));
    return node_port(node, (int)number(rest));
}

static struct kernel *kernel_word(char **rest)
{
    struct node *node = node_named(word(rest));
    if (!node->kernel)
        errx(1, "%s is a switch", node->name);
    return node->kernel;
}

/* Names the node at which the switches' tables deliver a datagram, if they do. */
static void print_receiver(char *rest)
{
    const struct node *sender = node_named(word(&rest));
    const struct port *to = nodes_follow(sender, (uint16_t)number(&rest), false);
    if (to)
        printf("%s\t", to->node->name);
}

/* False if it is none of the commands about links and quick hosts. */
static bool command_nodes(const char *command, char *rest)
{
    if (strcmp(command, "link") == 0) {
        struct port *near = port_word(&rest);
        nodes_link(near, port_word(&rest));
    } else if (strcmp(command, "unlink") == 0) {
        nodes_link(port_word(&rest), NULL);
    } else if (strcmp(command, "fec") == 0) {
        struct port *port = port_word(&rest);
        fec_set(port, (uint32_t)number(&rest));
    } else if (strcmp(command, "receiver") == 0) {
        print_receiver(rest);
    } else if (strcmp(command, "ipoib") == 0) {
        struct kernel *kernel = kernel_word(&rest);
        kernel_start(kernel, (uint16_t)number(&rest));
    } else if (strcmp(command, "ask") == 0) {
        struct kernel *kernel = kernel_word(&rest);
        kernel_ask(kernel, kernel_word(&rest));
    } else if (strcmp(command, "kernel") == 0) {
        kernel_print(kernel_word(&rest));
    } else if (strcmp(command, "joining") == 0) {
        printf("%d\t", kernels_joining());
    } else {
        return false;
    }
    return true;
}

void control_read(void)
{
    bool paused;
    do {
        char line[256], *rest = line;
        if (!fgets(line, sizeof line, stdin))
            exit(0);
        const char *command = word(&rest);
        paused = strcmp(command, "pause") == 0;
        if (strcmp(command, "fault") == 0)
            set_fault(rest);
        else if (strcmp(command, "queues") == 0)
            limit_queues(rest);
        else if (strcmp(command, "overflows") == 0)
            printf("%" PRIu64 "\t", agents_overflows());
        else if (strcmp(command, "vary_mtus") == 0)
            agents_vary_mtus();
        else if (strcmp(command, "burst") == 0)
            start_burst(rest);
        else if (strcmp(command, "burst_answers") == 0)
            printf("%" PRIu64 "\t", burst_answers());
        else if (strcmp(command, "m_key") == 0)
            keys_require(number(&rest));
        else if (strcmp(command, "port_keys") == 0)
            keys_per_port(number(&rest));
        else if (strcmp(command, "violations") == 0)
            printf("%" PRIu64 "\t", keys_violations());
        else if (strcmp(command, "firmware") == 0)
            firmware_enable((uint16_t)number(&rest));
        else if (strcmp(command, "reset") == 0)
            reset_adapter(word(&rest));
        else if (strcmp(command, "release") == 0)
            transport_release(number(&rest));
        else if (strcmp(command, "restore_is_sm") == 0)
            restore_is_sm();
        else if (strcmp(command, "counters") == 0)
            print_counters();
        else if (!paused && !command_nodes(command, rest))
            errx(1, "unknown command %s", command);
        putchar('\n');
        fflush(stdout);
    } while (paused);
}
