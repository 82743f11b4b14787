#include "smwarden/opensm/build.h"

#include "smwarden/base/child.h"
#include "smwarden/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TIMEOUT_MS = 5000,
    FILE_LIMIT = 1 << 20
};

static void take_version(const char *banner, struct short_text *version)
{
    const char *found = strstr(banner, "OpenSM ");
    if (!found)
        return;
    found += strlen("OpenSM ");
    text_copy(version->text, MIN(strcspn(found, "\r\n") + 1, sizeof version->text), found);
    text_make_printable(version->text);
}

static bool ask(const char *binary, const char *conf, const char *path, struct opensm_build *build)
{
    struct child_command command = {
        .argv = (const char *[]){binary, "--config", conf, "--create-config", path, NULL},
        .timeout_ms = TIMEOUT_MS};
    CLEANUP(child_result_free) struct child_result result;
    AUTO_BUF struct buf text = {0};
    if (!child_run(&command, &result, &build->failure) ||
        !file_read(path, FILE_LIMIT, &text, &build->failure))
        return false;
    take_version(buf_text(&result.output), &build->version);
    opensm_options_parse(&build->defaults, buf_text(&text));
    return (!result.status && opensm_build_knows(build, "routing_engine")) ||
           FAIL(&build->failure, "it wrote none, and exited with status %d", result.status);
}

/* The daemon can always write to run_dir. A command may come before it, or from another user. */
static char *scratch_template(const struct config *config)
{
    const char *elsewhere = getenv("TMPDIR");
    if (access(config->run_dir, W_OK | X_OK) == 0)
        return xasprintf("%s/smwarden-options-XXXXXX", config->run_dir);
    return xasprintf("%s/smwarden-options-XXXXXX", elsewhere && *elsewhere ? elsewhere : P_tmpdir);
}

/* With a `conf` that sets options, they stand among the defaults as OpenSM has read them. */
static void read_with(const struct config *config, const char *conf, struct opensm_build *build)
{
    const char *binary = config->opensm.binary;
    AUTO_FREE char *path = scratch_template(config);
    opensm_build_free(build);
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    bool known = fd < 0 ? FAIL(&build->failure, "%s: %m", path) : ask(binary, conf, path, build);
    if (fd >= 0)
        unlink(path);
    if (known)
        return;
    opensm_options_free(&build->defaults);
    error_set(&build->failure, "the defaults of %s are not known (--create-config): %s", binary,
              build->failure.text);
}

void opensm_build_read(const struct config *config, struct opensm_build *build)
{
    read_with(config, "/dev/null", build);
}

void opensm_build_try(const struct config *config, const char *text, struct opensm_options *taken)
{
    AUTO_FREE char *path = scratch_template(config);
    AUTO_BUILD struct opensm_build build = {0};
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return;
    if (fd_write_all(fd, text, strlen(text)))
        read_with(config, path, &build);
    unlink(path);
    *taken = build.defaults;
    build.defaults = (struct opensm_options){0};
}

bool opensm_build_engines(const char *binary, struct opensm_options *engines)
{
    static const char heading[] = "Supported engines:";
    struct child_command command = {.argv = (const char *[]){binary, "--help", NULL},
                                    .timeout_ms = TIMEOUT_MS};
    CLEANUP(child_result_free) struct child_result result;
    char *list =
        child_run(&command, &result, NULL) ? strstr(buf_text(&result.output), heading) : NULL;
    char *end = list ? strstr(list, "\n\n") : NULL;
    if (!end)
        return false;
    *end = '\0';
    for (char *rest = list + strlen(heading), *name; (name = strsep(&rest, ",. \t\n"));)
        if (*name)
            opensm_options_set(engines, name, "%s", "");
    opensm_options_set(engines, "minhop", "%s", "");
    opensm_options_set(engines, "no_fallback", "%s", "");
    return true;
}

bool opensm_build_equal(const struct opensm_build *a, const struct opensm_build *b)
{
    LIST_EACH(option, &a->defaults.list)
        if (!text_equal(opensm_options_get(&a->defaults, option->name),
                        opensm_options_get(&b->defaults, option->name)))
            return false;
    return a->defaults.list.count == b->defaults.list.count &&
           text_equal(a->version.text, b->version.text);
}

void opensm_build_free(struct opensm_build *build)
{
    opensm_options_free(&build->defaults);
    *build = (struct opensm_build){0};
}

void opensm_build_options(const struct opensm_build *build, const char *text,
                          struct opensm_options *options)
{
    opensm_options_free(options);
    LIST_EACH(option, &build->defaults.list)
        opensm_options_set(options, option->name, "%s", option->value);
    opensm_options_parse(options, text ? text : "");
}
