/* Calls the real libibverbs on a made-up device, asking for SL 5 and traffic class 32, and prints
 * what reaches the provider. With -DLINKED it is linked to the library; otherwise it loads it and
 * looks the functions up by version, as NCCL does. An argument is the device's directory in sysfs.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

typedef int modify_qp_fn(struct ibv_qp *, struct ibv_qp_attr *, int);
typedef struct ibv_ah *create_ah_fn(struct ibv_pd *, struct ibv_ah_attr *);

static int provider_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
    printf("qp %d %d alt %d mtu %d\n", attr->ah_attr.sl, attr->ah_attr.grh.traffic_class,
           attr->alt_ah_attr.sl, attr->path_mtu);
    return 0;
}

static struct ibv_ah *provider_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    printf("ah %d %d\n", attr->sl, attr->grh.traffic_class);
    return NULL;
}

/* The provider's table is private to libibverbs, so every slot gets the one function called. */
static void provide(void *table[256], void *function)
{
    for (int slot = 0; slot < 256; slot++)
        table[slot] = function;
}

int main(int count, char **arguments)
{
#ifdef LINKED
    modify_qp_fn *modify_qp = ibv_modify_qp;
    create_ah_fn *create_ah = ibv_create_ah;
#else
    void *verbs = dlopen("libibverbs.so.1", RTLD_NOW);
    modify_qp_fn *modify_qp = dlvsym(verbs, "ibv_modify_qp", "IBVERBS_1.1");
    create_ah_fn *create_ah = dlvsym(verbs, "ibv_create_ah", "IBVERBS_1.1");
    if (!modify_qp || !create_ah || !dlvsym(verbs, "ibv_alloc_pd", "IBVERBS_1.1") ||
        dlvsym(verbs, "ibv_modify_qp", "IBVERBS_0"))
        return 1;
#endif
    void *table[256];
    struct ibv_device device = {0};
    snprintf(device.ibdev_path, sizeof device.ibdev_path, "%s", count > 1 ? arguments[1] : "");
    struct verbs_context context = {.priv = (void *)table, .context.device = &device};
    struct ibv_qp qp = {.context = &context.context};
    struct ibv_pd pd = {.context = &context.context};
    struct ibv_ah_attr path = {.sl = (uint8_t)strtol(getenv("CALLERS_SL") ?: "5", NULL, 10),
                               .port_num = 1,
                               .is_global = 1,
                               .grh.traffic_class = 32};
    struct ibv_qp_attr attr = {.ah_attr = path, .alt_ah_attr = path, .path_mtu = IBV_MTU_4096};
    setenv("SMWARDEN_SL", "7", 1); /* too late */
    provide(table, provider_modify_qp);
    modify_qp(&qp, &attr, IBV_QP_AV | IBV_QP_PATH_MTU);
    modify_qp(&qp, &attr, IBV_QP_ALT_PATH);
    provide(table, provider_create_ah);
    create_ah(&pd, &path);
    return attr.ah_attr.grh.traffic_class != 32 || path.grh.traffic_class != 32;
}
