#include "cabling.h"

#include "smwarden/base/hostlist.h"
#include "unit.h"

#include <zlib.h>

static struct topo_node *add(struct topology *topology, enum topo_kind kind, const char *text)
{
    uint64_t guid = crc32(0, (const Bytef *)text, (uInt)strlen(text));
    struct topo_node *node = topo_add(topology, guid, kind);
    topo_describe(node, text, SIZE_MAX);
    topo_add_port(node, kind != TOPO_SWITCH)->lid = (uint16_t)(guid % TOPO_LAST_LID + 1);
    return node;
}

static void join(struct topo_node *a, struct topo_node *b, struct topo_rate rate)
{
    int near = a->port_count + 1, far = b->kind == TOPO_SWITCH ? b->port_count + 1 : 1;
    ck_assert(topo_connect(a, near, b, far, rate));
    a->ports[near].state = b->ports[far].state = TOPO_ACTIVE;
}

static void add_cables(struct topology *topology, char *word)
{
    char *names = strsep(&word, "@");
    struct topo_rate rate = topo_rate_parse(word ? word : "4xEDR");
    bool switches = strchr(names, '=');
    struct topo_node *from = add(topology, TOPO_SWITCH, strsep(&names, "=:"));
    AUTO_HOSTLIST struct hostlist list = {0};
    ck_assert(hostlist_expand(strsep(&names, "/"), 1000, &list, NULL));
    if (list.count == 0)
        topo_add_port(from, from->port_count + 1);
    LIST_EACH(name, &list) {
        AUTO_FREE char *adapter = xasprintf("%s %s", *name, names ? names : "a");
        join(from,
             switches ? add(topology, TOPO_SWITCH, *name) : add(topology, TOPO_ADAPTER, adapter),
             rate);
    }
}

struct topology *cable(const char *cables)
{
    struct topology *topology = topo_new();
    AUTO_FREE char *copy = xstrdup(cables);
    for (char *rest = copy, *word; (word = strsep(&rest, " "));)
        if (*word)
            add_cables(topology, word);
    topo_finish(topology, NULL);
    return topology;
}

struct topo_node *node_named(const struct topology *topology, const char *name)
{
    LIST_EACH(node, &topology->nodes)
        if (text_equal((*node)->name, name))
            return *node;
    ck_abort_msg("no node is named %s", name);
    abort();
}

const char *in_words(const struct topo_changes *changes)
{
    static struct buf words;
    buf_free(&words);
    for (int kind = 0; kind < TOPO_CHANGE_KIND_COUNT; kind++) {
        AUTO_FREE char *digest = topo_changes_digest(changes, kind);
        if (digest)
            buf_printf(&words, "%s;", digest);
    }
    return buf_text(&words);
}
