#include "smwarden/topology/json.h"

#include "smwarden/base/text.h"

#define DOCUMENT_KIND "smwarden-topology"

#define SPACE " \t\r\n"

/* A large fabric's tree would take ten times the size of its text, so only one node at a time is
 * held as a tree. */
enum {
    LARGEST_VALUE = 1 << 20
};

static const char *const state_names[TOPO_STATE_COUNT] = {"", "init", "armed", "active"};

static void set_number(json_t *object, const char *key, json_int_t number)
{
    json_object_set_new_nocheck(object, key, json_integer(number));
}

/* Leaves out a NULL. */
static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new_nocheck(object, key, json_string_nocheck(text));
}

static void set_address(json_t *object, const struct topo_port *port)
{
    set_number(object, "lid", port->lid);
    if (port->lmc)
        set_number(object, "lmc", port->lmc);
}

static json_t *link_json(const struct topo_node *node, const struct topo_port *port)
{
    json_t *object = json_object();
    set_number(object, "port", topo_port_number(node, port));
    set_text(object, "peer", text_guid(port->peer->guid).text);
    set_number(object, "peer_port", port->peer_port);
    set_text(object, "rate", topo_rate_text(port->rate).text);
    if (port->guid)
        set_text(object, "guid", text_guid(port->guid).text);
    if (node->kind != TOPO_SWITCH)
        set_address(object, port);
    if (port->state)
        set_text(object, "state", state_names[port->state]);
    if (port->is_member)
        json_object_set_new(object, "member", json_true());
    if (port->singled_out)
        json_object_set_new(object, "singled_out", json_true());
    return object;
}

static json_t *ports_json(const struct topo_node *node, bool live)
{
    json_t *ports = json_array();
    EACH_LINK(port, node)
        json_array_append_new(ports, link_json(node, port));
    for (int number = 1; live && number <= node->port_count; number++) {
        const struct topo_port *port = &node->ports[number];
        if (!port->peer && port->state)
            json_array_append_new(
                ports, json_pack("{si ss}", "port", number, "state", state_names[port->state]));
    }
    return ports;
}

static void write_node(const struct topo_node *node, bool live, struct buf *out)
{
    json_auto_t *object = json_object();
    set_text(object, "guid", text_guid(node->guid).text);
    set_text(object, "kind", topo_kind_name(node->kind));
    set_text(object, node->host ? "host" : "name", node->name);
    set_text(object, "description", node->description);
    set_text(object, "mapped_name", node->mapped_name);
    if (node->kind == TOPO_SWITCH) {
        set_number(object, "tier", node->tier);
        set_address(object, &node->ports[0]);
    }
    if (node->missed_ms)
        set_number(object, "missed_ms", node->missed_ms);
    set_number(object, "vendor_id", node->vendor_id);
    set_number(object, "device_id", node->device_id);
    set_number(object, "port_count", node->port_count);
    json_object_set_new(object, "ports", ports_json(node, live));
    json_write(out, object);
}

/* Each node has a line, for grep and diff. */
void topo_json_write(const struct topology *topology, bool live, struct buf *out)
{
    buf_printf(out, "{\"kind\":\"" DOCUMENT_KIND "\",\"version\":%d,\"incomplete\":%s,\"nodes\":[",
               TOPO_JSON_VERSION, topology->incomplete ? "true" : "false");
    LIST_EACH(node, &topology->nodes) {
        buf_puts(out, node == topology->nodes.items ? "\n" : ",\n");
        write_node(*node, live, out);
    }
    buf_puts(out, "\n]");
    if (live) {
        json_auto_t *notes = topo_notes_json(&topology->notes);
        buf_puts(out, ",\"notes\":");
        json_write(out, notes);
    }
    buf_puts(out, "}\n");
}

static bool get_number(const json_t *object, const char *key, int lowest, int highest, int *value)
{
    int64_t number = json_get_int(object, key);
    *value = (int)number;
    return number >= lowest && number <= highest;
}

static char *get_printable(const json_t *object, const char *key)
{
    const char *text = json_get_text(object, key);
    if (!*text)
        return NULL;
    char *copy = xmemdup(text, strnlen(text, TOPO_LONGEST_DESCRIPTION));
    text_make_printable(copy);
    return copy;
}

