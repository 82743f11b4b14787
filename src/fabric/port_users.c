#include "smwarden/fabric/port_users.h"

#include "smwarden/base/file.h"

#include <dirent.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>

/* The kernel's enum ib_qp_type and enum ib_qp_state. */
enum {
    QP_GSI = 1,
    QP_READY_TO_RECEIVE = 2,
};

struct search {
    const struct mad_port *port;
    int fd;
    struct short_text user;
    bool has_device;
    uint32_t device;
};

static struct short_text read_word(const char *directory, const char *name, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s/%s/%s", directory, name, file);
    AUTO_BUF struct buf text = {0};
    struct short_text word = {""};
    if (file_read(path, sizeof word.text, &text, NULL) && text.size)
        TEXT_COPY(word.text, text_trim(text.data));
    return word;
}

/* An IPoIB interface's address ends with its port's GUID. */
static bool is_up_on(const char *interface, uint64_t guid)
{
    AUTO_BUF struct buf tail = {0};
    for (int shift = 56; shift >= 0; shift -= 8)
        buf_printf(&tail, ":%02x", (unsigned)(guid >> shift & 0xff));
    return text_ends_with(read_word("/sys/class/net", interface, "address").text, tail.data) &&
           strtoul(read_word("/sys/class/net", interface, "flags").text, NULL, 0) & IFF_UP;
}

static void find_interface(struct search *search)
{
    DIR *interfaces = opendir("/sys/class/net");
    for (struct dirent *entry; interfaces && !*search->user.text && (entry = readdir(interfaces));)
        if (is_up_on(entry->d_name, mad_port_guid(search->port)))
            snprintf(search->user.text, sizeof search->user.text, "the interface %s is up",
                     entry->d_name);
    if (interfaces)
        closedir(interfaces);
}

/* Netlink's attributes are laid out as rtnetlink's are. */
#define EACH_ATTRIBUTE(attribute, first, size)                                              \
    for (int left_##attribute = (int)(size); left_##attribute; left_##attribute = 0)        \
        for (const struct rtattr *attribute = (first); RTA_OK(attribute, left_##attribute); \
             attribute = RTA_NEXT(attribute, left_##attribute))

static const struct rtattr *attribute_of(const void *first, size_t size, int type)
{
    EACH_ATTRIBUTE(attribute, first, size)
        if ((attribute->rta_type & NLA_TYPE_MASK) == type)
            return attribute;
    return NULL;
}

static uint32_t number_of(const void *first, size_t size, int type)
{
    const struct rtattr *found = attribute_of(first, size, type);
    if (!found)
        return 0;
    return RTA_PAYLOAD(found) == 1 ? *(const uint8_t *)RTA_DATA(found)
                                   : *(const uint32_t *)RTA_DATA(found);
}

static void take_device(struct search *search, const void *first, size_t size)
{
    const struct rtattr *name = attribute_of(first, size, RDMA_NLDEV_ATTR_DEV_NAME);
    if (!name || !text_equal(RTA_DATA(name), mad_port_device(search->port)))
        return;
    search->has_device = true;
    search->device = number_of(first, size, RDMA_NLDEV_ATTR_DEV_INDEX);
}

/* mlx5 keeps datagram pairs of its own behind QP1. */
static bool is_the_drivers(const char *module)
{
    return text_equal(module, "mlx5_ib") || text_equal(module, "mlx4_ib");
}

/* An IPoIB interface that is down keeps its queue pair, but not ready. */
static void take_pair(struct search *search, const void *first, size_t size)
{
    const struct rtattr *owner = attribute_of(first, size, RDMA_NLDEV_ATTR_RES_KERN_NAME);
    uint32_t pid = number_of(first, size, RDMA_NLDEV_ATTR_RES_PID);
    if (number_of(first, size, RDMA_NLDEV_ATTR_RES_TYPE) <= QP_GSI ||
        number_of(first, size, RDMA_NLDEV_ATTR_RES_STATE) < QP_READY_TO_RECEIVE ||
        (owner && is_the_drivers(RTA_DATA(owner))))
        return;
    if (owner)
        snprintf(search->user.text, sizeof search->user.text, "%s has a queue pair",
                 (const char *)RTA_DATA(owner));
    else
        snprintf(search->user.text, sizeof search->user.text, "process %u has a queue pair", pid);
}

static void take_pairs(struct search *search, const void *first, size_t size)
{
    const struct rtattr *table = attribute_of(first, size, RDMA_NLDEV_ATTR_RES_QP);
    EACH_ATTRIBUTE(entry, table ? RTA_DATA(table) : NULL, table ? RTA_PAYLOAD(table) : 0)
        take_pair(search, RTA_DATA(entry), RTA_PAYLOAD(entry));
}

/* Gives `take` the attributes of each message, until a user is found. */
static bool read_dump(struct search *search, void (*take)(struct search *, const void *, size_t))
{
    _Alignas(struct nlmsghdr) char bytes[1 << 15];
    for (int left; !*search->user.text;) {
        if ((left = (int)recv(search->fd, bytes, sizeof bytes, 0)) <= 0)
            return false;
        for (const struct nlmsghdr *message = (void *)bytes; NLMSG_OK(message, left);
             message = NLMSG_NEXT(message, left)) {
            if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
                return *(const int *)NLMSG_DATA(message) >= 0;
            take(search, NLMSG_DATA(message), message->nlmsg_len - NLMSG_HDRLEN);
        }
    }
    return true;
}

static bool ask_for_dump(const struct search *search, int command)
{
    struct number {
        struct nlattr header;
        uint32_t value;
    };
    struct {
        struct nlmsghdr header;
        struct number device, port;
    } request = {
        {search->has_device ? sizeof request : sizeof request.header,
         RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), NLM_F_REQUEST | NLM_F_DUMP},
        {{sizeof(struct number), RDMA_NLDEV_ATTR_DEV_INDEX}, search->device},
        {{sizeof(struct number), RDMA_NLDEV_ATTR_PORT_INDEX}, mad_port_number(search->port)}};
    return send(search->fd, &request, request.header.nlmsg_len, MSG_NOSIGNAL) >= 0;
}

/* As `rdma resource show qp` does. */
static bool find_pair(struct search *search)
{
    AUTO_CLOSE int fd = search->fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
    if (fd < 0 || !ask_for_dump(search, RDMA_NLDEV_CMD_GET) || !read_dump(search, take_device))
        return false;
    return !search->has_device ||
           (ask_for_dump(search, RDMA_NLDEV_CMD_RES_QP_GET) && read_dump(search, take_pairs));
}

struct short_text port_find_user(const struct mad_port *port)
{
    struct search search = {port};
    struct short_text functions =
        read_word("/sys/class/infiniband", mad_port_device(port), "device/sriov_numvfs");
    if (strtoul(functions.text, NULL, 10))
        return (struct short_text){"its adapter has virtual functions"};
    find_interface(&search);
    if (!*search.user.text && !find_pair(&search))
        return (struct short_text){"the kernel does not list its queue pairs"};
    text_make_printable(search.user.text);
    return search.user;
}
