#include "smwarden/opensm/plugin.h"

#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"
#include "smwarden/plugin/protocol.h"

#include <errno.h>
#include <unistd.h>

enum {
    TIMEOUT_MS = 5000
};

/* The loader looks for the plugin as it would for OpenSM, and binds its symbols to that OpenSM. */
bool plugin_fits(const char *binary)
{
    AUTO_FREE char *preload =
        xasprintf("LD_PRELOAD=%s " PLUGIN_LIBRARY, getenv("LD_PRELOAD") ?: "");
    struct child_command command = {.argv = (const char *[]){binary, "--version", NULL},
                                    .env = (const char *[]){preload, PLUGIN_QUESTION "=1", NULL},
                                    .timeout_ms = TIMEOUT_MS};
    CLEANUP(child_result_free) struct child_result result;
    if (!child_run(&command, &result, NULL) || result.status)
        return false;
    const char *built_for = NULL;
    for (char *rest = result.output.data, *line; (line = text_next_line(&rest));) {
        if (built_for && text_equal(line, built_for))
            return true;
        built_for = built_for ?: text_after(line, PLUGIN_ANSWER);
    }
    return false;
}

/* OpenSM takes a comma only after the first name, so ours comes last, after a space. */
void plugin_add_option(const struct opensm_options *site, struct opensm_options *owned)
{
    const char *theirs = opensm_options_get(site, "event_plugin_name") ?: "";
    AUTO_FREE char *copy = xstrdup(theirs);
    for (char *rest = copy, *name; (name = strsep(&rest, ", \t"));)
        if (text_equal(name, PLUGIN_NAME))
            return;
    opensm_options_set(owned, "event_plugin_name", "%s%s" PLUGIN_NAME, theirs, *theirs ? " " : "");
}

static char *path_of(const char *run_dir, const char *name)
{
    return xasprintf("%s/" PLUGIN_DIRECTORY "/%s", run_dir, name);
}

static bool set_flag(const char *run_dir, const char *name, bool on, struct error *error)
{
    AUTO_FREE char *path = path_of(run_dir, name);
    if (!dir_create_for(path, 0700, error))
        return false;
    if (on)
        return file_exists(path) || file_write_volatile(path, "", 0, 0600, error);
    return unlink(path) == 0 || errno == ENOENT || FAIL(error, "cannot remove %s: %m", path);
}

void plugin_set_keeping(const char *run_dir, bool keep_routes)
{
    struct error error;
    if (!set_flag(run_dir, PLUGIN_KEEP_FILE, keep_routes, &error))
        log_warning("OpenSM's plugin cannot be told of opensm.keep_routes: %s", error.text);
}

bool plugin_is_keeping(const char *run_dir)
{
    AUTO_FREE char *path = path_of(run_dir, PLUGIN_KEEP_FILE);
    return file_exists(path);
}

void plugin_forget(const char *run_dir)
{
    set_flag(run_dir, PLUGIN_LOADED_FILE, false, NULL);
}

bool plugin_is_loaded(const char *run_dir, pid_t pid)
{
    AUTO_FREE char *path = path_of(run_dir, PLUGIN_LOADED_FILE);
    AUTO_BUF struct buf text = {0};
    uint64_t loader;
    return file_read(path, 64, &text, NULL) && text_to_u64(buf_text(&text), &loader) &&
           (!pid || loader == (uint64_t)pid);
}

void plugin_set_avoided(const char *run_dir, const char *lines)
{
    AUTO_FREE char *path = path_of(run_dir, PLUGIN_AVOID_FILE);
    struct error error;
    if (*lines ? !dir_create_for(path, 0700, &error) ||
                     !file_write_volatile(path, lines, strlen(lines), 0600, &error)
               : !set_flag(run_dir, PLUGIN_AVOID_FILE, false, &error))
        log_warning("OpenSM's plugin cannot be told which links to avoid: %s", error.text);
}

bool plugin_ask_rebalance(const char *run_dir, struct error *error)
{
    return set_flag(run_dir, PLUGIN_REBALANCE_FILE, true, error);
}

bool plugin_rebalance_waits(const char *run_dir)
{
    AUTO_FREE char *path = path_of(run_dir, PLUGIN_REBALANCE_FILE);
    return file_exists(path);
}

void plugin_cancel_rebalance(const char *run_dir)
{
    set_flag(run_dir, PLUGIN_REBALANCE_FILE, false, NULL);
}
