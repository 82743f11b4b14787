/* Tells an SM to change its priority or state. */
#include "state.h"

#include "smwarden/base/file.h"
#include "smwarden/opensm/key_files.h"

#include <signal.h>

enum {
    EFFECT_WAIT_MS = 300
};

struct command {
    struct run run;
    enum action_kind kind;
    int priority;
    struct route route;
    uint64_t guid, master;
    int64_t given_at;
    bool succeeded, ignored;
    sm_done_fn *done;
    void *context;
};

/* The SM that `member` is to poll as a standby. `master` may be NOBODY. */
static uint64_t guid_to_poll(const struct config *config, int member, int master)
{
    /* Told to poll itself, OpenSM would never time out. */
    if (master == NOBODY || master == member)
        master = (member + 1) % (int)config->members.count;
    return config->members.items[master].port_guid;
}

/* OpenSM answers an order before it acts on it. */
static bool await_effect(const struct command *command, enum sm_state unwanted, int priority)
{
    struct sm_info info;
    for (int64_t deadline = clock_ms() + EFFECT_WAIT_MS; clock_ms() < deadline; clock_sleep_ms(1))
        if (sm_info_read(command->run.in.port, command->route, command->guid, &info) &&
            info.state != unwanted && (priority < 0 || info.priority == priority))
            return true;
    return false;
}

static bool give_order(struct command *command, enum sm_order order)
{
    enum sm_reaction reaction = sm_order(command->run.in.port, command->route, order,
                                         command->master, command->run.in.site->sm_key);
    command->ignored = reaction == SM_IGNORES;
    return reaction == SM_OBEYS;
}

static bool carry_out(struct command *command)
{
    if (command->kind == ACTION_PRIORITY)
        return await_effect(command, SM_STOPPED, command->priority);
    if (command->kind == ACTION_HOLD)
        return give_order(command, SM_ORDER_DISABLE) && await_effect(command, SM_STANDBY, -1);
    if (command->kind == ACTION_RELEASE)
        return give_order(command, SM_ORDER_STANDBY) && await_effect(command, SM_NOTACTIVE, -1);
    return give_order(command,
                      command->kind == ACTION_DISCOVER ? SM_ORDER_DISCOVER : SM_ORDER_HANDOVER);
}

static void send_command(void *context)
{
    struct command *command = context;
    command->succeeded = clock_ms() - command->given_at <= STALL_MS && carry_out(command);
}

static void command_sent(void *context)
{
    const struct command *command = context;
    struct sm *sm = command->run.owner;
    if (command->ignored && command->guid == mad_port_guid(sm->node->port))
        sm->ignored_at = clock_ms();
    if (!command->succeeded && command->kind == ACTION_PRIORITY)
        sm_signal(sm, SIGHUP);
    command->done(command->succeeded, command->context);
}

static void set_priority(struct sm *sm, int priority)
{
    /* The file must agree, or a later sweep could undo the console. */
    files_write_conf(sm, priority, NULL);
    AUTO_FREE char *line = xasprintf("priority %d", priority);
    if (!effective_has_console(sm->node) || !opensm_process_console(sm->process, line))
        sm_signal(sm, SIGHUP);
}

void sm_command(struct sm *sm, const struct action *action, struct route route, sm_done_fn *done,
                void *context)
{
    const struct node *node = sm->node;
    uint64_t stranger =
        action->master == NOBODY ? member_evidence(sm->member)->stranger_master.guid : 0;
    struct command command = {
        .kind = action->kind,
        .priority = action->priority,
        .route = route,
        .guid = node->config->members.items[action->member].port_guid,
        .master = stranger ?: guid_to_poll(node->config, action->member, action->master),
        .given_at = clock_ms(),
        .done = done,
        .context = context};
    if (action->kind == ACTION_PRIORITY)
        set_priority(sm, action->priority);
    RUN(sm, commands, send_command, command_sent, command);
}

/* True unless our OpenSM is held and stays so. */
static bool release_own(struct mad_port *port, uint64_t master, uint64_t key)
{
    struct sm_info info;
    bool held = sm_info_read(port, (struct route){0}, mad_port_guid(port), &info) &&
                info.state == SM_NOTACTIVE;
    return !held || sm_order(port, (struct route){0}, SM_ORDER_STANDBY, master, key) == SM_OBEYS;
}

void sm_release_on_exit(struct sm *sm)
{
    const struct node *node = sm->node;
    int master = node->state->vacant ? node->state->vacancy.last_master : node->state->master;
    if (core_should_release_on_exit(member_core(sm->member)))
        release_own(node->port, guid_to_poll(node->config, node->self, master), node->site->sm_key);
}

static bool must_stay_held(const struct config *config, const struct ledger *ledger)
{
    AUTO_FREE char *partitions =
        xasprintf("%s/%s", config->state_dir, site_file_name(SITE_PARTITIONS));
    return ledger->agreement.drained[config->self].value ||
           (ledger->partitions_required && !file_exists(partitions));
}

bool sm_release_abandoned(const struct config *config, struct error *error)
{
    struct ledger ledger;
    AUTO_OPTIONS struct opensm_options options = {0};
    ledger_load(config, &ledger, NULL);
    if (config->mode == CONFIG_OBSERVE || must_stay_held(config, &ledger) ||
        !opensm_effective_options(config->run_dir, &options))
        return true;
    AUTO_KEY_FILES struct key_files keys = key_files_of_member(config, &options);
    struct mad_port *port = key_files_open_port(&keys, error);
    if (!port)
        return false;
    bool released =
        !mad_port_claim(port) ||
        release_own(port, guid_to_poll(config, config->self, ledger.agreement.epoch_owner),
                    opensm_options_number(&options, "sm_key", 1));
    mad_port_close(port);
    return released || FAIL(error, "OpenSM did not leave NOTACTIVE");
}
