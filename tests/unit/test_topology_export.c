#include "cabling.h"
#include "unit.h"

#include "smwarden/topology/slurm.h"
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
    /* A storage leaf merges no racks, whatever its name and their sizes. */
    {"l1:g[1-4] l2:g[5-8] a:g[1-8]/b s=a,l[1-2]",
     "SwitchName=s Switches=l[1-2]\nSwitchName=l1 Nodes=g[1-4]\nSwitchName=l2 Nodes=g[5-8]\n"},
    {"l1:g[1-6] l2:g[7-8] a:g[1-8]/b b:g[1-8]/c a:io s=a,b,l[1-2]",
     "SwitchName=s Switches=a,l[1-2]\n# a=a,b\nSwitchName=a Nodes=io\n"
     "SwitchName=l1 Nodes=g[1-6]\nSwitchName=l2 Nodes=g[7-8]\n"},
    /* Rails that each lack another host are no storage leaves. */
    {"l1:g[1-8] l2:g[1-7]/b l3:g[2-8]/c", "# l1=l[1-3]\nSwitchName=l1 Nodes=g[1-8]\n"},
    /* A switch beside the leaves is no spine, with hosts or without. */
    {"l1:n[1-2] l2:n[3-4] l3:n[5-6] l4:n[7-8] s=l[1-4] a=l[1-2],far a:dev far:f[1-2]",
     "SwitchName=fabric Switches=a,s\nSwitchName=a Switches=a-hosts,far\n"
     "SwitchName=s Switches=l[1-4]\nSwitchName=a-hosts Nodes=dev\nSwitchName=far Nodes=f[1-2]\n"
     "SwitchName=l1 Nodes=n[1-2]\nSwitchName=l2 Nodes=n[3-4]\nSwitchName=l3 Nodes=n[5-6]\n"
     "SwitchName=l4 Nodes=n[7-8]\n"},
    {"l1:n1 l2:n2 l3:n3 s=l[1-3] a=l1,far far:f",
     "SwitchName=fabric Switches=a,s\nSwitchName=a Switches=far\nSwitchName=s Switches=l[1-3]\n"
     "SwitchName=far Nodes=f\nSwitchName=l1 Nodes=n1\nSwitchName=l2 Nodes=n2\n"
     "SwitchName=l3 Nodes=n3\n"},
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

TEST(adapters_can_be_chosen)
{
    const char *cables = "l1:n[1-2] l2:n[3-4] x1:n1,n3/b x2:n2,n4/b s=l[1-2],x[1-2]";
    ck_assert_str_eq(EXPORT(cables, "hostfile", .adapters = "a"), "n1\nn2\nn3\nn4\n");
    ck_assert_str_eq(EXPORT(cables, "hostfile", .adapters = "b,c"), "n1\nn3\nn2\nn4\n");
    assert_contains(EXPORT(cables, "hostfile", .adapters = "c"), "one is described as \"n1 ");
}
END_TEST

TEST(blocks_are_cut_and_padded_to_their_sizes)
{
    const char *cables = "l1:n[1-5] l2:n6 l3:n[7-8] s=l[1-3]";
    ck_assert_str_eq(EXPORT(cables, "slurm-block", .block_sizes = "3"),
                     "# block001=l1\nBlockName=block001 Nodes=n[1-3]\n"
                     "# block002=l1\nBlockName=block002 Nodes=n[4-5]\n"
                     "# block003=l2\nBlockName=block003 Nodes=n6\n"
                     "# block004=l3\nBlockName=block004 Nodes=n[7-8]\nBlockSizes=3\n");
    ck_assert_str_eq(EXPORT(cables, "slurm-block", .block_sizes = "3,12"),
                     "# block001=l1\nBlockName=block001 Nodes=n[1-3]\n"
                     "# block002=l1\nBlockName=block002 Nodes=n[4-5]\n"
                     "# block003=l2\nBlockName=block003 Nodes=n6\nBlockName=block004\n"
                     "# block005=l3\nBlockName=block005 Nodes=n[7-8]\nBlockName=block006\n"
                     "BlockName=block007\nBlockName=block008\nBlockSizes=3,12\n");
    const char *yaml = EXPORT(cables, "slurm-yaml", .plugin = "block", .block_sizes = "3,12");
    assert_contains(yaml, "      - block: \"block007\"\n      - block: \"block008\"\n");
    ck_assert_int_eq(count_yaml_documents(yaml), 1);
    assert_contains(EXPORT(cables, "slurm-block", .block_sizes = "1,131072"), "more than 65536");
}
END_TEST