static bool read_address(const json_t *object, struct topo_port *port)
{
    int lid, lmc;
    if (!get_number(object, "lid", 0, UINT16_MAX, &lid) || !get_number(object, "lmc", 0, 7, &lmc))
        return false;
    port->lid = (uint16_t)lid;
    port->lmc = (uint8_t)lmc;
    return true;
}

static bool read_node(const json_t *object, struct topology *topology)
{
    uint64_t guid = json_get_guid(object, "guid");
    enum topo_kind kind = 0;
    int port_count;
    while (kind < TOPO_KIND_COUNT &&
           !text_equal(topo_kind_name(kind), json_get_text(object, "kind")))
        kind++;
    if (!guid || topo_find(topology, guid) || kind == TOPO_KIND_COUNT ||
        !get_number(object, "port_count", 0, TOPO_LAST_PORT, &port_count))
        return false;
    struct topo_node *node = topo_add(topology, guid, kind);
    topo_describe(node, json_get_text(object, "description"), SIZE_MAX);
    topo_add_port(node, port_count);
    node->described = true;
    node->mapped_name = get_printable(object, "mapped_name");
    node->missed_ms = MAX(json_get_int(object, "missed_ms"), 0);
    node->vendor_id = (uint32_t)json_get_int(object, "vendor_id");
    node->device_id = (uint32_t)json_get_int(object, "device_id");
    return read_address(object, &node->ports[0]);
}

static bool read_port(const json_t *object, struct topo_node *node, struct topology *topology)
{
    struct topo_node *peer = topo_find(topology, json_get_guid(object, "peer"));
    int number, peer_port;
    if (!get_number(object, "port", 1, node->port_count, &number))
        return false;
    if (json_object_get(object, "peer") &&
        (!peer || !get_number(object, "peer_port", 1, peer->port_count, &peer_port) ||
         !topo_connect(node, number, peer, peer_port,
                       topo_rate_parse(json_get_text(object, "rate")))))
        return false;
    struct topo_port *port = &node->ports[number];
    port->guid = json_get_guid(object, "guid");
    port->is_member = json_get_bool(object, "member");
    port->singled_out = json_get_bool(object, "singled_out");
    for (int state = 0; state < TOPO_STATE_COUNT; state++)
        if (text_equal(state_names[state], json_get_text(object, "state")))
            port->state = (uint8_t)state;
    return read_address(object, port);
}

/* A place in the document. Only the punctuation of its outer two levels is read here; jansson reads
 * each value. */
struct cursor {
    const char *start, *at, *end;
    struct error *error;
};

static bool refuse(const struct cursor *cursor, const char *cause)
{
    size_t line = 1;
    for (const char *c = cursor->start; c < cursor->at; c++)
        line += *c == '\n';
    return FAIL(cursor->error, "not valid JSON: line %zu: %s", line, cause);
}

/* Passes over `punctuation` if it comes next. */
static bool skip(struct cursor *cursor, char punctuation)
{
    cursor->at += strspn(cursor->at, SPACE);
    bool found = *cursor->at == punctuation;
    cursor->at += found;
    return found;
}

static bool expect(struct cursor *cursor, char punctuation)
{
    char cause[] = "'?' expected";
    cause[1] = punctuation;
    return skip(cursor, punctuation) || refuse(cursor, cause);
}

/* The caller owns the reference. */
static json_t *next_value(struct cursor *cursor)
{
    json_error_t cause;
    json_t *value =
        json_loadb(cursor->at, MIN(cursor->end - cursor->at, LARGEST_VALUE),
                   JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &cause);
    cursor->at += cause.position;
    if (!value)
        refuse(cursor,
               cause.position == LARGEST_VALUE ? "a value is over the limit of 1 MiB" : cause.text);
    return value;
}

struct reading {
    struct topology *topology;
    json_t *head;        /* the members beside the nodes */
    struct cursor nodes; /* before the first */
    size_t ports;
    struct error bad_node; /* told only once the document is known to be ours */
};

