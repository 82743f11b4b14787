#include "reader.h"

#include "smwarden/base/file.h"
#include "smwarden/net/address.h"
#include "smwarden/net/token.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILE_LIMIT = 256 * 1024
};

void *config_own(struct config *config, void *memory)
{
    return *LIST_ADD(&config->allocations) = memory;
}

struct config *config_ref(struct config *config)
{
    config->extra_references++;
    return config;
}

void config_free(struct config *config)
{
    if (!config || config->extra_references-- > 0)
        return;
    LIST_EACH(memory, &config->allocations)
        free(*memory);
    free(config->allocations.items);
    free(config->paths.items);
    free(config);
}

static const char *shared_field(const struct member_config *a, const struct member_config *b)
{
    if (strcasecmp(a->name, b->name) == 0)
        return "name";
    if (a->port_guid && a->port_guid == b->port_guid)
        return "port_guid";
    if (strcasecmp(a->address, b->address) == 0)
        return "address";
    return a->priority == b->priority ? "priority" : NULL;
}

static bool check_members(const struct config *config, struct error *error)
{
    LIST_EACH(member, &config->members) {
        if (!member->port_guid == (config->fabric == FABRIC_INFINIBAND))
            return FAIL(error, "%s:%d: %s %s", config->path, member->line, member->name,
                        member->port_guid
                            ? "has a port_guid, but with fabric: roce there is no port"
                            : "needs 'port_guid', as ibstat -p prints it");
        if (member->priority >= config->master_priority)
            return FAIL(error, "%s:%d: the priority of %s (%d) must be below master_priority (%d)",
                        config->path, member->line, member->name, member->priority,
                        config->master_priority);
        if (member->address[0] == ':' || text_after(member->address, "0.0.0.0:") ||
            text_after(member->address, "[::]:"))
            return FAIL(error,
                        "%s:%d: the address of %s must be one that its peers can reach; to bind "
                        "all addresses, set api.listen",
                        config->path, member->line, member->name);
        for (const struct member_config *earlier = config->members.items; earlier < member;
             earlier++)
            if (shared_field(earlier, member))
                return FAIL(error,
                            "%s:%d: %s has the same %s as %s on line %d; each member needs its own",
                            config->path, member->line, member->name, shared_field(earlier, member),
                            earlier->name, earlier->line);
    }
    return true;
}

static bool check_fencing(const struct config *config, struct error *error)
{
    LIST_EACH(fence, &config->fencing) {
        if (fence->method == FENCE_AGENT && !fence->agent)
            return FAIL(error, "%s:%d: method agent needs 'agent', the program to run",
                        config->path, fence->line);
        if (fence->method != FENCE_AGENT &&
            (fence->agent || fence->options.count || fence->secrets_file))
            return FAIL(error, "%s:%d: agent, options and secrets_file go with method agent only",
                        config->path, fence->line);
    }
    return true;
}

static bool check_api(const struct config *config, struct error *error)
{
    LIST_EACH(id, &config->api.revoked_tokens)
        if (strlen(*id) != TOKEN_ID_DIGITS || (*id)[strspn(*id, "0123456789abcdef")])
            return FAIL(error,
                        "%s: api.revoked_tokens takes a token's ID, which is the %d digits before "
                        "its last '~'",
                        config->path, TOKEN_ID_DIGITS);
    return !config->api.tls_certificate == !config->api.tls_key ||
           FAIL(error, "%s: api.tls_certificate and api.tls_key go together", config->path);
}

static bool check_fabric(const struct config *config, struct error *error)
{
    const char *alien = config->mode != CONFIG_MANAGE    ? "mode"
                        : config->topology.exports.count ? "topology.exports"
                                                         : NULL;
    return config->fabric != FABRIC_ROCE || !alien ||
           FAIL(error, "%s: %s needs an InfiniBand subnet, and fabric is roce", config->path,
                alien);
}

struct config *config_parse(const char *path, const char *text, struct error *error)
{
    struct config *config = xcalloc(1, sizeof *config);
    AUTO_FREE char *here = getcwd(NULL, 0);
    config->self = -1;
    config->path = config_own(config, *path == '/' ? xstrdup(path)
                                                   : xasprintf("%s/%s", here ? here : "", path));
    if (config_read_yaml(config, text, error) && check_members(config, error) &&
        check_fabric(config, error) && check_fencing(config, error) && check_api(config, error) &&
        qos_config_check(config, error) && topology_config_check(config, error))
        return config;
    config_free(config);
    return NULL;
}

bool config_is_subnet_name(const char *given)
{
    struct stat status;
    bool is_file = stat(given, &status) == 0 && !S_ISDIR(status.st_mode);
    return text_is_name(given, 63) && !is_file && !text_ends_with(given, ".yaml") &&
           !text_ends_with(given, ".yml");
}

char *config_path(const char *given)
{
    return config_is_subnet_name(given) ? xasprintf(CONFIG_DIRECTORY "/%s.yaml", given)
                                        : xstrdup(given);
}

struct config *config_load(const char *given, struct error *error)
{
    AUTO_FREE char *path = config_path(given);
    AUTO_BUF struct buf text = {0};
    return file_read_typed(path, FILE_LIMIT, &text, error)
               ? config_parse(path, buf_text(&text), error)
               : NULL;
}

int config_member(const struct config *config, const char *name, struct error *error)
{
    AUTO_BUF struct buf names = {0};
    LIST_EACH(member, &config->members) {
        if (text_equal(member->name, name))
            return (int)(member - config->members.items);
        buf_printf(&names, "%s%s", names.size ? ", " : "", member->name);
    }
    error_set(error, "no member is named '%s'; the members are %s", name, buf_text(&names));
    return -1;
}

int config_member_by_guid(const struct config *config, uint64_t guid)
{
    LIST_EACH(member, &config->members)
        if (member->port_guid == guid)
            return (int)(member - config->members.items);
    return -1;
}

const char *config_local_member(const struct config *config, bool (*is_local)(uint64_t guid),
                                struct error *error)
{
    bool by_address = config->fabric == FABRIC_ROCE;
    const char *name = NULL;
    LIST_EACH(member, &config->members) {
        if (by_address ? !address_is_local(member->address) : !is_local(member->port_guid))
            continue;
        if (name)
            return FAIL_NULL(error, "the %s of both %s and %s are on this host; choose with --node",
                             by_address ? "addresses" : "ports", name, member->name);
        name = member->name;
    }
    return name ? name
                : FAIL_NULL(error,
                            "%s: no member's %s is on this host; compare with %s, or use --node",
                            config->path, by_address ? "address" : "port_guid",
                            by_address ? "ip address" : "ibstat -p");
}

const char *config_listen_address(const struct config *config)
{
    return config->api.listen ? config->api.listen : config->members.items[config->self].address;
}

char *config_fill_path(const struct config *config, const char *pattern, const char *node)
{
    AUTO_FREE char *named = text_replace(pattern, "{node}", node);
    return text_replace(named, "{cluster}", config->cluster);
}

bool config_select(struct config *config, const char *name, struct error *error)
{
    config->self = config_member(config, name, error);
    if (config->self < 0)
        return false;
    LIST_EACH(field, &config->paths)
        **field = config_own(config, config_fill_path(config, **field, name));
    if (!config->opensm.log)
        config->opensm.log = config_own(config, xasprintf("%s/opensm.log", config->state_dir));
    return true;
}
