/* Topologies, and the files and requests that steer their export. */
#include "targets.h"

#include "smwarden/doctor/doctor.h"
#include "smwarden/topology/cabled.h"
#include "smwarden/topology/diff.h"
#include "smwarden/topology/json.h"
#include "smwarden/topology/names.h"
#include "smwarden/topology/plan.h"
#include "smwarden/topology/read.h"
#include "smwarden/topology/topograph.h"

#include <assert.h>

#define DUMP                                                                                 \
    "switchguid=0x2(2)\nSwitch\t8 \"S-0000000000000002\"\t# \"leaf\" base port 0 lid 2 lmc " \
    "0\n[1]\t\"H-0000000000000030\"[1](31)\t# \"gpu1 mlx5_0\" lid 4 4xNDR\n\n"               \
    "caguid=0x30\nCa\t1 \"H-0000000000000030\"\t# \"gpu1 "                                   \
    "mlx5_0\"\n[1](31)\t\"S-0000000000000002\"[1]\t# lid 4 lmc 0 \"leaf\" lid 2 4xNDR\n"     \
    "CA 5 1 0x0000000000000041 4x EDR - SW 2 2 0x0000000000000002 ( 'gpu2 mlx5_0' - 'leaf' )\n"

static struct topology *sample_topology(const struct topo_name_map *map)
{
    char text[] = DUMP;
    return topo_parse(text, map, NULL);
}

/* No name brings a character that means something to a shell or a terminal. */
static void export_each(const struct topology *topology, const struct topo_placement *placement,
                        const struct topo_export_options *options)
{
    char names[] = TOPO_FORMAT_NAMES;
    for (char *rest = names, *format; (format = strsep(&rest, ","));) {
        AUTO_BUF struct buf out = {0};
        AUTO_NOTES struct topo_notes notes = {0};
        struct error error = {""};
        format = text_trim(format);
        bool ok = placement
                      ? topo_export_placement(placement, format, options, &out, &notes, &error)
                      : topo_export(topology, format, options, &out, &notes, &error);
        assert(ok || *error.text);
        assert(!strpbrk(buf_text(&out), text_equal(format, "json") ? "\033\r" : "\033\r$`\\"));
    }
}

static void export_all(const struct topology *topology, const struct topo_export_options *options)
{
    export_each(topology, NULL, options);
}

/* What was read can be judged and exported, and its JSON reads back as the same fabric. */
static void fuzz_topology(char *text, size_t size)
{
    struct error error = {""};
    AUTO_TOPOLOGY struct topology *topology = topo_parse(text, NULL, &error);
    assert(topology || *error.text);
    if (!topology)
        return;
    export_all(topology, &(struct topo_export_options){0});
    json_auto_t *findings = json_array();
    doctor_check_firmware(topology, NULL, findings);
    doctor_check_oversubscription(topology, findings);
    doctor_check_cabling(topology, NULL, findings);

    AUTO_BUF struct buf json = {0};
    AUTO_CHANGES struct topo_changes changes = {0};
    topo_json_write(topology, true, &json);
    AUTO_TOPOLOGY struct topology *again = topo_parse(json.data, NULL, &error);
    assert(again);
    topo_diff(topology, again, &changes);
    assert(!changes.count);
    AUTO_TOPOLOGY struct topology *other = sample_topology(NULL);
    topo_diff(other, topology, &changes);
    AUTO_TOPOLOGY struct topology *cabled = topo_cabled(other, topology);
    assert(cabled->nodes.count >= topology->nodes.count);
}

static void fuzz_topology_json(char *text, size_t size)
{
    if (*text == '{')
        fuzz_topology(text, size);
}

static void topology_json_sample(struct buf *out)
{
    AUTO_TOPOLOGY struct topology *topology = sample_topology(NULL);
    topo_json_write(topology, true, out);
}