static const char *const block_names[][3] = {
    {"^r(\\d+)\\-", "rack${1}", "# rack1=l1\nBlockName=rack1 Nodes=r1-n[1-2]\n# rack2=l2\n"},
    {"(r)([\\d\\.]{1,3})", "$2$1", "BlockName=2r Nodes"},
    {"n([0-9])", "$1", "# 1=l2\nBlockName=1 Nodes=r2-n1\nBlockSizes"},
    {"(r)", "$1", "two blocks would be named r"},
    {"r(3)", "$1", "host r2-n1 does not match"},
    {"r", "a b", "cannot name a block"},
    {"(r)", "${2}", "must name a group"},
    {"(r)", "a$", "must name a group"},
    {"(r", "a", "pattern \"(r\": Unmatched"},
    {"(r{200}){200}", "a", "no repeated group"},
    {"r{200}{2}", "a", "no repeated group"},
    {"(r)\\1", "a", "may follow a"},
    {"r\\", "a", "may follow a"},
    {"r", NULL, "need a pattern and a format"},
};

TEST_EACH(blocks_can_be_named_after_their_hosts, block_names)
{
    assert_contains(EXPORT("l1:r1-n[1-2] l2:r2-n1 s=l[1-2]", "slurm-block",
                           .block_name_regexp = block_names[_i][0],
                           .block_name_format = block_names[_i][1]),
                    block_names[_i][2]);
}
END_TEST

TEST(a_block_that_cannot_be_named_is_left_out_unless_its_hosts_lack_a_domain)
{
    const char *cables = "l1:r1-n[1-2] l2:r2-n1 s=l[1-2]";
    ck_assert_str_eq(
        EXPORT(cables, "slurm-block", .block_name_regexp = "r(1)", .block_name_format = "$1"),
        "# 1=l1\nBlockName=1 Nodes=r1-n[1-2]\nBlockSizes=2\n");
    assert_contains(remarks.data, "the block of l2 is left out: host r2-n1 does not match");
    assert_contains(EXPORT(cables, "slurm-block", .block_name_regexp = "r(1)",
                           .block_name_format = "$1",
                           .domains_file = scratch_file("map", "d r1-n1")),
                    "BlockName=1 Nodes=r1-n1\n# block002=l1\nBlockName=block002 Nodes=r1-n2\n"
                    "# block003=l2\nBlockName=block003 Nodes=r2-n1\n");
}
END_TEST

static const char *const roll_outs[][2] = {
    {"a n1", "Nodes=n[13-16]\nBlockSizes=3,6,12\n"},
    {"a n[1-4]\nb n[5-8]\nc n[9-12]\nd n[13-15]\ntray n16", "Nodes=n16\nBlockSizes=4,8,16\n"},
};

TEST_EACH(no_host_leaves_and_sizes_follow_the_usual_domain, roll_outs)
{
    AUTO_HOSTLIST struct hostlist hosts = {0};
    const char *text = EXPORT("l1:n[1-4] l2:n[5-8] l3:n[9-12] l4:n[13-16] s=l[1-4]", "slurm-block",
                              .domains_file = scratch_file("map", roll_outs[_i][0]));
    slurm_list_hosts(text, &hosts);
    ck_assert_uint_eq(hosts.count, 16);
    assert_contains(text, roll_outs[_i][1]);
}
END_TEST

TEST(the_map_overrides_reports_which_may_spell_a_host_otherwise)
{
    AUTO_EXPORT_OPTIONS struct topo_export_options options = {
        .domains = json_pack("{ss}", "n1", "map"),
        .reported = json_pack("{ss ss ss ss ss}", "n1", "a", "n2", "b", "n3.example", "c", "n4",
                              "d", "n5", "e")};
    ck_assert_str_eq(export_with("l:n1,N2,n3,n4.example,n5,n5.other", "placement", &options),
                     "hosts=N2 tiers=l domain=b\nhosts=n1 tiers=l domain=map\n"
                     "hosts=n3 tiers=l domain=c\nhosts=n4.example tiers=l domain=d\n"
                     "hosts=n5 tiers=l domain=e\nhosts=n5.other tiers=l\n");
}
END_TEST

