#include "cabling.h"
#include "unit.h"

#include "smwarden/topology/topograph.h"

#include <yaml.h>

#define TREE "l1:n[1-2] l2:n[3-4] l3:n[5-7] s1=l[1-3] s2=l[1-3]"
#define PODS "l1:n1 l2:n2 l3:n3 l4:n4 a1=l[1-2] a2=l[1-2] b1=l[3-4] b2=l[3-4] c1=a1,b1 c2=a2,b2"

static struct buf output, remarks;

/* The export without its first comment, or the error. Its notes go to `remarks`. */
static const char *export_with(const char *cables, const char *format,
                               const struct topo_export_options *options)
{
    AUTO_TOPOLOGY struct topology *topology = cable(cables);
    AUTO_NOTES struct topo_notes notes = {0};
    struct error error;
    buf_free(&output);
    if (!topo_export(topology, format, options, &output, &notes, &error))
        buf_puts(&output, error.text);
    LIST_EACH(note, &notes)
        buf_printf(&remarks, "%s\n", *note);
    return output.data[0] == '#' ? strchr(output.data, '\n') + 1 : output.data;
}

static const char *export(const char *cables, const char *format, struct topo_export_words words)
{
    static struct error error;
    AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
    if (!topo_export_options_read(&words, &options, &error))
        return error.text;
    return export_with(cables, format, &options);
}

#define EXPORT(cables, format, ...) export(cables, format, (struct topo_export_words){__VA_ARGS__})

static int count_yaml_documents(const char *text)
{
    yaml_parser_t parser;
    yaml_event_t event;
    int documents = 0;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    for (bool done = false; !done; yaml_event_delete(&event)) {
        ck_assert_msg(yaml_parser_parse(&parser, &event), "%s", parser.problem);
        documents += event.type == YAML_DOCUMENT_START_EVENT;
        done = event.type == YAML_STREAM_END_EVENT;
    }
    yaml_parser_delete(&parser);
    return documents;
}

static const char *const trees[][2] = {
    {TREE, "# s1=s[1-2]\nSwitchName=s1 Switches=l[1-3]\nSwitchName=l1 Nodes=n[1-2]\n"
           "SwitchName=l2 Nodes=n[3-4]\nSwitchName=l3 Nodes=n[5-7]\n"},
    {PODS, "# c1=c[1-2]\nSwitchName=c1 Switches=a1,b1\n# a1=a[1-2]\nSwitchName=a1 Switches=l[1-2]\n"
           "# b1=b[1-2]\nSwitchName=b1 Switches=l[3-4]\nSwitchName=l1 Nodes=n1\n"
           "SwitchName=l2 Nodes=n2\nSwitchName=l3 Nodes=n3\nSwitchName=l4 Nodes=n4\n"},
    /* Rails merge, also with an adapter down, but a dual-homed server merges nothing. */
    {"l1:g[1-4] l2:g[1-3]/b l3:g[5-8] l4:g[5-8]/b l1:io l3:io/b s1=l[1-4]",
     "SwitchName=s1 Switches=l[1,3]\n# l1=l[1-2]\nSwitchName=l1 Nodes=g[1-4],io\n"
     "# l3=l[3-4]\nSwitchName=l3 Nodes=g[5-8]\n"},
    /* A leaf whose hosts are off is no core switch. */
    {"l1:n1 l2:n2 s1=l[1-3]",
     "SwitchName=s1 Switches=l[1-2]\nSwitchName=l1 Nodes=n1\nSwitchName=l2 Nodes=n2\n"},
    /* Nor is a spine with a host a leaf. */
    {"l1:n[1-2] l2:n[3-4] s1=l[1-2] s1:io",
     "SwitchName=s1 Switches=l[1-2],s1-hosts\nSwitchName=l1 Nodes=n[1-2]\n"
     "SwitchName=l2 Nodes=n[3-4]\nSwitchName=s1-hosts Nodes=io\n"},
    /* A ring gets a root; an island stays apart. */
    {"fabric:n1 r2:n2 r3:n3 fabric=r2 r2=r3 r3=fabric x:n4",
     "SwitchName=fabric2 Switches=fabric,r[2-3]\nSwitchName=x Nodes=n4\n"
     "SwitchName=fabric Nodes=n1\nSwitchName=r2 Nodes=n2\nSwitchName=r3 Nodes=n3\n"},
    /* Dragonfly+ */
    {"l1:n1 l2:n2 a=l1 b=l2 a=b",
     "SwitchName=fabric Switches=a,b\nSwitchName=a Switches=l1\nSwitchName=b Switches=l2\n"
     "SwitchName=l1 Nodes=n1\nSwitchName=l2 Nodes=n2\n"},
};

