#include "umad.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

struct world world;

struct umad_device_node *umad_get_ca_device_list(void)
{
    static struct umad_device_node nodes[ADAPTERS];
    static char names[ADAPTERS][UMAD_CA_NAME_LEN];
    for (int i = 0; i < ADAPTERS; i++) {
        snprintf(names[i], sizeof names[i], "mlx5_%d", i);
        nodes[i] = (struct umad_device_node){i + 1 < ADAPTERS ? &nodes[i + 1] : NULL, names[i]};
    }
    return world.absent ? NULL : nodes;
}

void umad_free_ca_device_list(struct umad_device_node *head)
{
}

/* Each has an Ethernet port. The first one's address happens to give it our GUID. */
int umad_get_ca(const char *ca_name, umad_ca_t *ca)
{
    static umad_port_t ethernet = {.portnum = 1, .link_layer = "Ethernet"},
                       own = {.portnum = OWN_PORT, .link_layer = "InfiniBand"};
    ethernet.port_guid = htobe64(text_equal(ca_name, "mlx5_0") ? OWN_GUID : ETHERNET_GUID);
    own.port_guid = htobe64(OWN_GUID);
    bool has_own =
        text_equal(ca_name, "mlx5_69") || (world.multi_plane && text_equal(ca_name, "mlx5_68"));
    *ca = (umad_ca_t){.ports = {NULL, &ethernet, has_own ? &own : NULL}};
    return 0;
}

int umad_release_ca(umad_ca_t *ca)
{
    return 0;
}

int umad_get_port(const char *ca_name, int portnum, umad_port_t *port)
{
    *port = (umad_port_t){.pkeys = world.p_keys, .pkeys_size = ARRAY_LEN(world.p_keys)};
    return 0;
}

int umad_release_port(umad_port_t *port)
{
    return 0;
}

int umad_set_pkey(void *umad, int pkey_index)
{
    world.p_key_index = pkey_index;
    return 0;
}

