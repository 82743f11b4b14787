#include "smwarden/qos/pullers.h"

#include "smwarden/base/text.h"

enum {
    /* Anybody can claim to be an agent. */
    MOST_PULLERS = 65536,
    LONGEST_TEXT = 160
};

void pullers_note(json_t *pullers, const char *host, const json_t *query, int64_t now)
{
    static const char *const kept[] = {"keys", "roce", "roce_fault", "roce_setup"};
    if (!text_is_name(host, HOSTLIST_LONGEST_NAME) ||
        strlen(json_get_text(query, "keys")) > LONGEST_TEXT ||
        (json_object_size(pullers) >= MOST_PULLERS && !json_object_get(pullers, host)))
        return;
    json_t *puller = json_pack("{sI}", "at", (json_int_t)now);
    for (size_t i = 0; i < ARRAY_LEN(kept); i++)
        if (*json_get_text(query, kept[i]))
            json_object_set_new(puller, kept[i],
                                json_textf("%.*s", LONGEST_TEXT, json_get_text(query, kept[i])));
    json_object_set_new(pullers, host, puller);
}

void pullers_expire(json_t *pullers, int64_t now)
{
    const char *host;
    json_t *puller;
    void *next;
    json_object_foreach_safe(pullers, next, host, puller)
        if (now - json_get_int(puller, "at") > PULLERS_REMEMBERED_MS * INT64_C(1000))
            json_object_del(pullers, host);
}

static bool trusts(const json_t *puller, const char *key_id)
{
    return strstr(json_get_text(puller, "keys"), key_id);
}

void pullers_lacking(const json_t *pullers, const char *key_id, struct hostlist *lacking)
{
    const char *host;
    json_t *puller;
    json_object_foreach((json_t *)pullers, host, puller)
        if (!trusts(puller, key_id))
            hostlist_add(lacking, host);
}

size_t pullers_count(const json_t *pullers, const struct pusher *pusher, const char *key_id,
                     int64_t since, struct hostlist *behind)
{
    const char *host;
    json_t *puller;
    size_t count = 0;
    json_object_foreach((json_t *)pullers, host, puller) {
        AUTO_FREE char *short_name = host_key(host);
        if (pusher_serves(pusher, host) || pusher_serves(pusher, short_name))
            continue;
        count++;
        if (json_get_int(puller, "at") < since || !trusts(puller, key_id))
            hostlist_add(behind, host);
    }
    return count;
}
