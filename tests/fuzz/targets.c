#include "targets.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/cluster/blob.h"
#include "smwarden/cluster/wire.h"
#include "smwarden/fabric/tables.h"
#include "smwarden/opensm/cache.h"
#include "smwarden/opensm/log.h"
#include "smwarden/opensm/site.h"
#include "smwarden/qos/document.h"
#include "smwarden/topology/read.h"

#include <assert.h>

#define CONFIG                                                                                     \
    "cluster: c\nmembers:\n- &m {name: a, address: '[::1]:1', port_guid: 0x1, priority: 1, "       \
    "fence_options: {ip: x}}\n"                                                                    \
    "- {name: b, address: 'b:2', port_guid: 2, priority: 2}\nhealth: {hang_timeout: "              \
    "1.5s}\nfencing: [{method: agent, agent: x}]\n"                                                \
    "qos:\n  classes: [{name: p, sl: 1, share: 80}, {name: default, sl: 0, share: 20}]\n  rules: " \
    "[{min_gpus: 8, class: p}]\n"

static void fuzz_config(char *text, size_t size)
{
    struct error error = {""};
    AUTO_CONFIG struct config *config = config_parse("/f", text, &error);
    assert(config ? config_select(config, config->members.items[0].name, NULL) : *error.text);
}

/* Whatever the site wrote, the owned option wins. */
static void fuzz_opensm_conf(char *text, size_t size)
{
    AUTO_OPTIONS struct opensm_options owned = {0}, result = {0};
    AUTO_BUF struct buf effective = {0}, diff = {0};
    if (!opensm_conf_check("f", text, NULL))
        return;
    opensm_options_set(&owned, "sm_priority", "7");
    opensm_conf_render(text, &owned, &effective);
    opensm_options_parse(&result, effective.data);
    assert(text_equal(opensm_options_get(&result, "sm_priority"), "7"));
    site_diff(&(struct site){{text}}, &(struct site){{text}}, &diff);
    assert(!diff.size);
}

static void fuzz_partitions(char *text, size_t size)
{
    struct error error = {""};
    assert(partitions_check("f", text, &error) || *error.text);
}

static void fuzz_qos_policy(char *text, size_t size)
{
    struct error error = {""};
    assert(qos_policy_check("f", text, &error) || *error.text);
}

/* What has been cleaned is sound. */
static void fuzz_cache(char *text, size_t size)
{
    for (int file = 0; file < CACHE_FILES; file++) {
        AUTO_BUF struct buf once = {0}, twice = {0};
        cache_clean(file, text, size, &once);
        assert(cache_clean(file, buf_text(&once), once.size, &twice) == 0 &&
               twice.size == once.size);
    }
}

static void fuzz_log(char *text, size_t size)
{
    struct opensm_event event;
    for (char *line; (line = text_next_line(&text));)
        assert(!opensm_log_parse(line, &event) || !strchr(event.text, '\033'));
}

static void fuzz_topology(char *text, size_t size)
{
    struct error error = {""};
    AUTO_TOPOLOGY struct topology *topology = topo_parse(text, NULL, &error);
    assert(topology || *error.text);
}

/* Compressing loses no name. */
static void fuzz_hostlist(char *text, size_t size)
{
    AUTO_HOSTLIST struct hostlist list = {0}, again = {0};
    AUTO_BUF struct buf compressed = {0};
    struct error error;
    if (!hostlist_expand(text, 500, &list, &error))
        return;
    hostlist_compress(&list, &compressed);
    assert(hostlist_expand(buf_text(&compressed), 500, &again, &error) &&
           again.count == list.count);
    LIST_EACH(name, &again)
        assert(hostlist_contains(&list, *name));
}

static void fuzz_heartbeat(char *text, size_t size)
{
    static struct config *config;
    config = config ? config : config_parse("/f", CONFIG, NULL);
    json_auto_t *json = json_read(text, size, NULL);
    struct report report;
    report_from_json(config, json, &report);
    assert(report.state < SM_STATES && report.stopped_by < CAUSES && report.offers_to < 2 &&
           report.asks_for < 2 && report.hears < 4);
    json_auto_t *again = report_to_json(config, &report);
    assert(again);
}

static void fuzz_blob(char *data, size_t size)
{
    struct version version;
    struct blob *blob = blob_unpack(data, size, NULL, &version, NULL);
    assert(!blob || text_equal(blob->data, "sample"));
    blob_unref(blob);
}

static void blob_sample(struct buf *out)
{
    struct buf text = {0};
    buf_puts(&text, "sample");
    struct blob *blob = blob_new(&text);
    blob_pack(blob, (struct version){1, 2}, NULL, out);
    blob_unref(blob);
}