int umad_open_port(const char *ca_name, int portnum)
{
    world.dead = false;
    world.opens++;
    int fd = open(scratch_path("umad"), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    ck_assert(fd < (int)ARRAY_LEN(world.descriptors) && !pipe(world.descriptors[fd].answers));
    return fd;
}

int umad_register(int portid, int mgmt_class, int mgmt_version, uint8_t rmpp_version,
                  long method_mask[16 / sizeof(long)])
{
    errno = EPIPE;
    return world.dead ? -EPERM : mgmt_class;
}

int umad_unregister(int portid, int agentid)
{
    return 0;
}

static int answer_smp(uint8_t *mad)
{
    struct smp smp = {.route.hops = mad_get_field(mad, 0, IB_DRSMP_HOPCNT_F),
                      .set = mad_get_field(mad, 0, IB_MAD_METHOD_F) == IB_MAD_METHOD_SET,
                      .attribute = mad_get_field(mad, 0, IB_MAD_ATTRID_F),
                      .modifier = mad_get_field(mad, 0, IB_MAD_ATTRMOD_F)};
    memcpy(smp.data, mad + IB_SMP_DATA_OFFS, SMP_DATA_SIZE);
    world.m_key = mad_get_field64(mad, 0, IB_MAD_MKEY_F);
    if (!smp.route.hops && smp.attribute != IB_ATTR_SMINFO)
        for (world.firmware_calls++; world.firmware_hangs;)
            clock_sleep_ms(1);
    int status = world.respond(&smp);
    memcpy(mad + IB_SMP_DATA_OFFS, smp.data, SMP_DATA_SIZE);
    mad_set_field(mad, 0, IB_DRSMP_DIRECTION_F, 1);
    return status;
}

int umad_send(int portid, int agentid, void *umad, int length, int timeout_ms, int retries)
{
    world.sends++;
    if (world.dead || world.invalid_sends)
        return -EIO;
    uint8_t *mad = umad_get_mad(umad);
    struct descriptor *descriptor = &world.descriptors[portid];
    pthread_mutex_lock(&descriptor->lock);
    int status = agentid == IB_SA_CLASS ? world.sa_status : answer_smp(mad);
    pthread_mutex_unlock(&descriptor->lock);
    if (status == SILENCE)
        return 0;
    mad_set_field(mad, 0, IB_DRSMP_STATUS_F, status);
    mad_set_field(mad, 0, IB_MAD_RESPONSE_F, 1);
    mad_set_field64(mad, 0, IB_MAD_TRID_F, mad_get_field64(mad, 0, IB_MAD_TRID_F) | 77ULL << 32);
    int queued = ++world.queued;
    if (queued > world.most_queued)
        world.most_queued = queued;
    return write(descriptor->answers[1], umad, umad_size() + length) > 0 ? 0 : -EIO;
}

int umad_recv(int portid, void *umad, int *length, int timeout_ms)
{
    if (world.dead && world.reads_fail_when_dead)
        return -EIO;
    struct descriptor *descriptor = &world.descriptors[portid];
    if (poll(&(struct pollfd){descriptor->answers[0], POLLIN, 0}, 1, timeout_ms) == 0)
        return -ETIMEDOUT;
    pthread_mutex_lock(&descriptor->lock);
    pthread_mutex_unlock(&descriptor->lock);
    clock_sleep_ms(1); /* the work that each answer costs */
    world.queued--;
    return read(descriptor->answers[0], umad, umad_size() + *length) > 0 ? 0 : -EIO;
}

static void fill_node_info(struct smp *smp)
{
    static const uint64_t guids[] = {OWN_GUID, SWITCH_GUID, OTHER_GUID};
    int hops = smp->route.hops;
    mad_set_field(smp->data, 0, IB_NODE_TYPE_F, hops == 1 ? IB_NODE_SWITCH : IB_NODE_CA);
    mad_set_field(smp->data, 0, IB_NODE_NPORTS_F, 2);
    mad_set_field(smp->data, 0, IB_NODE_LOCAL_PORT_F, hops ? 1 : OWN_PORT);
    mad_set_field64(smp->data, 0, IB_NODE_GUID_F, guids[hops]);
    mad_set_field64(smp->data, 0, IB_NODE_PORT_GUID_F, guids[hops]);
}

static void fill_port_info(struct smp *smp)
{
    bool disabled = smp->route.hops == 1 && smp->modifier == 2 && world.disabled_at &&
                    clock_ms() >= world.disabled_at;
    bool resetting = !smp->route.hops && world.own_resets > 0 && world.own_resets--;
    mad_set_field(smp->data, 0, IB_PORT_STATE_F, disabled || resetting ? PORT_DOWN : PORT_ACTIVE);
    mad_set_field(smp->data, 0, IB_PORT_PHYS_STATE_F, disabled ? PHYS_DISABLED : PHYS_LINK_UP);
    mad_set_field(smp->data, 0, IB_PORT_CAPMASK_F, smp->modifier ? 0 : world.capabilities);
    mad_set_field(smp->data, 0, IB_PORT_LINK_SPEED_ENABLED_F, 7);
    mad_set_field(smp->data, 0, IB_PORT_LINK_SPEED_EXT_ENABLED_F, 7);
    mad_set_field(smp->data, 0, IB_PORT_HOQ_LIFE_F, 18);
}

int as_fabric(struct smp *smp)
{
    if (smp->set) {
        world.last_set = *smp;
        if (!world.set_status || world.disabling_takes)
            world.disabled_at = clock_ms() + world.disabling_takes;
        return world.set_status;
    }
    if (smp->attribute == IB_ATTR_NODE_INFO)
        fill_node_info(smp);
    if (smp->attribute == IB_ATTR_PORT_INFO)
        fill_port_info(smp);
    return 0;
}

int as_silence(struct smp *smp)
{
    return SILENCE;
}

struct mad_port *open_port(int (*respond)(struct smp *))
{
    struct error error;
    world.respond = respond;
    struct mad_port *port = mad_port_open(OWN_GUID, &error);
    ck_assert_msg(port, "%s", error.text);
    return port;
}