TEST(a_partition_without_hosts_is_flat)
{
    const char *const partitions[] = {"new=tree:x[1-2]", "cpu=block:n7"};
    const char *text = EXPORT(TREE, "slurm-yaml", .partitions = partitions, .partition_count = 2,
                              .domains_file = scratch_file("map", "d n1"));
    assert_contains(text, "- topology: \"new\"\n  cluster_default: false\n  flat: true\n"
                          "- topology: \"cpu\"\n  cluster_default: false\n  block:\n");
    assert_contains(remarks.data, "topology new is flat, as none of its hosts is on the fabric");
    assert_contains(EXPORT(TREE, "slurm-yaml", .hosts = "x"), "none of the chosen hosts");
}
END_TEST

TEST(blocks_follow_domains)
{
    const char *map =
        scratch_file("map", "# NVLink\r\nalpha n[4-5]\r\nzeta: n1, n2\r\nzeta n3\r\n");
    ck_assert_str_eq(EXPORT(TREE, "slurm-block", .domains_file = map),
                     "# block001=zeta\nBlockName=block001 Nodes=n[1-3]\n"
                     "# block002=alpha\nBlockName=block002 Nodes=n[4-5]\n"
                     "# block003=l3\nBlockName=block003 Nodes=n[6-7]\nBlockSizes=3,6\n");
    assert_contains(remarks.data, "2 hosts in no domain, and so in blocks by leaf: n[6-7]");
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
        EXPORT("l1:n1,N2,n_x l2:n3 s=l[1-2]", "k8s-labels", .domains_file = scratch_file("m", map),
               .tier_labels = "x.io/leaf,spine,core", .domain_label = "nvl"),
        "kubectl label --overwrite nodes n2 x.io/leaf=l1 spine=s core- nvl- || trap 'exit 1' EXIT\n"
        "kubectl label --overwrite nodes n1 x.io/leaf=l1 spine=s core- nvl=d1 || trap 'exit 1' "
        "EXIT\n"
        "kubectl label --overwrite nodes n3 x.io/leaf=l2 spine=s core- nvl=x68497138cf038825"
        " || trap 'exit 1' EXIT\n");
    const char *usual = EXPORT(TREE, "k8s-labels", 0);
    assert_contains(usual, " fabric.topograph.run/tier-1=s1 fabric.topograph.run/tier-2- ");
    assert_contains(usual, " accelerator.topograph.run/domain- ");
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
    {"{'engine':{'name':'k8s','params':{'fabricLabels':['a/leaf'],'acceleratorLabel':'nvl'}}}",
     "n2 a/leaf=l1 nvl- ||"},
    {"{'engine':{'name':'k8s','params':{'fabricLabels':['a;b']}}}", "not the key of a Kubernetes"},
    {"{'engine':{'name':'nfd','params':{'fabricLabels':['a']}}}", "need the engine k8s"},
    {"{'engine':{'name':'graph'}}",
     "{\"id\":\"n3\",\"network_layers\":[\"l2\",\"s1\"],\"labels\":{}}"},
    {"{'engine':{'params':{'topologies':{'t':{'plugin':'block','nodes':['n1'],"
     "'blockName':{'nodeNameRegexp':'n(.)','format':'b${1}'}}}}}}",
     "- block: \"b1\""},
    {"{'engine':{'params':{'blockName':{'nodeNameRegexp':'n','format':'b'}}}}", "needs the plugin"},
    {"{'engine':{'name':'k8s','params':{'nodeSelector':{'a':'b'}}}}",
     "'nodeSelector' is not supported"},
    {"{'engine':{'params':{'useDynamicNodes':true}}}", "need the engine slinky"},
    {"{'engine':{'name':'slinky','params':{'podSelector':{'matchLabels':{'a':'b'}}}}}",
     "SwitchName=l1 Nodes=n[1-2]"},
    {"{'engine':{'name':'slinky','params':{'useDynamicNodes':true,'configUpdateMode':'skeleton-"
     "only'}},"
     "'nodes':[{'instances':{'n3':'gpu-0'}}]}",
     "SwitchName=l2\n---\napiVersion: v1\nkind: Node\nmetadata:\n  name: \"n3\"\n  annotations:\n"
     "    topology.slinky.slurm.net/spec: \"default:s1:l2\"\n"},
    {"{'engine':{'name':'slinky','params':{'configUpdateMode':'all'}}}", "skeleton-only or none"},
    {"{'provider':{'params':{'accelerator':{'source':'nvidia-smi'}}}}", "SwitchName=l3"},
    {"{'provider':{'params':{'accelerator':{'source':'smi'}}}}", "'source' is nvidia-smi"},
    {"{'provider':{'params':{'accelerator':{'source':'kubernetes-label'}}}}", "can only be"},
    {"{'nodes':[{'instances':{'N1.site.org':'n1.site.org','i-7':'n2.site.org'}}]}",
     "Nodes=n1.site.org,n2.site.org\n"},
    {"{'engine':{'params':{'useDynamicNodes':false,'nodeSelector':{}}}}", "SwitchName=l3"},
    {"{'provider':{'params':{'nodeSelector':{'a':'b'}}}}", "'nodeSelector' is not supported"},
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

