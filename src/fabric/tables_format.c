/* The tables as they are replicated and stored. */
#include "smwarden/fabric/tables.h"

#include "smwarden/base/text.h"

#include <endian.h>

#define MAGIC "smwarden tables 1\n"

enum {
    PORT_RECORD = 24
};

static void put_u64(struct buf *out, uint64_t value)
{
    value = htobe64(value);
    buf_add(out, &value, sizeof value);
}

static uint64_t take_u64(const uint8_t **at)
{
    uint64_t value;
    memcpy(&value, *at, sizeof value);
    *at += sizeof value;
    return be64toh(value);
}

void tables_encode(const struct fabric_tables *tables, struct buf *out)
{
    buf_puts(out, MAGIC);
    put_u64(out,
            (uint64_t)tables->switch_count << 32 | tables->port_count << 16 | tables->lid_count);
    for (size_t i = 0; i < tables->switch_count; i++)
        put_u64(out, tables->switch_guids[i]);
    buf_add(out, tables->routes, tables->switch_count * tables->lid_count);
    for (const struct table_port *port = tables->ports; port < tables->ports + tables->port_count;
         port++) {
        put_u64(out, port->guid);
        put_u64(out, port->switch_guid);
        put_u64(out, (uint64_t)port->partitions << 32 | (uint32_t)port->lid << 16 | port->lmc << 8 |
                         port->switch_port);
    }
}

/* Each switch must deliver the LIDs that are cabled to it; a wiped or foreign table cannot. */
static bool check_last_hops(const struct fabric_tables *tables, struct error *error)
{
    size_t switches = 0;
    for (const struct table_port *port = tables->ports; port < tables->ports + tables->port_count;
         port++) {
        const uint8_t *row = tables_routes(tables, port->switch_guid);
        if (!tables->switch_count || !port->lid)
            continue;
        if (!row || port->lid >= tables->lid_count || row[port->lid] != port->switch_port)
            return FAIL(error, "switch " GUID_FORMAT " lacks the route to its LID %u",
                        port->switch_guid, port->lid);
        switches += !port->switch_port;
    }
    return switches == tables->switch_count || FAIL(error, "a switch has no LID");
}

bool tables_open(const void *data, size_t size, struct fabric_tables *tables, struct error *error)
{
    *tables = (struct fabric_tables){0};
    size_t header = strlen(MAGIC) + sizeof(uint64_t);
    if (size < header || memcmp(data, MAGIC, strlen(MAGIC)) != 0)
        return FAIL(error, "the tables are empty or in an unknown format");
    const uint8_t *at = (const uint8_t *)data + strlen(MAGIC);
    uint64_t counts = take_u64(&at);
    size_t switches = counts >> 32, ports = counts >> 16 & 0xffff, lids = counts & 0xffff;
    if (!ports || lids > UNICAST_LIDS ||
        size != header + switches * (sizeof(uint64_t) + lids) + ports * PORT_RECORD)
        return FAIL(error, "the tables are cut short");
    *tables =
        (struct fabric_tables){.switch_count = switches,
                               .port_count = ports,
                               .lid_count = lids,
                               .switch_guids = xcalloc(switches, sizeof *tables->switch_guids),
                               .ports = xcalloc(ports, sizeof *tables->ports)};
    for (size_t i = 0; i < switches; i++)
        tables->switch_guids[i] = take_u64(&at);
    tables->routes = (uint8_t *)at;
    at += switches * lids;
    for (struct table_port *port = tables->ports; port < tables->ports + ports; port++) {
        port->guid = take_u64(&at);
        port->switch_guid = take_u64(&at);
        uint64_t rest = take_u64(&at);
        port->partitions = rest >> 32;
        port->lid = rest >> 16;
        port->lmc = rest >> 8 & 7;
        port->switch_port = rest;
    }
    if (check_last_hops(tables, error))
        return true;
    tables_close(tables);
    return false;
}

void tables_close(struct fabric_tables *tables)
{
    tables->routes = NULL;
    tables_free(tables);
}

bool tables_decode(const void *data, size_t size, struct fabric_tables *tables, struct error *error)
{
    if (!tables_open(data, size, tables, error))
        return false;
    tables->routes = xmemdup(tables->routes, tables->switch_count * tables->lid_count);
    return true;
}
