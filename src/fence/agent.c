#include "smwarden/fence/fence.h"

#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/net/key.h"

#include <zlib.h>

enum {
    STATUS_ON = 0,
    STATUS_OFF = 2
};

struct fence_agent {
    const char *program, *input; /* the input holds secrets */
    int64_t timeout;
};

static void add_pairs(struct buf *input, const struct pairs *pairs, const char *target)
{
    LIST_EACH(pair, pairs) {
        AUTO_FREE char *value = text_replace(pair->value, "{target}", target);
        buf_printf(input, "%s=%s\n", pair->name, value);
    }
}

static bool add_secrets(struct buf *input, const char *path, struct error *error)
{
    AUTO_FREE char *permitted = secret_load(path, error);
    AUTO_BUF struct buf text = {0};
    if (!permitted || !file_read_text(path, 4096, &text, error))
        return false;
    int number = 1;
    for (char *rest = text.data, *line; (line = text_next_line(&rest)); number++) {
        line = text_trim(line);
        if (*line && *line != '#' && !strchr(line, '='))
            return FAIL(error, "%s:%d: expected NAME=VALUE", path, number);
        buf_printf(input, "%s\n", line);
    }
    return true;
}

/* Whether the site's options say which outlet or machine is meant. A second name must not be added
 * then: fence_xvm refuses one, and with port_as_ip it would replace the device's address. */
static bool names_the_plug(const char *input)
{
    static const char *const names[] = {"plug", "port",       "domain",
                                        "uuid", "port_as_ip", "port-as-ip"};
    AUTO_FREE char *copy = xstrdup(input);
    for (char *rest = copy, *line; (line = text_next_line(&rest));) {
        const char *name = text_trim(strsep(&line, "="));
        for (size_t i = 0; i < ARRAY_LEN(names); i++)
            if (text_equal(name, names[i]))
                return true;
    }
    return false;
}

/* Most agents ignore nodename: those of PDUs and hypervisors take their target from plug. */
static void add_plug(struct buf *input, const char *target)
{
    /* A PDU would take a name such as "2" for the number of an outlet. */
    bool is_number = !target[strspn(target, "0123456789")];
    if (!is_number && !names_the_plug(input->data))
        buf_printf(input, "plug=%s\n", target);
}

/* Agents repeat lines of their input in warnings, so every value is blanked. After a mistake in
 * the options, their last line only points to the usage, and the one before names the mistake. */
static char *last_complaint(const struct fence_agent *agent, struct buf *errors)
{
    const char *last = "";
    for (char *rest = errors->data, *line; (line = text_next_line(&rest));)
        if (*text_trim(line) && !strstr(line, "Please use '-h' for usage"))
            last = text_trim(line);
    char *complaint = xstrdup(last);
    AUTO_FREE char *input = xstrdup(agent->input);
    for (char *rest = input, *line; (line = text_next_line(&rest));) {
        const char *value = strchr(line, '=') ? text_trim(strchr(line, '=') + 1) : "";
        for (char *at = complaint; *value && (at = strstr(at, value)); at += strlen(value))
            memset(at, '*', strlen(value));
    }
    return complaint;
}

static bool run_action(const struct fence_agent *agent, const char *action, int wanted,
                       const atomic_bool *cancel, struct error *error)
{
    /* The action comes last, because the last line wins and the default is reboot. */
    AUTO_FREE char *input = xasprintf("%saction=%s\n", agent->input, action);
    struct child_command command = {.argv = (const char *[]){agent->program, NULL},
                                    .input = input,
                                    .timeout_ms = agent->timeout,
                                    .cancel = cancel};
    CLEANUP(child_result_free) struct child_result result;
    if (!child_run(&command, &result, error))
        return false;
    AUTO_FREE char *complaint = last_complaint(agent, &result.errors);
    return result.status == wanted ||
           FAIL(error, "%s, action %s: exit status %d instead of %d%s%.200s", agent->program,
                action, result.status, wanted, *complaint ? ": " : "", complaint);
}

bool fence_agent_input(const struct fence_config *method, const struct member_config *target,
                       struct buf *input, struct error *error)
{
    buf_printf(input, "nodename=%s\n", target->name);
    add_pairs(input, &method->options, target->name);
    add_pairs(input, &target->fence_options, target->name);
    if (method->secrets_file && !add_secrets(input, method->secrets_file, error))
        return false;
    add_plug(input, target->name);
    return true;
}

bool fence_agent_run(const struct fence_config *method, const struct member_config *target, bool on,
                     const atomic_bool *cancel, struct error *error)
{
    AUTO_BUF struct buf input = {0};
    if (!fence_agent_input(method, target, &input, error))
        return false;
    struct fence_agent agent = {method->agent, input.data, method->timeout};
    return run_action(&agent, on ? "on" : "off", 0, cancel, error) &&
           run_action(&agent, "status", on ? STATUS_ON : STATUS_OFF, NULL, error);
}

static uint32_t hash_text(uint32_t hash, const char *text)
{
    return (uint32_t)crc32(hash, (const Bytef *)text, strlen(text) + 1);
}

/* The agent's path in the low half, and its options in the high one. Passwords stay out, since
 * the result is stored, and goes into support bundles. */
uint32_t fence_agent_hash(const struct fence_config *method)
{
    uint32_t options = 0;
    LIST_EACH(option, &method->options)
        if (!strstr(option->name, "pass"))
            options ^= hash_text(hash_text(0, option->name), option->value);
    return options << 16 | (uint16_t)hash_text(0, method->agent) | 1;
}

/* Among the methods with that agent, the same options count most and then the same place, since
 * options may have been mended. */
const struct fence_config *fence_agent_of(const struct config *config,
                                          const struct fence_record *fence, struct error *error)
{
    const struct fence_config *found = NULL;
    int best = -1;
    LIST_EACH(method, &config->fencing) {
        if (!method->agent)
            continue;
        uint32_t hash = fence_agent_hash(method);
        bool in_place = method - config->fencing.items == fence->method;
        bool fits = (uint16_t)fence->agent == (uint16_t)hash;
        int likeness = 2 * (hash == fence->agent) + in_place;
        if (fits && likeness > best) {
            found = method;
            best = likeness;
        }
    }
    return found
               ?: FAIL_NULL(error, "the fence agent that powered it off is no longer under "
                                   "fencing; put it back, or power the node on yourself");
}
