/* smwarden bundle: what a support case needs. Files are taken by name, never by directory, so
 * that a new file with keys in it stays out until somebody decides otherwise. */
#include "bundle.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"
#include "smwarden/cluster/blob.h"
#include "smwarden/cluster/stored.h"
#include "smwarden/doctor/doctor.h"
#include "smwarden/net/token.h"
#include "smwarden/opensm/replay.h"
#include "smwarden/opensm/site.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum {
    FORMAT = 1,
    TAIL_LIMIT = 16 << 20,
    PEER_TIMEOUT_MS = 3000
};

enum content {
    PLAIN,
    OPENSM_OPTIONS,
    OPENSM_OUTPUT,
    YAML
};

struct bundle {
    struct cli *cli;
    struct archive entries;
    struct secrets secrets;
    json_t *missing;          /* by name: why */
    struct short_text folder; /* of the subnet in hand, with its slash; or empty */
};

static void bundle_free(struct bundle *bundle)
{
    archive_free(&bundle->entries);
    secrets_free(&bundle->secrets);
    json_decref(bundle->missing);
}

static void lack(struct bundle *bundle, const char *name, const char *why)
{
    AUTO_FREE char *whole = xasprintf("%s%s", bundle->folder.text, name);
    json_object_set_new(bundle->missing, whole, json_text(why));
}

/* Takes over `data`. */
static void add(struct bundle *bundle, const char *name, struct buf *data, enum content content)
{
    struct error error;
    /* A crash can leave NULs in a log, and they would hide what follows from redaction. */
    for (size_t i = 0; i < data->size; i++)
        if (!data->data[i])
            data->data[i] = ' ';
    if (content == OPENSM_OPTIONS)
        secrets_take_opensm(&bundle->secrets, data);
    if (content == OPENSM_OUTPUT)
        secrets_redact_log(data);
    if (content == YAML && !secrets_take_yaml(&bundle->secrets, data, &error)) {
        lack(bundle, name, error.text);
        buf_free(data);
        return;
    }
    AUTO_FREE char *whole = xasprintf("%s%s", bundle->folder.text, name);
    *archive_add(&bundle->entries, whole) = *data;
    *data = (struct buf){0};
}

/* The whole lines among the file's last TAIL_LIMIT bytes. */
static bool read_tail(const char *path, struct buf *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return false;
    size_t size = MIN(status.st_size, TAIL_LIMIT);
    AUTO_FREE char *data = xcalloc(size + 1, 1);
    ssize_t got = pread(fd, data, size, status.st_size - (off_t)size);
    if (got < 0)
        return false;
    const char *line_end = status.st_size > TAIL_LIMIT ? memchr(data, '\n', got) : NULL;
    size_t skipped = line_end ? line_end + 1 - data : 0;
    buf_add(out, data + skipped, got - skipped);
    return true;
}

static void add_file(struct bundle *bundle, const char *name, const char *path,
                     enum content content)
{
    AUTO_BUF struct buf data = {0};
    if (read_tail(path, &data)) {
        add(bundle, name, &data, content);
    } else if (errno != ENOENT) {
        AUTO_FREE char *why = xasprintf("%s: %m", path);
        lack(bundle, name, why);
    }
}

static void add_from(struct bundle *bundle, const char *folder, const char *directory,
                     const char *file, enum content content)
{
    AUTO_FREE char *name = xasprintf("%s/%s", folder, file),
                   *path = xasprintf("%s/%s", directory, file);
    add_file(bundle, name, path, content);
}

static void add_site(struct bundle *bundle, const struct config *config)
{
    AUTO_SITE struct site site = {0};
    struct error error;
    if (!site_read_offline(config, &site, NULL, &error))
        lack(bundle, "site", error.text);
    if (!site.texts[SITE_OPTIONS] && config->opensm.config)
        add_file(bundle, "site/opensm.conf", config->opensm.config, OPENSM_OPTIONS);
    for (int i = 0; i < SITE_FILES; i++) {
        if (!site.texts[i])
            continue;
        AUTO_FREE char *name = xasprintf("site/%s", site_file_name(i));
        struct buf text = {0};
        buf_puts(&text, site.texts[i]);
        add(bundle, name, &text, i == SITE_OPTIONS ? OPENSM_OPTIONS : PLAIN);
    }
}