TEST_EACH(each_shape_gives_a_strict_tree, trees)
{
    ck_assert_str_eq(EXPORT(trees[_i][0], "slurm-tree", 0), trees[_i][1]);
    ck_assert_uint_eq(remarks.size, 0);
}
END_TEST

TEST(the_order_of_the_source_does_not_matter)
{
    ck_assert_str_eq(EXPORT("s2=l3,l1,l2 l3:n7,n5,n6 s1=l[1-3] l2:n4,n3 l1:n2,n1", "slurm-tree", 0),
                     trees[0][1]);
}
END_TEST

TEST(hosts_can_be_chosen_and_shortened)
{
    ck_assert_str_eq(
        EXPORT("l1:a.x,a.y,b.x l2:c.x s=l[1-2]", "slurm-tree", .hosts = "a,z", .short_names = true),
        "SwitchName=s Switches=l1\nSwitchName=l1 Nodes=a\n");
    assert_contains(remarks.data, "1 host asked for but not on the fabric: z");
    assert_contains(remarks.data, "named more than once, and placed only once: a");
    assert_contains(EXPORT(TREE, "slurm-tree", .hosts = "z"), "none of the chosen hosts");
    assert_contains(EXPORT("l1:localhost", "hostfile", 0), "no adapter on the fabric has a usable");
}
END_TEST

TEST(blocks_follow_leaves)
{
    ck_assert_str_eq(EXPORT(TREE, "slurm-block", 0),
                     "# block001=l1\nBlockName=block001 Nodes=n[1-2]\n"
                     "# block002=l2\nBlockName=block002 Nodes=n[3-4]\n"
                     "# block003=l3\nBlockName=block003 Nodes=n[5-7]\nBlockSizes=2,4\n");
    assert_contains(EXPORT(TREE, "slurm-block", .block_sizes = "3, 12"), "BlockSizes=3,12\n");
    assert_contains(EXPORT(TREE, "slurm-block", .block_sizes = "2,6"), "6 is not 2 times 2, 4");
}
END_TEST

TEST(blocks_follow_domains)
{
    const char *map =
        scratch_file("map", "# NVLink\r\nalpha n[4-5]\r\nzeta: n1, n2\r\nzeta n3\r\n");
    ck_assert_str_eq(EXPORT(TREE, "slurm-block", .domains_file = map),
                     "# block001=zeta\nBlockName=block001 Nodes=n[1-3]\n"
                     "# block002=alpha\nBlockName=block002 Nodes=n[4-5]\nBlockSizes=2,4\n");
    assert_contains(remarks.data, "2 hosts in no domain, and so in no block: n[6-7]");
}
END_TEST

static const char *const bad_maps[][2] = {
    {"a n1\nb n[1-2]\n", "n1 is in both a and b"},
    {"\nn1\n", "map:2: expected a domain"},
    {"a n[1-\n", "map:1: host list"},
    {"# none\n", "names no hosts"},
    {"n1 a\n", "no host of the domain map"},
};

TEST_EACH(bad_domain_maps_are_refused, bad_maps)
{
    const char *map = scratch_file("map", bad_maps[_i][0]);
    assert_contains(EXPORT(TREE, "slurm-block", .domains_file = map), bad_maps[_i][1]);
}
END_TEST

TEST(yaml_has_a_topology_for_each_partition)
{
    const char *const partitions[] = {"gpu=block:n[1-2]", "cpu=tree:n5", "default=flat"};
    const char *text = EXPORT(TREE, "slurm-yaml", .partitions = partitions, .partition_count = 3);
    ck_assert_str_eq(text, "- topology: \"gpu\"\n  cluster_default: false\n  block:\n"
                           "    block_sizes:\n      - 2\n    blocks:\n      # block001=l1\n"
                           "      - block: \"block001\"\n        nodes: \"n[1-2]\"\n"
                           "- topology: \"cpu\"\n  cluster_default: false\n  tree:\n    switches:\n"
                           "      # s1=s[1-2]\n      - switch: \"s1\"\n        children: \"l3\"\n"
                           "      - switch: \"l3\"\n        nodes: \"n5\"\n"
                           "- topology: \"default\"\n  cluster_default: true\n  flat: true\n");
    ck_assert_int_eq(count_yaml_documents(text), 1);
    assert_contains(EXPORT(TREE, "slurm-yaml", .partitions = partitions, .partition_count = 1),
                    "- topology: \"default\"\n  cluster_default: true\n  tree:");
}
END_TEST