static bool take_node(struct reading *reading, const json_t *node)
{
    struct topology *topology = reading->topology;
    size_t index = topology->nodes.count;
    if (index == TOPO_MOST_NODES)
        return FAIL(&reading->bad_node, "more than %d nodes", TOPO_MOST_NODES);
    if (!read_node(node, topology))
        return FAIL(&reading->bad_node,
                    "nodes[%zu] has a bad or repeated guid, or a bad kind, lid or port_count",
                    index);
    reading->ports += (size_t)topology->nodes.items[index]->port_count;
    return reading->ports <= TOPO_MOST_PORTS ||
           FAIL(&reading->bad_node, "more than %d ports", TOPO_MOST_PORTS);
}

/* The cursor is past the array's opening bracket. */
static bool read_nodes(struct cursor *cursor, struct reading *reading)
{
    if (reading->nodes.at)
        return refuse(cursor, "\"nodes\" is given twice");
    reading->nodes = *cursor;
    if (skip(cursor, ']'))
        return true;
    do {
        json_auto_t *node = next_value(cursor);
        if (!node)
            return false;
        if (!*reading->bad_node.text)
            take_node(reading, node);
    } while (skip(cursor, ','));
    return expect(cursor, ']');
}

static bool read_member(struct cursor *cursor, struct reading *reading)
{
    json_auto_t *key = next_value(cursor);
    const char *name = json_string_value(key);
    if (!key || !(name || refuse(cursor, "a member's name expected")) || !expect(cursor, ':'))
        return false;
    if (text_equal(name, "nodes") && skip(cursor, '['))
        return read_nodes(cursor, reading);
    json_auto_t *value = next_value(cursor);
    if (value && json_object_get(reading->head, name))
        json_object_set(reading->head, name, value);
    return value;
}

static bool read_document(struct cursor *cursor, struct reading *reading)
{
    if (!expect(cursor, '{'))
        return false;
    if (!skip(cursor, '}')) {
        do {
            if (!read_member(cursor, reading))
                return false;
        } while (skip(cursor, ','));
        if (!expect(cursor, '}'))
            return false;
    }
    cursor->at += strspn(cursor->at, SPACE);
    return cursor->at == cursor->end || refuse(cursor, "end of file expected");
}

/* A second pass, since a port names a peer that may come later. */
static bool read_links(struct cursor *cursor, struct topology *topology)
{
    for (size_t i = 0; i < topology->nodes.count; i++, skip(cursor, ',')) {
        json_auto_t *node = next_value(cursor);
        JSON_EACH(port, json_object_get(node, "ports"))
            if (!read_port(port, topology->nodes.items[i], topology))
                return FAIL(cursor->error, "nodes[%zu].ports[%zu] has a bad port, peer or lid", i,
                            port_index);
    }
    return true;
}

bool topo_json_read(const char *text, struct topology *topology, struct error *error)
{
    /* Other members are passed over, so that they take no memory. */
    json_auto_t *head = json_pack("{sn sn sn sn}", "kind", "version", "incomplete", "notes");
    struct reading reading = {topology, head};
    if (!read_document(&(struct cursor){text, text, strchr(text, '\0'), error}, &reading))
        return false;
    if (!text_equal(json_get_text(head, "kind"), DOCUMENT_KIND) || !reading.nodes.at ||
        (!topology->nodes.count && !*reading.bad_node.text))
        return FAIL(error, "this JSON is not from `topology export --format json`");
    if (json_get_int(head, "version") != TOPO_JSON_VERSION)
        return FAIL(error, "the topology has format version %" PRId64 ", and this program reads %d",
                    json_get_int(head, "version"), TOPO_JSON_VERSION);
    if (*reading.bad_node.text)
        return FAIL(error, "%s", reading.bad_node.text);
    if (!read_links(&reading.nodes, topology))
        return false;
    JSON_EACH(note, json_object_get(head, "notes"))
        if (json_is_string(note))
            topo_note(&topology->notes, "%s", json_string_value(note));
    topology->incomplete = json_get_bool(head, "incomplete");
    if (topology->incomplete)
        topo_note(&topology->notes, "this topology was made from an incomplete source");
    return true;
}