static void add_files(struct bundle *bundle, const struct config *config)
{
    static const char *const state[] = {"state.json",      "journal.jsonl",   "journal.jsonl.1",
                                        "partitions.conf", "qos-policy.conf", "guid2lid",
                                        "jobs.jsonl"};
    AUTO_FREE char *older_log = xasprintf("%s.1", config->opensm.log);
    secrets_learn_config(&bundle->secrets, config);
    add_file(bundle, "smwarden.yaml", config->path, YAML);
    add_site(bundle, config);
    for (size_t i = 0; i < ARRAY_LEN(state); i++)
        add_from(bundle, "state", config->state_dir, state[i], PLAIN);
    add_from(bundle, "state", config->state_dir, "last-hang.txt", OPENSM_OUTPUT);
    add_from(bundle, "run", config->run_dir, "opensm.conf", OPENSM_OPTIONS);
    add_from(bundle, "run", config->run_dir, "opensm.out", OPENSM_OUTPUT);
    add_from(bundle, "run", config->run_dir, "opensm.log", OPENSM_OUTPUT);
    add_file(bundle, "opensm.log", config->opensm.log, OPENSM_OUTPUT);
    add_file(bundle, "opensm.log.1", older_log, OPENSM_OUTPUT);
}

/* False if the daemon is not there at all. */
static bool add_answer(struct bundle *bundle, struct cli *cli, const char *name,
                       struct http_call call)
{
    struct http_result result;
    if (cli_call(cli, call, &result))
        add(bundle, name, &result.body, PLAIN);
    else
        lack(bundle, name, result.error.text);
    buf_free(&result.body);
    return result.status;
}

static void add_daemon(struct bundle *bundle)
{
    static const char *const answers[][2] = {{"status.json", "/v1/status"},
                                             {"events.json", "/v1/events?limit=2000"},
                                             {"metrics.txt", "/metrics"},
                                             {"fabric.json", "/v1/fabric"},
                                             {"qos.json", "/v1/qos"},
                                             {"qos-plan.json", "/v1/qos/plan"},
                                             {"jobs.json", "/v1/jobs"},
                                             {"links.json", "/v1/links?verdict=suspect"},
                                             {"congestion.json", "/v1/links?by=wait&limit=200"}};
    for (size_t i = 0; i < ARRAY_LEN(answers); i++)
        if (!add_answer(bundle, bundle->cli, answers[i][0],
                        (struct http_call){.url = answers[i][1]}))
            return;
}

/* As the leader last read them back. */
static void add_tables(struct bundle *bundle, const struct config *config)
{
    static const char name[] = "forwarding-tables.txt";
    AUTO_FREE char *path = xasprintf("%s/replicas/" TABLES_REPLICA, config->state_dir);
    struct version version;
    struct error error = {"they could not be put into words"};
    AUTO_BLOB struct blob *stored = blob_load(path, &version, &error);
    CLEANUP(tables_free) struct fabric_tables tables = {0};
    AUTO_CLOSE int fd = memfd_create(name, MFD_CLOEXEC);
    AUTO_BUF struct buf text = {0};
    if (stored && tables_decode(stored->data, stored->size, &tables, &error) &&
        replay_write(fd, &tables, SIZE_MAX) && cli_read_back(fd, &text, &error))
        add(bundle, name, &text, PLAIN);
    else
        lack(bundle, name, error.text);
}

static void add_doctor(struct bundle *bundle)
{
    struct error error;
    json_auto_t *findings = cli_examine(bundle->cli, &error);
    struct buf text = {0};
    if (!findings)
        return lack(bundle, "doctor.txt", error.text);
    doctor_print(findings, &text);
    add(bundle, "doctor.txt", &text, PLAIN);
}

/* The other side of a failover is in the peers' journals. */
static void add_peer(struct bundle *bundle, const struct member_config *member)
{
    struct cluster_key key;
    bool has_key = key_load(bundle->cli->config->key_file, &key, NULL);
    AUTO_FREE char *token = has_key ? token_make(&key, &(struct token){TOKEN_READ}) : NULL;
    CLEANUP(cli_disconnect)
    struct cli peer = {.url = member->address,
                       .token = token,
                       .public_key = has_key ? xmemdup(key.public, KEY_SIZE) : NULL};
    AUTO_FREE char *status = xasprintf("peers/%s/status.json", member->name),
                   *events = xasprintf("peers/%s/events.json", member->name);
    struct http_call call = {.url = "/v1/status", .timeout_ms = PEER_TIMEOUT_MS};
    if (!add_answer(bundle, &peer, status, call))
        return;
    call.url = "/v1/events?limit=2000";
    add_answer(bundle, &peer, events, call);
}

