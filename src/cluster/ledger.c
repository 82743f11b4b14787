#include "smwarden/cluster/ledger.h"

#include "smwarden/base/file.h"

#include <errno.h>

enum {
    FORMAT = 1,
    FILE_LIMIT = 1 << 20
};

char *ledger_path(const struct config *config)
{
    return xasprintf("%s/state.json", config->state_dir);
}

static json_t *testimony_to_json(struct testimony said)
{
    return said.is_known
               ? json_pack("[Iii]", (json_int_t)said.number, said.hashes[0], said.hashes[1])
               : NULL;
}

static struct testimony testimony_from_json(json_t *json)
{
    json_int_t number = 0;
    int hashes[2] = {0};
    bool is_known = json && json_unpack(json, "[Iii]", &number, &hashes[0], &hashes[1]) == 0;
    return (struct testimony){is_known, number, {hashes[0], hashes[1]}};
}

bool ledger_load(const struct config *config, struct ledger *ledger, struct error *error)
{
    AUTO_FREE char *path = ledger_path(config);
    AUTO_BUF struct buf text = {0};
    *ledger = (struct ledger){.agreement.epoch_owner = NOBODY};
    if (!file_read(path, FILE_LIMIT, &text, error))
        return errno == ENOENT;
    json_auto_t *json = json_read(text.data, text.size, NULL);
    if (json_get_int(json, "format") != FORMAT)
        return FAIL(error, "%s is damaged or in an unknown format", path);
    agreement_from_json(config, json_object_get(json, "agreement"), &ledger->agreement);
    ledger->term = json_get_int(json, "term");
    ledger->partitions_required = json_get_bool(json, "partitions_required");
    ledger->restored = json_get_bool(json, "restored");
    ledger->unsure = json_get_bool(json, "unsure");
    ledger->missed = testimony_from_json(json_object_get(json, "missed"));
    for (size_t i = 0; i < config->members.count; i++) {
        const json_t *member =
            json_object_get(json_object_get(json, "members"), config->members.items[i].name);
        ledger->supervised[i] = json_get_bool(member, "supervised");
        /* A new adapter may be cabled anywhere. */
        if (json_get_guid(member, "guid") == config->members.items[i].port_guid)
            ledger->locations[i] = location_from_json(json_object_get(member, "at"));
    }
    return true;
}

bool ledger_is_foreign(const struct config *config)
{
    AUTO_FREE char *path = ledger_path(config);
    json_auto_t *json = json_load_file(path, 0, NULL);
    json_t *members = json_object_get(json, "members"), *member;
    const char *name;
    json_object_foreach(members, name, member) {
        if (config_member_by_guid(config, json_get_guid(member, "guid")) != NOBODY)
            return false;
    }
    return json_object_size(members) > 1;
}

void ledger_render(const struct config *config, const struct ledger *ledger, struct buf *out)
{
    json_t *members = json_object();
    for (size_t i = 0; i < config->members.count; i++)
        json_object_set_new(
            members, config->members.items[i].name,
            json_pack("{so so* sb}", "guid", json_guid(config->members.items[i].port_guid), "at",
                      location_to_json(ledger->locations[i]), "supervised", ledger->supervised[i]));
    json_auto_t *json = json_pack(
        "{si so sI sb so* so* so* so}", "format", FORMAT, "agreement",
        agreement_to_json(config, &ledger->agreement), "term", (json_int_t)ledger->term,
        "partitions_required", ledger->partitions_required, "restored",
        ledger->restored ? json_true() : NULL, "missed", testimony_to_json(ledger->missed),
        "unsure", ledger->unsure ? json_true() : NULL, "members", members);
    json_write(out, json);
    buf_puts(out, "\n");
}
