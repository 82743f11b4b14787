/* Walks, surveys, discovers and reads the tables of a fabric whose every answer comes from the
 * input. The linker puts these functions in the place of the MAD layer's. */
#include "targets.h"

#include "smwarden/fabric/discover.h"
#include "smwarden/fabric/survey.h"
#include "smwarden/fabric/tables.h"

#include <assert.h>

enum {
    ANSWER_LIMIT = 400
};

static struct {
    const char *data;
    size_t size, given;
} answers;

bool __wrap_smp_call(struct mad_port *port, struct smp *smp);
size_t __wrap_smp_batch(struct mad_port *port, struct smp *smps, size_t count);

bool __wrap_smp_call(struct mad_port *port, struct smp *smp)
{
    size_t records = answers.size / SMP_DATA_SIZE;
    assert(smp->route.hops <= ROUTE_MAX_HOPS);
    smp->outcome = records && answers.given < ANSWER_LIMIT ? MAD_ANSWERED : MAD_LOST;
    if (smp->outcome == MAD_ANSWERED)
        memcpy(smp->data, answers.data + answers.given++ % records * SMP_DATA_SIZE, SMP_DATA_SIZE);
    return smp->outcome == MAD_ANSWERED;
}

size_t __wrap_smp_batch(struct mad_port *port, struct smp *smps, size_t count)
{
    size_t answered = 0;
    for (size_t i = 0; i < count; i++)
        answered += __wrap_smp_call(port, &smps[i]);
    return answered;
}

static void fuzz_fabric(char *data, size_t size)
{
    answers = (__typeof__(answers)){data, size, 0};
    struct fabric_map *map = map_walk(NULL, NULL);
    if (!map)
        return;
    LIST_EACH(port, &map->ports)
        assert(map_route_to(map, port).hops <= ROUTE_MAX_HOPS);
    CLEANUP(survey_free) struct survey survey = {0};
    CLEANUP(tables_free) struct fabric_tables tables;
    survey_assume(&survey, map);
    answers.given = 2;
    if (map->switches.count)
        survey_repeat(&survey, NULL);
    answers.given = 0;
    if (tables_read(NULL, map, NULL, &tables, NULL))
        assert(!tables_compare(&tables, &tables, map).routes);
    answers.given = 0;
    atomic_bool never = false;
    struct discovery discovery = {.map = map, .abort = &never};
    topo_free(discover_fabric(&discovery, NULL));
    map_unref(discovery.map);
}

static void add_node(struct buf *out, int type, uint64_t guid)
{
    void *answer = memset(buf_extend(out, SMP_DATA_SIZE), 0, SMP_DATA_SIZE);
    mad_set_field(answer, 0, IB_NODE_TYPE_F, type);
    mad_set_field(answer, 0, IB_NODE_NPORTS_F, 2);
    mad_set_field(answer, 0, IB_NODE_LOCAL_PORT_F, 1);
    mad_set_field64(answer, 0, IB_NODE_GUID_F, guid);
    mad_set_field64(answer, 0, IB_NODE_PORT_GUID_F, guid);
}

static void add_ports(struct buf *out, int count)
{
    while (count--) {
        void *answer = memset(buf_extend(out, SMP_DATA_SIZE), 0, SMP_DATA_SIZE);
        mad_set_field(answer, 0, IB_PORT_STATE_F, PORT_ACTIVE);
        mad_set_field(answer, 0, IB_PORT_LID_F, 1 + count);
    }
}

/* An adapter, two switches and another adapter, in the order in which a walk asks. */
static void fabric_sample(struct buf *out)
{
    add_node(out, IB_NODE_CA, 1);
    add_ports(out, 1);
    add_node(out, IB_NODE_SWITCH, 2);
    add_ports(out, 5);
    add_node(out, IB_NODE_SWITCH, 3);
    add_ports(out, 5);
    add_node(out, IB_NODE_CA, 4);
    add_ports(out, 1);
}

FUZZ_TARGET(fabric, "fabric", NULL, fabric_sample);
