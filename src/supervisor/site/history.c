/* The replica of applied files. It holds the files in force as "current" and those before as
 * "previous"; and "generations", newest first, of which the others have their "files". */
#include "state.h"

enum {
    HISTORY_BYTES = 32 << 20
};

static json_t *describe(int64_t number, const char *by, const char *user, const char *note)
{
    return json_pack("{sI so so so so}", "generation", (json_int_t)number, "node", json_text(by),
                     "user", json_text(user), "time",
                     json_text(by ? clock_format(clock_wall_ms()).text : NULL), "note",
                     json_text(note));
}

json_t *history_read(const struct blob *applied)
{
    json_auto_t *json = blob_json(applied);
    json_t *generations = json_incref(json_object_get(json, "generations")) ?: json_array();
    json_object_set(json_array_get(generations, 0), "files", json_object_get(json, "current"));
    json_object_set(json_array_get(generations, 1), "files", json_object_get(json, "previous"));
    return generations;
}

bool history_files(const json_t *generation, struct site *site, struct error *error)
{
    return site_from_json(json_object_get(generation, "files"), site, error);
}

const json_t *history_find(const json_t *history, int64_t number)
{
    JSON_EACH(generation, history)
        if (json_get_int(generation, "generation") == number)
            return generation;
    return NULL;
}

bool history_omits(const json_t *summary, const json_t *generation)
{
    const json_t *oldest = json_array_get(summary, json_array_size(summary) - 1);
    JSON_EACH(other, summary)
        if (json_equal(json_object_get(other, "hash"), json_object_get(generation, "hash")))
            return false;
    return *json_get_text(generation, "node") &&
           json_get_int(oldest, "generation") <= json_get_int(generation, "generation");
}

static json_t *take_files(json_t *generation)
{
    json_t *files = json_incref(json_object_get(generation, "files"));
    json_object_del(generation, "files");
    return files;
}

static bool holds(const json_t *generation, const struct site_files *files)
{
    AUTO_SITE struct site site = {0};
    history_files(generation, &site, NULL);
    struct site_hashes hashes = site_hashes(&site, &files->build);
    return site_hashes_equal(&hashes, &files->hashes);
}

/* A rollback must lead to what was on the fabric. A member that withholds keys has other files in
 * its history, which would give those keys out. */
static void keep_way_back(json_t *history, const struct site_files *before)
{
    const json_t *newest = json_array_get(history, 0);
    if (before->unusable || (newest && holds(newest, before)))
        return;
    json_t *found = describe(newest ? json_get_int(newest, "generation") + 1 : 0, NULL, NULL,
                             newest ? "as found on the fabric" : NULL);
    json_object_set_new(found, "files", site_to_json(&before->site));
    json_array_insert_new(history, 0, found);
}

struct blob *history_extend(json_t *history, const struct site_files *before,
                            const struct site_files *next, const struct signature *signature)
{
    keep_way_back(history, before);
    /* Files that differ at most in their comments are no new generation. */
    int64_t number = json_get_int(json_array_get(history, 0), "generation");
    if (!number || !holds(json_array_get(history, 0), next))
        json_array_insert_new(
            history, 0, describe(number + 1, signature->node, signature->user, signature->note));
    json_t *newest = json_array_get(history, 0);
    json_object_set_new(newest, "files", site_to_json(&next->site));
    size_t kept = 0;
    for (size_t bytes = 0; kept < MIN(json_array_size(history), KEPT_GENERATIONS); kept++) {
        bytes += json_dumpb(json_array_get(history, kept), NULL, 0, JSON_COMPACT);
        if (kept >= 2 && bytes > HISTORY_BYTES)
            break;
    }
    while (json_array_size(history) > kept)
        json_array_remove(history, kept);
    return blob_from_json(json_pack("{so so* sO}", "current", take_files(newest), "previous",
                                    take_files(json_array_get(history, 1)), "generations",
                                    history));
}

json_t *history_summary(const struct blob *applied, const struct opensm_build *build)
{
    json_t *history = history_read(applied);
    JSON_EACH(generation, history) {
        AUTO_SITE struct site site = {0};
        history_files(generation, &site, NULL);
        struct site_hashes hashes = site_hashes(&site, build);
        json_object_del(generation, "files");
        json_object_set_new(generation, "hash", json_integer(site_hashes_identity(&hashes)));
    }
    return history;
}

/* Without a record, the files start from what they equal, from this member's last apply, or from
 * what was there before any. */
static bool guess_base(const json_t *history, const char *self, const struct site_files *next,
                       struct site *base)
{
    JSON_EACH(generation, history)
        if (holds(generation, next) || !json_get_int(generation, "generation") ||
            (text_equal(json_get_text(generation, "node"), self) &&
             !*json_get_text(generation, "note")))
            return history_files(generation, base, NULL);
    return false;
}

static bool only_rollbacks_since(const json_t *history, const struct site_files *base)
{
    JSON_EACH(generation, history) {
        if (holds(generation, base))
            return true;
        if (!text_after(json_get_text(generation, "note"), "rolled back"))
            break;
    }
    return false;
}

void history_check_base(const json_t *history, const char *self, const struct site_files *base,
                        const struct site_files *now, const struct site_files *next,
                        struct preview *preview)
{
    static const char advice[] = "To start from the files in force, run: smwarden config pull";
    const json_t *newest = json_array_get(history, 0);
    AUTO_SITE struct site guessed = {0};
    struct error what;
    if (!newest || site_hashes_equal(&now->hashes, &next->hashes) ||
        (base && site_hashes_equal(&base->hashes, &now->hashes)))
        return;
    if (!base && !guess_base(history, self, next, &guessed))
        site_copy(&guessed, &next->site);
    bool rolled_back = base && only_rollbacks_since(history, base);
    preview->overwrites =
        site_undoes(base ? &base->site : &guessed, &now->site, &next->site, rolled_back, &what);
    if (preview->overwrites && rolled_back)
        preview_refuse(preview,
                       "this node's files still hold what was rolled back at %s, such as %s. %s",
                       json_get_text(newest, "time"), what.text, advice);
    else if (preview->overwrites)
        preview_refuse(preview,
                       "this undoes what was applied on %s since this node's files were last in "
                       "force, such as %s. %s",
                       *json_get_text(newest, "node") ? json_get_text(newest, "node")
                                                      : "another member",
                       what.text, advice);
}
