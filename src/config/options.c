#include "smwarden/config/config.h"
#include "smwarden/net/token.h"

#define AT(field) offsetof(struct config, field)
#define IN_MEMBER(field) offsetof(struct member_config, field)
#define IN_FENCE(field) offsetof(struct fence_config, field)

enum {
    SECOND = 1000,
    HOUR = 3600 * SECOND
};

const char *const config_mode_names[] = {"manage", "observe", "pacemaker", NULL};
static const char *const fabric_names[] = {"infiniband", "roce", NULL};
static const char *const fence_method_names[] = {"switch-port", "agent", NULL};

static const struct option_spec member_options[] = {
    {"name", OPTION_NAME, IN_MEMBER(name), .required = true, .max = 63,
     .help = "The member's name, as commands and status show it."},
    {"address", OPTION_ADDRESS, IN_MEMBER(address), .required = true,
     .help = "Where it listens on the management network: UDP for heartbeats, TCP for HTTP."},
    {"port_guid", OPTION_GUID, IN_MEMBER(port_guid),
     .help = "The InfiniBand port on which its OpenSM runs, as ibstat -p prints it. Required, "
             "except with fabric: roce."},
    {"priority", OPTION_INT, IN_MEMBER(priority), .required = true, .max = 14,
     .help = "Its OpenSM's priority as a standby. The highest ready standby takes over. All must "
             "differ, and be below master_priority."},
    {"fence_options", OPTION_PAIRS, IN_MEMBER(fence_options),
     .help = "Options for a fence agent when this member is the target, such as its BMC's ip or "
             "its PDU's plug. By default, plug is the member's name."},
    {0},
};

static const struct option_spec fence_options[] = {
    {"method", OPTION_CHOICE, IN_FENCE(method), .required = true, .choices = fence_method_names,
     .help = "Disable the target's switch port, or run a fence agent."},
    {"agent", OPTION_TEXT, IN_FENCE(agent),
     .help = "The fence agent: a path, or a name in PATH such as fence_ipmilan."},
    {"options", OPTION_PAIRS, IN_FENCE(options),
     .help = "Options that the agent reads on standard input. {target} is replaced by the target's "
             "name."},
    {"secrets_file", OPTION_PATH, IN_FENCE(secrets_file),
     .help = "A file of further NAME=VALUE lines for the agent, such as passwords. It must not be "
             "world-readable."},
    {"timeout", OPTION_DURATION, IN_FENCE(timeout), "30s", .min = 100, .max = HOUR,
     .help = "How long each run of the agent may take."},
    {0},
};

