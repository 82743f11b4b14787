#include "device.h"

#include "smwarden/base/text.h"
#include "smwarden/fabric/mad.h"

#include <endian.h>
#include <errno.h>
#include <sys/file.h>

enum {
    FULL_MEMBER = 0x8000,
    DEFAULT_PARTITION = 0x7fff,
};

/* How many ports of this host have one GUID. */
struct matches {
    int infiniband, ethernet;
};

static void find_on_adapter(const char *name, uint64_t guid, struct device *device,
                            struct matches *matches)
{
    umad_ca_t adapter = {0};
    if (umad_get_ca(name, &adapter) < 0)
        return;
    for (int i = 0; i < UMAD_CA_MAX_PORTS; i++) {
        const umad_port_t *port = adapter.ports[i];
        if (!port || be64toh(port->port_guid) != guid)
            continue;
        if (!matches->infiniband) {
            TEXT_COPY(device->name, name);
            device->number = port->portnum;
        }
        if (text_equal(port->link_layer, "InfiniBand") || text_equal(port->link_layer, "IB"))
            matches->infiniband++;
        else
            matches->ethernet++;
    }
    umad_release_ca(&adapter);
}

/* umad_get_cas_names would stop at 32 adapters, and each virtual function is one. */
static struct matches find_port(uint64_t guid, struct device *device)
{
    struct umad_device_node *all = umad_init() < 0 ? NULL : umad_get_ca_device_list();
    struct matches matches = {0};
    for (const struct umad_device_node *node = all; node; node = node->next)
        find_on_adapter(node->ca_name, guid, device, &matches);
    umad_free_ca_device_list(all);
    return matches;
}

static bool find_infiniband(uint64_t guid, struct device *device, struct error *error)
{
    struct matches matches = find_port(guid, device);
    if (matches.infiniband > 1)
        return FAIL(error,
                    "%s is a multi-plane adapter (%d ports of this host have the GUID " GUID_FORMAT
                    "), which smwarden does not support: a fence would cut only one plane",
                    device->name, matches.infiniband, guid);
    if (!matches.infiniband && !matches.ethernet)
        return FAIL(
            error, "no port of this host has the GUID " GUID_FORMAT "; ibstat -p lists them", guid);
    return matches.infiniband ||
           FAIL(error,
                "%s port %d (" GUID_FORMAT
                ") is not InfiniBand; an Ethernet port needs no subnet manager",
                device->name, device->number, guid);
}

bool mad_port_is_local(uint64_t guid)
{
    struct matches matches = find_port(guid, &(struct device){0});
    return matches.infiniband || matches.ethernet;
}

bool mad_port_check(uint64_t guid, struct error *error)
{
    return find_infiniband(guid, &(struct device){0}, error);
}

static int register_for_smps(int fd)
{
    return umad_register(fd, IB_SMI_DIRECT_CLASS, 1, 0, NULL);
}

bool device_open(struct device *device, uint64_t guid, struct error *error)
{
    *device = (struct device){.fd = -1};
    if (!find_infiniband(guid, device, error))
        return false;
    device->fd = umad_open_port(device->name, device->number);
    device->local_fd = device->fd < 0 ? device->fd : umad_open_port(device->name, device->number);
    if (device->local_fd < 0) {
        device_close(device);
        return FAIL(error, "cannot open %s port %d: %s; this needs root and the ib_umad module",
                    device->name, device->number, strerror(-device->local_fd));
    }
    device->smp_agent = register_for_smps(device->fd);
    device->local_agent = register_for_smps(device->local_fd);
    /* Answers find an agent by their transaction ID, so one serves every class on its queue pair.
     */
    device->general_agent = umad_register(device->fd, IB_SA_CLASS, 2, 0, NULL);
    if (device->smp_agent >= 0 && device->local_agent >= 0 && device->general_agent >= 0)
        return true;
    device_close(device);
    return FAIL(error,
                "%s port %d may not send subnet management packets; smwarden supports neither "
                "virtual functions nor multi-plane adapters",
                device->name, device->number);
}

void device_close(struct device *device)
{
    if (device->fd < 0)
        return;
    umad_close_port(device->fd);
    if (device->local_fd >= 0)
        umad_close_port(device->local_fd);
    device->fd = -1;
}

/* Every port is in the default partition, and the SM's is a full member. A key of another
 * partition works only if the far port is in that too. */
static int rank_p_key(uint16_t key)
{
    int partition = key & ~FULL_MEMBER;
    if (!partition)
        return 0;
    return (partition == DEFAULT_PARTITION ? 3 : 1) + (key & FULL_MEMBER ? 1 : 0);
}

int device_p_key_index(const struct device *device)
{
    umad_port_t port = {0};
    unsigned best = 0;
    if (umad_get_port(device->name, device->number, &port) < 0)
        return 0;
    for (unsigned i = 1; i < port.pkeys_size; i++)
        if (rank_p_key(port.pkeys[i]) > rank_p_key(port.pkeys[best]))
            best = i;
    umad_release_port(&port);
    return (int)best;
}

int device_take_sa_queries(const struct device *device)
{
    long methods[16 / sizeof(long)] = {1 << IB_MAD_METHOD_GET | 1 << IB_MAD_METHOD_SET};
    int fd = umad_open_port(device->name, device->number);
    if (fd < 0 || umad_register(fd, IB_SA_CLASS, 2, 0, methods) >= 0)
        return MAX(fd, -1);
    umad_close_port(fd);
    return -1;
}

bool device_claim(const struct device *device)
{
    return flock(umad_get_fd(device->fd), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

/* What read and write return then depends on the kernel, and can also mean a bad MAD. A
 * registration fails with EPIPE for this cause alone. */
bool device_is_gone(const struct device *device)
{
    int agent = register_for_smps(device->fd);
    if (agent >= 0)
        umad_unregister(device->fd, agent);
    return agent < 0 && errno == EPIPE;
}
