#include "plan_ends.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/topology/names.h"
#include "smwarden/topology/panel.h"

#include <ctype.h>
#include <strings.h>

/* In lower case, with single spaces. A host's name, which comes first, loses its domain. The caller
 * frees it. */
static char *key_of(const char *name, bool is_hosts)
{
    AUTO_FREE char *lower = text_lower(name), *plain = text_replace(lower, "\xc2\xa0", " ");
    struct buf key = {0};
    char *position;
    for (char *word = strtok_r(plain, " \t", &position); word;
         word = strtok_r(NULL, " \t", &position)) {
        AUTO_FREE char *host = is_hosts && !key.size ? host_key(word) : NULL;
        buf_printf(&key, "%s%s", key.size ? " " : "", host ?: word);
    }
    return buf_take(&key);
}

/* Adapters of one host share its name, which is no doubt about what is meant. */
static void enter(struct directory *directory, const char *name, const struct topo_node *node)
{
    AUTO_FREE char *key = key_of(name, node->host);
    const json_t *known = json_object_get(directory->nodes, key);
    json_int_t index = json_integer_value(known);
    const struct topo_node *other =
        known && index >= 0 ? directory->fabric->nodes.items[index] : NULL;
    bool is_same = other == node || (other && node->host && other->host == node->host);
    json_object_set_new_nocheck(directory->nodes, key,
                                json_integer(!known || is_same ? (json_int_t)node->index : -1));
}

struct directory directory_of(const struct topology *fabric)
{
    struct directory directory = {fabric, json_object()};
    LIST_EACH(each, &fabric->nodes) {
        const struct topo_node *node = *each;
        enter(&directory, node->name, node);
        enter(&directory, topo_label(node), node);
        enter(&directory, node->description, node);
        enter(&directory, text_guid(node->guid).text, node);
        for (int port = 0; port <= node->port_count; port++)
            if (node->ports[port].guid)
                enter(&directory, text_guid(node->ports[port].guid).text, node);
    }
    return directory;
}

void directory_free(struct directory *directory)
{
    json_decref(directory->nodes);
}

static const json_t *look_up(const struct directory *directory, const char *name)
{
    uint64_t guid;
    bool is_guid = strlen(name) >= 12 && text_to_guid(name, &guid);
    AUTO_FREE char *whole = key_of(name, false), *hosts = key_of(name, true);
    return json_object_get(directory->nodes, whole) ?: json_object_get(directory->nodes, hosts)
        ?: is_guid ? json_object_get(directory->nodes, text_guid(guid).text) : NULL;
}

/* What a port's text says of the part that it is on: the "mlx5_0" of "mlx5_0/P1", or the "L01" of
 * "L01/P7". Leaves `*port` at the rest. The caller frees it. */
static char *cut_part(const char **port)
{
    const char *text = *port, *slash = strrchr(text, '/');
    if (text_after(text, "mlx") && !slash)
        return xstrdup((*port = "", text));
    if (!slash || toupper((unsigned char)slash[1]) != 'P')
        return NULL;
    *port = slash + 1;
    return xmemdup(text, (size_t)(slash - text));
}

/* "U1" is the only chip of a switch, or any adapter of a host. */
static const json_t *look_up_part(const struct directory *directory, const char *device,
                                  const char *part)
{
    AUTO_FREE char *dashed = text_replace(part, "/", "-"),
                   *adapter = xasprintf("%s %s", device, part),
                   *chip = xasprintf("%s-%s", device, dashed),
                   *first_chip = xasprintf("%s-U1", chip);
    return look_up(directory, adapter) ?: look_up(directory, chip) ?: look_up(directory, first_chip)
        ?: strcasecmp(part, "U1") == 0 ? look_up(directory, device) : NULL;
}

static bool read_port(const char *written, struct place *place, struct error *error)
{
    AUTO_FREE char *key = key_of(written, false);
    const char *text = text_after(key, "port") ?: text_after(key, "ib") ?: text_after(key, "p") ?: key;
    bool is_switch = place->node->kind == TOPO_SWITCH;
    char *end;
    text += strspn(text, " ");
    double number = strtod(text, &end); /* a spreadsheet may have made it 7.0 */
    if (!*key && !is_switch)
        return true;
    if (!*end && number >= 1 && number <= TOPO_LAST_PORT && number == (int)number)
        place->port = (int)number;
    else
        place->port = panel_port(place->node, text);
    return place->port ||
           FAIL(error, "'%.40s' is no port of %s; give its number", written, place->node->name);
}

bool place_find(const struct directory *directory, struct planned_end end, struct place *place,
                struct error *error)
{
    AUTO_FREE char *part = cut_part(&end.port), *key = key_of(end.device, true);
    const json_t *found =
        part ? look_up_part(directory, end.device, part) : look_up(directory, end.device);
    *place = (struct place){0};
    if (!found)
        return true;
    if (json_integer_value(found) < 0)
        return FAIL(error,
                    "several nodes are called '%.80s'; give the GUID, or use a node-name map",
                    end.device);
    const struct topo_node *node = place->node =
        directory->fabric->nodes.items[json_integer_value(found)];
    if (!read_port(end.port, place, error))
        return false;
    AUTO_FREE char *host = node->host ? host_key(node->host->name) : NULL;
    bool names_only_host = text_equal(host, key) && (!part || strcasecmp(part, "U1") == 0);
    /* With several adapters, the number may count those, or each one's ports. */
    if (names_only_host && node->host->adapter_count > 1)
        *place = (struct place){.host = node->host};
    return true;
}

bool place_has(struct place place, const struct topo_node *node)
{
    return node && (place.node ? place.node == node : place.host && place.host == node->host);
}
