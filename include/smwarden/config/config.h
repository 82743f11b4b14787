/* smwarden.yaml, read and checked. Errors name the file, the line and the cause. */
#pragma once

#include "smwarden/base/text.h"
#include "smwarden/config/links.h"
#include "smwarden/config/option.h"
#include "smwarden/config/qos.h"
#include "smwarden/config/topology.h"

#define CONFIG_DIRECTORY "/etc/smwarden"
#define CONFIG_DEFAULT_PATH CONFIG_DIRECTORY "/smwarden.yaml"

enum config_fabric {
    FABRIC_INFINIBAND,
    FABRIC_ROCE
};

enum config_mode {
    CONFIG_MANAGE,
    CONFIG_OBSERVE,
    CONFIG_PACEMAKER
};
enum fence_method {
    FENCE_SWITCH_PORT,
    FENCE_AGENT
};

extern const char *const config_mode_names[];

struct member_config {
    int line;
    const char *name, *address;
    uint64_t port_guid;
    int priority;
    struct pairs fence_options;
};

struct fence_config {
    int line;
    enum fence_method method;
    const char *agent, *secrets_file;
    struct pairs options;
    int64_t timeout;
};

struct config {
    const char *path; /* absolute */
    int self;         /* the index into `members`; -1 until config_select */

    const char *cluster, *key_file, *second_key_file, *state_dir, *run_dir;
    LIST(struct member_config) members;
    enum config_fabric fabric;
    enum config_mode mode;
    int master_priority;
    int64_t hold_timeout;
    struct {
        const char *binary, *config, *cache_dir, *log;
        int log_limit_mb;
        bool replay_routes, keep_routes, path_bridge;
        enum config_toggle move_sm_lid;
    } opensm;
    struct {
        int64_t freeze_timeout, hang_timeout, busy_timeout, init_timeout, flap_window;
        int flap_limit, min_free_mb;
    } health;
    LIST(struct fence_config) fencing;
    struct {
        const char *role_change, *host_link;
        int64_t timeout;
    } hooks;
    struct {
        const char *listen, *token_file, *job_token_file, *job_token_source;
        struct texts revoked_tokens;
        bool open_reads;
        const char *tls_listen, *tls_certificate, *tls_key;
    } api;
    struct qos_config qos;
    struct topology_config topology;
    struct links_config links;

    int extra_references;
    LIST(void *) allocations;
    LIST(const char **) paths;
};

/* Whether the value of -c is a subnet's name, such as rail1, rather than a file. */
bool config_is_subnet_name(const char *given);
/* The file that -c stands for: rail1 is /etc/smwarden/rail1.yaml. The caller frees it. */
char *config_path(const char *given);
/* Reads config_path(given). */
struct config *config_load(const char *given, struct error *error);
/* As config_load, with the file's text given. */
struct config *config_parse(const char *path, const char *text, struct error *error);
/* `pattern` with {node} and {cluster} filled in. The caller frees it. */
char *config_fill_path(const struct config *config, const char *pattern, const char *node);
/* Makes the member called `name` this one, and fills in {node} and {cluster} in every path. */
bool config_select(struct config *config, const char *name, struct error *error);
/* The member's index, or -1 with an error that lists the names. */
int config_member(const struct config *config, const char *name, struct error *error);
/* The index of the member with that port GUID, or -1. */
int config_member_by_guid(const struct config *config, uint64_t guid);
/* The name of the one member whose port `is_local`, or NULL. */
const char *config_local_member(const struct config *config, bool (*is_local)(uint64_t guid),
                                struct error *error);
/* The first key whose change a reload cannot take, or NULL. */
const char *config_needs_restart(const struct config *old, const struct config *new);
/* The first key whose change can restart OpenSM, or NULL. */
const char *config_restarts_opensm(const struct config *old, const struct config *new);
/* Where this member binds. */
const char *config_listen_address(const struct config *config);
/* Gives `memory` to the configuration, which frees it with itself. */
void *config_own(struct config *config, void *memory);
/* Keeps it through one more config_free. Only one thread may call these two. */
struct config *config_ref(struct config *config);
void config_free(struct config *config);

#define AUTO_CONFIG CLEANUP(config_free_indirect)
static inline void config_free_indirect(struct config **config)
{
    config_free(*config);
}