static void fuzz_tables(char *data, size_t size)
{
    CLEANUP(tables_free) struct fabric_tables tables;
    AUTO_BUF struct buf again = {0};
    if (!tables_decode(data, size, &tables, NULL))
        return;
    tables_encode(&tables, &again);
    assert(again.size == size);
}

static void tables_sample(struct buf *out)
{
    struct table_port ports[] = {{0xa, 0xa, 1, 1, 0, 0}, {0xb, 0xa, 1, 2, 0, 3}};
    tables_encode(&(struct fabric_tables){1, 2, 4, (uint64_t[]){0xa},
                                          (uint8_t[]){NO_ROUTE, 0, 3, NO_ROUTE}, ports},
                  out);
}

static void fuzz_document(char *text, size_t size)
{
    struct error error = {""};
    AUTO_DOCUMENT struct qos_document document = {0};
    assert(qos_document_parse(text, size, &document, &error) || *error.text);
}

static void document_sample(struct buf *out)
{
    AUTO_DOCUMENT struct qos_document document = {.cluster = "c",
                                                  .version = {1, 1},
                                                  .recolor = true,
                                                  .sl_mask = 15,
                                                  .classes = qos_classes_standard(),
                                                  .jobs = json_pack("{si}", "42", 0),
                                                  .members = json_pack("[s]", "http://a:1")};

    qos_document_sign(&document, &(struct cluster_key){0}, out);
}

const struct fuzz_target fuzz_targets[FUZZ_TARGETS] = {
    {"config", fuzz_config, CONFIG, NULL},
    {"opensm-conf", fuzz_opensm_conf,
     "# c\nsm_priority 1\nm_key 0x12 # k\nrouting_engine \"ftree,updn\"\r\nqos TRUE\n", NULL},
    {"partitions", fuzz_partitions,
     "Default=0x7fff, ipoib : ALL=full, SELF;\nb=2:\n 0x12=limited,\n mgid=ff12::1,sl=1\n;\n",
     NULL},
    {"qos-policy", fuzz_qos_policy,
     "qos-levels\n qos-level\n  sl: 1\n end-qos-level\nend-qos-levels\n", NULL},
    {"cache", fuzz_cache,
     "0x01 0x0004 0x0005\n\n0x01 0x0\n\n0x1:1 0x2:2\n\nMC Group 0xc000 : mgid=0xff:0x1 mlid=0xc000 "
     "pkey=0xffff proxy_join=0x0\n",
     NULL},
    {"log", fuzz_log,
     "t -> Entering MASTER state\nt -> osm_ucast_mgr_process: updn tables configured on all "
     "switches\nt -> ERR 2F18: sm_key 0x12\n",
     NULL},
    {"topology", fuzz_topology,
     "switchguid=0x2(2)\nSwitch\t8 \"S-0000000000000002\"\t# \"leaf\" base port 0 lid 2 lmc "
     "0\n[1]\t\"H-0000000000000030\"[1](31)\t# \"gpu1 mlx5_0\" lid 4 4xNDR\n\n"
     "caguid=0x30\nCa\t1 \"H-0000000000000030\"\t# \"gpu1 "
     "mlx5_0\"\n[1](31)\t\"S-0000000000000002\"[1]\t# lid 4 lmc 0 \"leaf\" lid 2 4xNDR\n"
     "CA 5 1 0x0000000000000041 4x EDR - SW 2 2 0x0000000000000002 ( 'gpu2 mlx5_0' - 'leaf' )\n",
     NULL},
    {"hostlist", fuzz_hostlist, "login,gpu[001-004,9] r[0-3]n[1-8]", NULL},
    {"heartbeat", fuzz_heartbeat,
     "{\"state\":\"master\",\"priority\":15,\"hears\":[\"b\"],\"term\":3,\"offers_to\":\"b\","
     "\"stopped_by\":\"hung\",\"agreement\":{\"epoch\":3,\"owner\":\"a\","
     "\"paused\":[1,0],\"drained\":{\"b\":[1,1]},\"fences\":{\"b\":{\"version\":1,\"active\":true,"
     "\"at\":{\"switch\":\"0x1\",\"port\":2}}}}}",
     NULL},
    {"blob", fuzz_blob, NULL, blob_sample},
    {"tables", fuzz_tables, NULL, tables_sample},
    {"document", fuzz_document, NULL, document_sample},
    {"fabric", fuzz_fabric, NULL, fuzz_fabric_sample},
};

void fuzz_sample(const struct fuzz_target *target, struct buf *out)
{
    if (target->sample)
        buf_puts(out, target->sample);
    else
        target->make_sample(out);
}

void fuzz_run(const struct fuzz_target *target, const void *data, size_t size)
{
    AUTO_FREE char *copy = xmemdup(data, size);
    target->run(copy, size);
}