static void add_manifest(struct bundle *bundle)
{
    struct utsname system = {0};
    uname(&system);
    json_auto_t *manifest =
        json_pack("{si ss ss so so sO}", "format", FORMAT, "smwarden", SMWARDEN_VERSION, "created",
                  clock_format(clock_wall_ms()).text, "host", json_text(system.nodename), "kernel",
                  json_textf("%s %s", system.release, system.machine), "missing", bundle->missing);
    struct buf text = {0};
    json_write(&text, manifest);
    add(bundle, "manifest.json", &text, PLAIN);
}

static char *name_for(const struct config *config)
{
    char stamp[32];
    time_t now = time(NULL);
    struct tm utc = {0};
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &utc));
    return config ? xasprintf("smwarden-%s-%s-%s", config->cluster,
                              config->members.items[config->self].name, stamp)
                  : xasprintf("smwarden-%s", stamp);
}

static int report(const struct bundle *bundle, const char *path)
{
    AUTO_BUF struct buf missing = {0};
    const char *name;
    json_t *why;
    json_object_foreach(bundle->missing, name, why)
        buf_printf(&missing, "%s%s", missing.size ? ", " : "; manifest.json says why it lacks ",
                   name);
    return cli_succeed(bundle->cli, "wrote %s: %s, keys removed%s", path,
                       text_count(bundle->entries.count, "file").text, buf_text(&missing));
}

/* It gets what it can of a member whose daemon is down. */
static bool collect(struct bundle *bundle, struct error *error)
{
    struct cli *cli = bundle->cli;
    const struct config *config = cli->url ? NULL : cli_config(cli, error);
    if (!cli->url && !config)
        return false;
    add_daemon(bundle);
    if (!config && !bundle->entries.count)
        return FAIL(error, "%s", json_get_text(bundle->missing, "status.json"));
    add_doctor(bundle);
    if (config) {
        add_files(bundle, config);
        add_tables(bundle, config);
        LIST_EACH(member, &config->members)
            if (member != &config->members.items[config->self])
                add_peer(bundle, member);
    }
    return true;
}

static int finish(struct bundle *bundle, const struct config *config)
{
    const struct cli *cli = bundle->cli;
    struct error error;
    add_manifest(bundle);
    LIST_EACH(entry, &bundle->entries)
        secrets_scrub(&bundle->secrets, &entry->data);
    AUTO_FREE char *name = name_for(config);
    AUTO_FREE char *path =
        cli->arguments.count ? xstrdup(cli->arguments.items[0]) : xasprintf("%s.tar.gz", name);
    if (!archive_write(path, name, &bundle->entries, &error))
        return cli_fail(cli, "%s", error.text);
    return report(bundle, path);
}

static int run(struct cli *cli)
{
    struct error error;
    CLEANUP(bundle_free) struct bundle bundle = {.cli = cli, .missing = json_object()};
    return collect(&bundle, &error) ? finish(&bundle, cli->url ? NULL : cli->config)
                                    : cli_fail(cli, "%s", error.text);
}

/* One subnet's keys are scrubbed from the others' files too. */
static int run_on_all(struct cli *cli, struct cli *rails, size_t count)
{
    CLEANUP(bundle_free) struct bundle bundle = {.missing = json_object()};
    for (bundle.cli = rails; bundle.cli < rails + count; bundle.cli++) {
        const struct config *config = cli_config(bundle.cli, NULL);
        struct error error;
        snprintf(bundle.folder.text, sizeof bundle.folder.text, "%s/",
                 config ? config->cluster : basename(bundle.cli->config_path));
        if (!collect(&bundle, &error))
            lack(&bundle, "smwarden.yaml", error.text);
    }
    *bundle.folder.text = '\0';
    bundle.cli = cli;
    return finish(&bundle, NULL);
}

COMMAND(bundle_command) = {
    .name = "bundle",
    .arguments = "[FILE]",
    .group = GROUP_SETUP,
    .run = run,
    .run_on_all = run_on_all,
    .summary = "Collect what a support case needs into a .tar.gz, with keys removed.",
    .details = "Takes this member's configuration, state and logs, its status, metrics, topology "
               "and QoS state, the forwarding tables, the doctor's report, and its peers' status "
               "and journals. It works while smwardend is "
               "down. Host names, GUIDs, addresses and job numbers stay in. With --url, it holds "
               "only what that member serves to anybody."};