/* As `export`, from the text of a placement. */
static const char *place(const char *lines, const char *format, struct topo_export_words words)
{
    static struct error error;
    AUTO_FREE char *text = xstrdup(lines);
    AUTO_PLACEMENT struct topo_placement placement = {0};
    AUTO_EXPORT_OPTIONS struct topo_export_options options = {0};
    AUTO_NOTES struct topo_notes notes = {0};
    buf_free(&output);
    ck_assert(topo_is_placement(text) && topo_export_options_read(&words, &options, NULL));
    if (!topo_placement_parse(text, &placement, &error) ||
        !topo_export_placement(&placement, format, &options, &output, &notes, &error))
        return error.text;
    return output.data[0] == '#' ? strchr(output.data, '\n') + 1 : output.data;
}

static const char *const of_hosts[] = {"slurm-tree", "slurm-block", "slurm-yaml",
                                       "slinky",     "k8s-labels",  "nfd",
                                       "graph",      "placement",   "hostfile"};

TEST_EACH(a_placement_gives_what_its_fabric_does, of_hosts)
{
    const char *cables = "l1:n[1-2] l2:n3 l3:n4 a=l[1-2] b=l3 c=a,b";
    const char *map = scratch_file("map", "d1 n[1-2]\nd2 n3\n");
    AUTO_FREE char *lines = xstrdup(EXPORT(cables, "placement", .domains_file = map));
    AUTO_FREE char *direct =
        xstrdup(EXPORT(cables, of_hosts[_i], .domains_file = map, .hosts = "n[2-4]"));
    ck_assert_str_eq(place(lines, of_hosts[_i], (struct topo_export_words){.hosts = "n[2-4]"}),
                     direct);
}
END_TEST

static const char *const placements[][3] = {
    {"# cloud\ntiers=l,s hosts=n[1-300]", "slurm-tree", "SwitchName=l Nodes=n[1-300]"},
    {"hosts=n[1-300] tiers=l,s", "json", "at most 254 ports"},
    {"hosts=n1 tiers=l,s", "json", "\"host\":\"n1\""},
    {"hosts=n1 tiers=l,s", "dot", "[label=\"s\", shape=box]"},
    {"hosts=n1 domain=d", "slurm-tree", "SwitchName=no-topology Nodes=n1"},
    {"hosts=n1 tiers=l,s\nhosts=n2 tiers=l,t", "hostfile", "line 2: l has another tier, or others"},
    {"hosts=n1 tiers=l,l", "hostfile", "line 1: l has another tier"},
    {"hosts=n1 tiers=l\n\nhosts=n[1-2] tiers=m", "hostfile", "line 3: n1 is also in line 1"},
    {"hosts=n1, n2 tiers=l , s", "placement", "hosts=n2 tiers=l,s\n"},
    {"hosts=n1 tiers=l s", "hostfile", "unexpected \"s\""},
    {"hosts=n1 tiers=l,", "hostfile", "tier \"\" is not"},
    {"hosts=n1 tiers=a,b,c,d,e,f,g,h,i", "hostfile", "more than 8 tiers"},
    {"hosts=n1 domain=a/b", "hostfile", "the domain of n1 must be"},
    {"tiers=l", "hostfile", "line 1: names no hosts"},
};

TEST_EACH(a_placement_is_read_or_its_fault_named, placements)
{
    assert_contains(place(placements[_i][0], placements[_i][1], (struct topo_export_words){0}),
                    placements[_i][2]);
}
END_TEST
