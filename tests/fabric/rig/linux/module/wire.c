/* /dev/simhca, through which frames leave and arrive. */
#include "simhca.h"

#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

struct local_call {
    struct list_head link;
    u32 token;
    struct ib_mad *answer;
    struct completion answered;
};

static LIST_HEAD(outbox);
static LIST_HEAD(local_calls);
static DECLARE_WAIT_QUEUE_HEAD(readers);

struct outbound *wire_new_frame(struct sim_device *device, enum frame_type type, size_t length)
{
    struct outbound *out = kzalloc(sizeof(*out) + length, GFP_ATOMIC);

    if (out)
        out->frame = (struct frame){.length = length, .type = type, .device = device->number};
    return out;
}

void wire_send(struct outbound *out)
{
    unsigned long flags;

    spin_lock_irqsave(&sim_lock, flags);
    list_add_tail(&out->link, &outbox);
    spin_unlock_irqrestore(&sim_lock, flags);
    wake_up(&readers);
}

bool wire_ask_agent(struct sim_device *device, const struct ib_mad *request, struct ib_mad *answer)
{
    static atomic_t tokens;
    struct local_call call = {.token = atomic_inc_return(&tokens), .answer = answer};
    struct outbound *out = wire_new_frame(device, FRAME_LOCAL, sizeof(*request));
    bool answered;

    if (!out)
        return false;
    out->frame.detail = call.token;
    memcpy(out->payload, request, sizeof(*request));
    init_completion(&call.answered);
    spin_lock_irq(&sim_lock);
    list_add(&call.link, &local_calls);
    spin_unlock_irq(&sim_lock);
    wire_send(out);
    answered = wait_for_completion_timeout(&call.answered, 5 * HZ);
    spin_lock_irq(&sim_lock);
    list_del(&call.link);
    spin_unlock_irq(&sim_lock);
    return answered;
}

static void answer_local(u32 token, const u8 *payload)
{
    struct local_call *call;

    spin_lock_irq(&sim_lock);
    list_for_each_entry(call, &local_calls, link)
        if (call->token == token) {
            memcpy(call->answer, payload, sizeof(*call->answer));
            complete(&call->answered);
        }
    spin_unlock_irq(&sim_lock);
}

/* One whole frame for each call, from a single writer. */
static ssize_t wire_write(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
    static u8 bytes[sizeof(struct ib_grh) + FRAME_MAX_PAYLOAD];
    u8 *payload = bytes + sizeof(struct ib_grh);
    struct frame frame;

    if (size < sizeof(frame) || copy_from_user(&frame, from, sizeof(frame)) ||
        frame.length > FRAME_MAX_PAYLOAD || size != sizeof(frame) + frame.length ||
        !device_numbered(frame.device) ||
        copy_from_user(payload, from + sizeof(frame), frame.length))
        return -EINVAL;
    if (frame.type == FRAME_PACKET)
        queues_receive(device_numbered(frame.device), &frame, bytes);
    else if (frame.type == FRAME_PORT)
        device_update_port(device_numbered(frame.device), frame.detail, payload);
    else if (frame.type == FRAME_LOCAL)
        answer_local(frame.detail, payload);
    return size;
}

/* The same, for a single reader. */
static ssize_t wire_read(struct file *file, char __user *to, size_t room, loff_t *offset)
{
    struct outbound *out;
    ssize_t size;

    if (wait_event_interruptible(readers, !list_empty(&outbox)))
        return -ERESTARTSYS;
    spin_lock_irq(&sim_lock);
    out = list_first_entry(&outbox, struct outbound, link);
    list_del(&out->link);
    spin_unlock_irq(&sim_lock);
    size = sizeof(out->frame) + out->frame.length;
    if (size > room || copy_to_user(to, &out->frame, sizeof(out->frame)) ||
        copy_to_user(to + sizeof(out->frame), out->payload, out->frame.length))
        size = -EINVAL;
    kfree(out);
    return size;
}

static const struct file_operations wire_operations = {
    .owner = THIS_MODULE,
    .read = wire_read,
    .write = wire_write,
};

static struct miscdevice wire = {
    .minor = MISC_DYNAMIC_MINOR, .name = "simhca", .fops = &wire_operations};

int wire_register(void)
{
    return misc_register(&wire);
}
