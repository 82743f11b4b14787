#include "device.h"

#include "smwarden/base/text.h"
#include "smwarden/fabric/mad.h"

#include <endian.h>
#include <errno.h>
#include <sys/file.h>

enum find {
    NOT_FOUND,
    FOUND_ETHERNET,
    FOUND_INFINIBAND
};

static enum find find_on_adapter(const char *name, uint64_t guid, struct device *device)
{
    umad_ca_t adapter = {0};
    enum find found = NOT_FOUND;
    if (umad_get_ca(name, &adapter) < 0)
        return NOT_FOUND;
    for (int i = 0; i < UMAD_CA_MAX_PORTS && found != FOUND_INFINIBAND; i++) {
        const umad_port_t *port = adapter.ports[i];
        if (!port || be64toh(port->port_guid) != guid)
            continue;
        TEXT_COPY(device->name, name);
        device->number = port->portnum;
        found = text_equal(port->link_layer, "InfiniBand") || text_equal(port->link_layer, "IB")
                    ? FOUND_INFINIBAND
                    : FOUND_ETHERNET;
    }
    umad_release_ca(&adapter);
    return found;
}

/* umad_get_cas_names would stop at 32 adapters, and each virtual function is one. */
static enum find find_port(uint64_t guid, struct device *device)
{
    struct umad_device_node *all = umad_init() < 0 ? NULL : umad_get_ca_device_list();
    enum find best = NOT_FOUND;
    for (const struct umad_device_node *node = all; node && best != FOUND_INFINIBAND;
         node = node->next) {
        enum find found = find_on_adapter(node->ca_name, guid, device);
        best = MAX(best, found);
    }
    umad_free_ca_device_list(all);
    return best;
}

static bool find_infiniband(uint64_t guid, struct device *device, struct error *error)
{
    enum find found = find_port(guid, device);
    if (found == NOT_FOUND)
        return FAIL(
            error, "no port of this host has the GUID " GUID_FORMAT "; ibstat -p lists them", guid);
    return found == FOUND_INFINIBAND ||
           FAIL(error,
                "%s port %d (" GUID_FORMAT
                ") is not InfiniBand; an Ethernet port needs no subnet manager",
                device->name, device->number, guid);
}

bool mad_port_is_local(uint64_t guid)
{
    return find_port(guid, &(struct device){0}) != NOT_FOUND;
}

bool mad_port_check(uint64_t guid, struct error *error)
{
    return find_infiniband(guid, &(struct device){0}, error);
}

static int register_for_smps(const struct device *device)
{
    return umad_register(device->fd, IB_SMI_DIRECT_CLASS, 1, 0, NULL);
}

bool device_open(struct device *device, uint64_t guid, struct error *error)
{
    *device = (struct device){.fd = -1};
    if (!find_infiniband(guid, device, error))
        return false;
    device->fd = umad_open_port(device->name, device->number);
    if (device->fd < 0)
        return FAIL(error, "cannot open %s port %d: %s; this needs root and the ib_umad module",
                    device->name, device->number, strerror(-device->fd));
    device->smp_agent = register_for_smps(device);
    device->sa_agent = umad_register(device->fd, IB_SA_CLASS, 2, 0, NULL);
    if (device->smp_agent >= 0 && device->sa_agent >= 0)
        return true;
    device_close(device);
    return FAIL(error,
                "%s port %d may not send subnet management packets; is it a virtual function?",
                device->name, device->number);
}

void device_close(struct device *device)
{
    if (device->fd >= 0)
        umad_close_port(device->fd);
    device->fd = -1;
}

bool device_claim(const struct device *device)
{
    return flock(umad_get_fd(device->fd), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

/* What read and write return then depends on the kernel, and can also mean a bad MAD. A
 * registration fails with EPIPE for this cause alone. */
bool device_is_gone(const struct device *device)
{
    int agent = register_for_smps(device);
    if (agent >= 0)
        umad_unregister(device->fd, agent);
    return agent < 0 && errno == EPIPE;
}
