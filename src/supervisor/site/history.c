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

static json_t *take_files(json_t *generation)
{
    json_t *files = json_incref(json_object_get(generation, "files"));
    json_object_del(generation, "files");
    return files;
}

struct blob *history_extend(json_t *history, const struct site_files *before,
                            const struct site_files *next, const struct signature *signature)
{
    if (!json_array_size(history) && !before->unusable) {
        json_array_append_new(history, describe(0, NULL, NULL, NULL));
        json_object_set_new(json_array_get(history, 0), "files", site_to_json(&before->site));
    }
    /* Applying the same files twice must not cost the way back. */
    int64_t number = json_get_int(json_array_get(history, 0), "generation");
    if (number && site_hashes_equal(&before->hashes, &next->hashes))
        json_array_remove(history, 0);
    else
        number++;
    json_t *newest = describe(number, signature->node, signature->user, signature->note);
    json_object_set_new(newest, "files", site_to_json(&next->site));
    json_array_insert_new(history, 0, newest);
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

/* Generations from before this member last applied one were its operator's starting point. */
void history_warn_of_overwrites(const json_t *history, const char *self,
                                const struct site_files *next, struct preview *preview)
{
    const json_t *newest = json_array_get(history, 0), *base = newest;
    for (size_t i = 1;
         i < json_array_size(history) && !text_equal(json_get_text(base, "node"), self); i++)
        base = json_array_get(history, i);
    AUTO_SITE struct site now = {0}, then = {0};
    if (base == newest || !history_files(newest, &now, NULL) || !history_files(base, &then, NULL))
        return;
    struct error line;
    preview->overwrites = site_undoes(&then, &now, &next->site, &line);
    if (preview->overwrites)
        preview_warn(preview,
                     "this undoes what was applied on %s at %s, such as: %s. To keep that, run "
                     "smwarden config pull, and edit again",
                     *json_get_text(newest, "node") ? json_get_text(newest, "node")
                                                    : "another member",
                     *json_get_text(newest, "time") ? json_get_text(newest, "time") : "some time",
                     line.text);
}
