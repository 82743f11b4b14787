/* libsmwarden-sl.so: puts the job's color on the queue pairs and address handles of whatever
 * process it is preloaded into. It is loaded into every process of a job, so it needs libc alone,
 * prints nothing, and does nothing without SMWARDEN_SL. */
#include "smwarden/preload/color.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define VERBS_VERSION "IBVERBS_1.1"

typedef void *dlvsym_fn(void *handle, const char *name, const char *version);
typedef int modify_qp_fn(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
typedef struct ibv_ah *create_ah_fn(struct ibv_pd *pd, struct ibv_ah_attr *attr);

static struct color color;
static int replaced_sl;
static bool started, active;

static modify_qp_fn modify_qp;
static create_ah_fn create_ah;

static struct hook {
    const char *name;
    void *ours;
    void *_Atomic real;
} hooks[] = {{"ibv_modify_qp", modify_qp, NULL}, {"ibv_create_ah", create_ah, NULL}};

enum {
    MODIFY_QP,
    CREATE_AH,
    HOOKS
};

/* The color is fixed here, before main, whatever the program later does to its environment.
 * Libraries that reach the adapter through DEVX pass no hook below, but do obey their variables.
 * Another library's constructor may come to a hook first, so the hooks call this too. */
__attribute__((constructor)) static void start(void)
{
    if (started)
        return;
    active = color_from_environment(&color);
    started = true;
    if (active)
        color_variables(&color, color_set_variable, NULL);
    replaced_sl = color_replaced_sl();
}

static dlvsym_fn *real_dlvsym(void)
{
    static dlvsym_fn *_Atomic real;
    if (!real)
        real = (dlvsym_fn *)dlsym(RTLD_NEXT, "dlvsym");
    return real;
}

static void *real_function(struct hook *hook)
{
    if (!hook->real)
        hook->real = real_dlvsym()(RTLD_NEXT, hook->name, VERBS_VERSION);
    /* RTLD_NEXT misses a libibverbs that a plugin brought in. The handle is kept, and with it
     * the library. */
    void *verbs = hook->real ? NULL : dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (verbs)
        hook->real = real_dlvsym()(verbs, hook->name, VERBS_VERSION);
    return hook->real;
}

static bool is_ethernet(const struct ibv_context *context, int port)
{
    char path[IBV_SYSFS_PATH_MAX + 32], layer = 0;
    if (!context->device)
        return false;
    snprintf(path, sizeof path, "%s/ports/%d/link_layer", context->device->ibdev_path, port ?: 1);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ethernet = read(fd, &layer, 1) == 1 && layer == 'E';
    close(fd);
    return ethernet;
}

/* On Ethernet the SL is the priority, and only some priorities are lossless. */
static int ethernet_sl(int asked)
{
    if (color.priority >= 0)
        return color.priority;
    return replaced_sl >= 0 && asked == color_sl(&color, replaced_sl) ? replaced_sl : asked;
}

static void recolor(const struct ibv_context *context, struct ibv_ah_attr *path)
{
    path->sl = path->is_global && is_ethernet(context, path->port_num) ? ethernet_sl(path->sl)
                                                                       : color_sl(&color, path->sl);
    if (color.tos >= 0)
        path->grh.traffic_class = color.tos;
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    start();
    modify_qp_fn *real = real_function(&hooks[MODIFY_QP]);
    if (!real)
        return ENOSYS;
    if (!active || !attr || !(mask & (IBV_QP_AV | IBV_QP_ALT_PATH)))
        return real(qp, attr, mask);
    /* The caller's attributes stay as they are. An old caller's end before rate_limit. */
    struct ibv_qp_attr copy = {0};
    memcpy(&copy, attr,
           mask & IBV_QP_RATE_LIMIT ? sizeof copy : offsetof(struct ibv_qp_attr, rate_limit));
    if (mask & IBV_QP_AV)
        recolor(qp->context, &copy.ah_attr);
    if (mask & IBV_QP_ALT_PATH)
        recolor(qp->context, &copy.alt_ah_attr);
    return real(qp, &copy, mask);
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    start();
    create_ah_fn *real = real_function(&hooks[CREATE_AH]);
    if (!real) {
        errno = ENOSYS;
        return NULL;
    }
    if (!active || !attr)
        return real(pd, attr);
    struct ibv_ah_attr copy = *attr;
    recolor(pd->context, &copy);
    return real(pd, &copy);
}

EXPORTED modify_qp_fn ibv_modify_qp __attribute__((alias("modify_qp")));
EXPORTED create_ah_fn ibv_create_ah __attribute__((alias("create_ah")));

static void *intercept(struct hook *hook, void *handle)
{
    void *found = real_dlvsym()(handle, hook->name, VERBS_VERSION);
    if (found && found != hook->ours)
        hook->real = found;
    return found ? hook->ours : NULL;
}

/* NCCL opens libibverbs itself and looks its functions up by version. */
EXPORTED void *dlvsym(void *restrict handle, const char *restrict name,
                      const char *restrict version)
{
    for (int i = 0; handle != RTLD_NEXT && i < HOOKS; i++)
        if (strcmp(name, hooks[i].name) == 0 && strcmp(version, VERBS_VERSION) == 0)
            return intercept(&hooks[i], handle);
    /* A tail call: RTLD_NEXT goes by the return address, which must stay our caller's. */
    return real_dlvsym()(handle, name, version);
}