static const struct option_spec main_options[] = {
    {"cluster", OPTION_NAME, AT(cluster), .required = true, .max = 63,
     .help = "The subnet's name, in metrics, logs and messages between members."},
    {"key_file", OPTION_PATH, AT(key_file), "/etc/smwarden/cluster.key",
     .help =
         "The key from smwarden keygen, the same on every member. It must not be world-readable."},
    {"second_key_file", OPTION_PATH, AT(second_key_file),
     .help = "Another key that is accepted from peers, while the key is being changed."},
    {"state_dir", OPTION_PATH, AT(state_dir), "/var/lib/smwarden/{cluster}",
     .help = "State that survives a reboot; also OpenSM's cache directory."},
    {"run_dir", OPTION_PATH, AT(run_dir), "/run/smwarden/{cluster}",
     .help = "Holds control.sock, opensm.pid and the effective opensm.conf."},
    {"members", OPTION_LIST, AT(members), .required = true, .min = 1, .max = 5,
     .items = member_options, .item_size = sizeof(struct member_config),
     .help = "The SM nodes. Failover needs at least two."},
    {"fabric", OPTION_CHOICE, AT(fabric), "infiniband", .choices = fabric_names,
     .help = "With roce there is no port and no OpenSM: the members only keep jobs and their "
             "classes, and the highest that is heard leads."},
    {"mode", OPTION_CHOICE, AT(mode), "manage", .choices = config_mode_names,
     .help = "observe runs and changes nothing, and says what it would do; pacemaker leaves the "
             "choice of master to Pacemaker."},
    {"master_priority", OPTION_INT, AT(master_priority), "15", .min = 1, .max = 15,
     .help =
         "The priority to which a master is raised once it has won, so that it keeps the role."},
    {"hold_timeout", OPTION_DURATION, AT(hold_timeout), "60s", .min = SECOND, .max = DURATION_NEVER,
     .help = "How long a standby holds back when it cannot rule out another master. Then it serves "
             "at its standby priority, as plain OpenSM would."},
    {"opensm.binary", OPTION_PATH, AT(opensm.binary), "/usr/sbin/opensm",
     .help = "The OpenSM program."},
    {"opensm.config", OPTION_PATH, AT(opensm.config),
     .help = "The site's opensm.conf, which is never edited. If unset, /etc/opensm/opensm.conf or "
             "/etc/rdma/opensm.conf where one exists."},
    {"opensm.cache_dir", OPTION_PATH, AT(opensm.cache_dir), "/var/cache/opensm",
     .help = "In observe mode, the plain OpenSM's cache directory, which holds per-port M_Keys."},
    {"opensm.log", OPTION_PATH, AT(opensm.log),
     .help = "OpenSM's log, from its next start on. If unset, opensm.log in state_dir."},
    {"opensm.log_limit_mb", OPTION_INT, AT(opensm.log_limit_mb), "64", .min = 1, .max = 1024,
     .help = "The size at which that log is rotated. One older file is kept."},
    {"opensm.replay_routes", OPTION_BOOL, AT(opensm.replay_routes), "true",
     .help = "Whether a new master programs the forwarding tables that the switches already hold."},
    {"opensm.keep_routes", OPTION_BOOL, AT(opensm.keep_routes), "true",
     .help = "Whether the other routes stay as they are when a host leaves or returns. It has "
             "effect where the OpenSM plugin fits. smwarden rebalance routes afresh."},
    {"opensm.path_bridge", OPTION_BOOL, AT(opensm.path_bridge), "true",
     .help = "Whether to answer hosts' path queries and repeated joins while OpenSM cannot."},
    {"opensm.move_sm_lid", OPTION_TOGGLE, AT(opensm.move_sm_lid), "auto",
     .help =
         "Whether a new master trades LIDs with the old one, so that no host needs telling. That "
         "breaks the two members' own connections, so auto does it only while nothing else uses "
         "their ports. It needs the path bridge and replayed routes."},
    {"health.freeze_timeout", OPTION_DURATION, AT(health.freeze_timeout), "600ms", .min = 300,
     .max = HOUR,
     .help = "How long a member with its link up may answer neither the fabric nor its peers "
             "before it counts as frozen."},
    {"health.hang_timeout", OPTION_DURATION, AT(health.hang_timeout), "10s", .min = 500,
     .max = HOUR,
     .help = "How long an OpenSM that uses no CPU may leave SMInfo or SA queries unanswered. A new "
             "master's SA gets six times as long, from the last request of its first sweep."},
    {"health.busy_timeout", OPTION_DURATION, AT(health.busy_timeout), "10m", .min = SECOND,
     .max = DURATION_NEVER, .help = "The same for an OpenSM that is computing."},
    {"health.init_timeout", OPTION_DURATION, AT(health.init_timeout), "60s", .min = SECOND,
     .max = DURATION_NEVER,
     .help = "How long a master may leave a responsive port in Init without sweeping. Halfway, it "
             "is told to sweep, and it is killed only if it does not."},
    {"health.flap_limit", OPTION_INT, AT(health.flap_limit), "3", .min = 1, .max = 100,
     .help = "After this many masters were killed for doing no work, the next is left alone."},
    {"health.flap_window", OPTION_DURATION, AT(health.flap_window), "10m", .min = SECOND,
     .max = 24 * HOUR, .help = "How long a master must work for that count to be forgotten."},
    {"health.min_free_mb", OPTION_INT, AT(health.min_free_mb), "64", .max = INT32_MAX,
     .help = "With less space than this in state_dir, a member is not ready."},
    {"fencing", OPTION_LIST, AT(fencing), "[{method: switch-port}]", .max = 4,
     .items = fence_options, .item_size = sizeof(struct fence_config),
     .help = "Fence methods, tried in order. An empty list turns fencing off."},
    {"hooks.role_change", OPTION_PATH, AT(hooks.role_change),
     .help =
         "A program to run when this member's role changes, with the new and the old role as "
         "arguments, and SMWARDEN_CLUSTER, SMWARDEN_NODE, SMWARDEN_ROLE, SMWARDEN_OLD_ROLE, "
         "SMWARDEN_MASTER and SMWARDEN_EPOCH set. Runs are in order and never delay a failover."},
    {"hooks.host_link", OPTION_PATH, AT(hooks.host_link),
     .help =
         "A program that the leader runs when a host's link turns bad, and when it is ok "
         "again, with the verdict and the host as arguments, and SMWARDEN_CLUSTER, "
         "SMWARDEN_LINK, SMWARDEN_FAULTS and SMWARDEN_REASON set. One that fails is run again."},
    {"hooks.timeout", OPTION_DURATION, AT(hooks.timeout), "30s", .min = 100, .max = HOUR,
     .help = "After this long a hook is killed."},
    {"api.listen", OPTION_ADDRESS, AT(api.listen),
     .help = "Where to bind instead of the member's address, such as 0.0.0.0:9470."},
    {"api.open_reads", OPTION_BOOL, AT(api.open_reads), "false",
     .help = "Let anybody read what names jobs, accounts, namespaces and tenants. For a site with "
             "a single tenant."},
    {"api.revoked_tokens", OPTION_TEXTS, AT(api.revoked_tokens),
     .help = "The IDs of tokens from `smwarden token` that are no longer accepted."},
    {"api.token_file", OPTION_PATH, AT(api.token_file),
     .help = "A token of your own making, which allows what `smwarden token admin` does."},
    {"api.job_token_file", OPTION_PATH, AT(api.job_token_file),
     .help = "A token of your own making, which allows what `smwarden token jobs` does."},
    {"api.job_token_source", OPTION_NAME, AT(api.job_token_source), "slurm",
     .max = TOKEN_SOURCE_LONGEST, .help = "The source for whose jobs that token speaks."},
    {"api.tls_listen", OPTION_ADDRESS, AT(api.tls_listen),
     .help = "A further address, for HTTPS alone. The member's own serves both HTTP and HTTPS."},
    {"api.tls_certificate", OPTION_PATH, AT(api.tls_certificate),
     .help = "The site's certificate chain, in PEM, in place of the one made from the cluster key. "
             "A reload takes up a new one."},
    {"api.tls_key", OPTION_PATH, AT(api.tls_key), .help = "Its private key, in PEM."},
    {0},
};

const struct option_spec *const config_options[] = {main_options, qos_options, topology_options,
                                                    link_options, NULL};