static void fuzz_name_map(char *text, size_t size)
{
    AUTO_NAME_MAP struct topo_name_map map = {0};
    struct error error = {""};
    assert(topo_name_map_load(fuzz_file(text, size), &map, &error) || *error.text);
    AUTO_TOPOLOGY struct topology *topology = *error.text ? NULL : sample_topology(&map);
    if (topology)
        export_all(topology, &(struct topo_export_options){0});
}

static void fuzz_domains(char *text, size_t size)
{
    AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
    struct error error = {""};
    AUTO_TOPOLOGY struct topology *topology = sample_topology(NULL);
    options.domains = topo_domains_load(fuzz_file(text, size), &error);
    if (options.domains)
        export_all(topology, &options);
    else
        assert(*error.text);
}

static void fuzz_placement(char *text, size_t size)
{
    AUTO_PLACEMENT struct topo_placement placement = {0};
    struct error error = {""};
    if (topo_placement_parse(text, &placement, &error))
        export_each(NULL, &placement, &(struct topo_export_options){0});
    else
        assert(*error.text);
}

/* The check for a token sees every request that would write. */
static void fuzz_topograph(char *text, size_t size)
{
    CLEANUP(topograph_request_free) struct topograph_request request = {0};
    json_auto_t *body = json_read(text, size, NULL);
    struct error error = {""};
    if (!topograph_read(body, &request, &error)) {
        assert(*error.text);
        return;
    }
    assert(topograph_writes(body) == (request.path || request.reconfigure));
    AUTO_TOPOLOGY struct topology *topology = sample_topology(NULL);
    export_all(topology, &request.options);
}

static void fuzz_plan(char *text, size_t size)
{
    AUTO_TOPOLOGY struct topology *topology = sample_topology(NULL);
    AUTO_CHANGES struct topo_changes changes = {0};
    planned_cables cables = {0};
    struct error error = {""};
    assert(
        (plan_read(text, &cables, &error) && plan_compare(&cables, topology, &changes, &error)) ||
        *error.text);
    LIST_EACH(change, &changes)
        assert(!strpbrk(change->subject, "\033\r\n") && !strpbrk(change->detail, "\033\r\n"));
    free(cables.items);
}

FUZZ_TARGET(plan, "plan",
            "From,From port,To,To port\nleaf,Port 1,\"gpu1\",mlx5_0/P1\n0x2,2,x,\n"
            "#SW leaf\n# P1 -4x-> CA gpu1 U1/P1\n",
            NULL);
FUZZ_TARGET(topology, "topology", DUMP, NULL);
FUZZ_TARGET(topology_json, "topology-json", NULL, topology_json_sample);
FUZZ_TARGET(name_map, "name-map", "# c\n0x2 \"MF0;core:CS7500/L03/U2\"\n0x30 gpu9 # d\n", NULL);
FUZZ_TARGET(placement, "placement", "# c\nhosts=n[1-2] tiers=l1,s domain=d\nhosts=n3 tiers=l2,s\n",
            NULL);
FUZZ_TARGET(domains, "domains", "# c\nrack1 gpu[1-2]\nrack2: gpu3,gpu4\n", NULL);
FUZZ_TARGET(
    topograph, "topograph",
    "{\"provider\":{\"name\":\"infiniband-bm\"},\"engine\":{\"name\":\"slurm\",\"params\":{"
    "\"topologyConfigPath\":\"a\",\"reconfigure\":true,\"namespace\":\"n\","
    "\"topologyConfigmapName\":\"m\",\"topologies\":{\"t\":{\"plugin\":\"topology/block\","
    "\"blockName\":{\"nodeNameRegexp\":\"^n([0-9]{1,2})\",\"format\":\"b${1}\"},"
    "\"blockSizes\":[1,2],\"nodes\":[\"n[1-2]\"],\"partition\":\"p\",\"clusterDefault\":true}}}},"
    "\"nodes\":[{\"instances\":{\"gpu1\":\"n1\"}}]}",
    NULL);