TEST(slinky_wraps_the_file)
{
    const char *text = EXPORT("l1:n1", "slinky", .namespace = "hpc");
    ck_assert_int_eq(count_yaml_documents(text), 1);
    assert_contains(text, "kind: ConfigMap\nmetadata:\n  name: \"slurm-topology\"\n"
                          "  namespace: \"hpc\"\n");
    assert_contains(text, "data:\n  \"topology.conf\": |\n    # ");
    assert_contains(text, "\n    SwitchName=l1 Nodes=n1\n");
    assert_contains(EXPORT("l1:n1", "slinky", .namespace = "a b"), "not a Kubernetes namespace");
}
END_TEST

TEST(labels_are_ready_for_kubectl)
{
    AUTO_FREE char *map = xasprintf("d1 n1\n%064d n3\n", 0);
    ck_assert_str_eq(
        EXPORT("l1:n1,N2,n_x l2:n3 s=l[1-2]", "k8s-labels", .domains_file = scratch_file("m", map)),
        "kubectl label --overwrite nodes n2 fabric.topograph.run/tier-0=l1 "
        "fabric.topograph.run/tier-1=s\n"
        "kubectl label --overwrite nodes n1 fabric.topograph.run/tier-0=l1 "
        "fabric.topograph.run/tier-1=s accelerator.topograph.run/domain=d1\n"
        "kubectl label --overwrite nodes n3 fabric.topograph.run/tier-0=l2 "
        "fabric.topograph.run/tier-1=s accelerator.topograph.run/domain=x68497138cf038825\n");
    assert_contains(remarks.data, "Kubernetes allows no such node name: n_x");
}
END_TEST

TEST(nfd_has_a_feature_per_host_and_a_group_per_value)
{
    const char *text = EXPORT(PODS, "nfd", .domains_file = scratch_file("m", "d1 n[3-4]"));
    ck_assert_int_eq(count_yaml_documents(text), 4 + (4 + 2 + 1) + 1);
    assert_contains(text,
                    "nodename: \"n3\"\n      topograph.network:\n        elements:\n"
                    "          fabric-tier-0: \"l3\"\n          fabric-tier-1: \"b1\"\n"
                    "          fabric-tier-2: \"c1\"\n          accelerator-domain: \"d1\"\n");
    assert_contains(text, "fabric-tier-1: {op: In, value: [\"b1\"]}");
}
END_TEST

TEST(a_hostfile_keeps_neighbours_together)
{
    ck_assert_str_eq(EXPORT("l1:n4,n1 l2:n2 l3:n3 a=l1,l3 b=l2 c=a,b", "hostfile", 0),
                     "n1\nn4\nn3\nn2\n");
}
END_TEST

static const char *const requests[][2] = {
    {"{}", "SwitchName=l3 Nodes=n[5-7]"},
    {"{'provider':{'name':'infiniband-bm'},'engine':{'name':'slurm','params':"
     "{'plugin':'topology/block','blockSizes':[1,4]}}}",
     "BlockSizes=1,4"},
    {"{'nodes':[{'region':'r','instances':{'n3':'gpu3','n4':'n4'}}]}",
     "Switches=l2\nSwitchName=l2 Nodes=gpu3,n4\n"},
    {"{'engine':{'params':{'topologies':{'t':{'plugin':'topology/tree','nodes':['n[1-2]'],"
     "'clusterDefault':true}}}}}",
     "- topology: \"t\"\n  cluster_default: true\n"},
    {"{'engine':{'name':'slinky','params':{'topologyConfigPath':'t.conf'}}}", "\"t.conf\": |"},
    {"{'engine':{'name':'k8s'}}", "kubectl label"},
    {"[]", "must be a JSON object"},
    {"{'provider':{'name':'aws'}}", "unsupported provider 'aws'"},
    {"{'engine':{'name':'pbs'}}", "unsupported engine 'pbs'"},
    {"{'engine':'slurm'}", "'engine' must be an object"},
    {"{'engine':{'params':{'blockSizes':[-1]}}}", "block sizes are"},
    {"{'engine':{'params':{'plugin':'tree','topologies':{'t':{}}}}}", "either 'plugin' or"},
    {"{'nodes':[{'instances':{'n1':'a b'}}]}", "no valid host name"},
};

TEST_EACH(topograph_requests_choose_an_export, requests)
{
    AUTO_FREE char *text = text_replace(requests[_i][0], "'", "\"");
    json_auto_t *body = json_read(text, strlen(text), NULL);
    CLEANUP(topograph_request_free) struct topograph_request request = {0};
    struct error error;
    const char *result = topograph_read(body, &request, &error)
                             ? export_with(TREE, request.format, &request.options)
                             : error.text;
    assert_contains(result, requests[_i][1]);
}
END_TEST
