/* The decisions of smwarden-kube. tests/integration/test_kubernetes.py runs the program. */
#include "unit.h"

#include "smwarden/kube/color_pod.h"
#include "smwarden/kube/fabric.h"
#include "smwarden/kube/facts.h"
#include "smwarden/kube/kinds.h"
#include "smwarden/kube/node.h"
#include "smwarden/kube/object.h"
#include "smwarden/qos/jobs.h"

#define GPUS(count) "{'name':'main','resources':{'limits':{'nvidia.com/gpu':'" #count "'}}}"
#define EIGHT "'containers':[" GPUS(8) "]"
#define TEMPLATE "'template':{'spec':{" EIGHT "}}"
#define OF(api, kind, name) \
    "'ownerReferences':[{'apiVersion':'" api "','kind':'" kind "','name':'" name "','uid':'u'}]"
#define OF_JOB OF("batch/v1", "Job", "j")
/* A member of the objects that exist, by name. */
#define OBJECT(api, kind, name, metadata, rest)        \
    "'" name "':{'apiVersion':'" api "','kind':'" kind \
    "','metadata':{'namespace':'lab','uid':'u'" metadata "}," rest "}"
#define JOB(metadata, spec) OBJECT("batch/v1", "Job", "j", metadata, "'spec':{" spec TEMPLATE "}")
#define CLAIMING(key) "'containers':[{}],'resourceClaims':[{'" key "':'c'}]"
#define CLAIMING_JOB(key)              \
    OBJECT("batch/v1", "Job", "j", "", \
           "'spec':{'parallelism':4,'template':{'spec':{" CLAIMING(key) "}}}")
#define GPU_REQUEST(more) \
    "{'requests':[{'deviceClassName':'gpu.nvidia.com'" more "},{'deviceClassName':'nic'}]}"

static const char *resources[] = {"nvidia.com/gpu", "gpu.nvidia.com"};
static struct kube_options options = {.name = "a",
                                      .gpu_resources = {resources, 2},
                                      .domain_label = "nvl",
                                      .taint_effect = "NoSchedule",
                                      .preload_image = "image"};

/* JSON with single quotes. */
PRINTF_LIKE(1) static json_t *parse(const char *format, ...)
{
    char text[4096];
    struct error error;
    TEXT_FORMAT(text, format);
    AUTO_FREE char *quoted = text_replace(text, "'", "\"");
    json_t *value = object_parse(quoted, strlen(quoted), &error);
    ck_assert_msg(value, "%s in %s", error.text, quoted);
    return value;
}

static void assert_json(const json_t *value, const char *expected)
{
    json_auto_t *wanted = parse("%s", expected);
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);
    ck_assert_msg(json_equal(value, wanted), "%s is not %s", text, expected);
}

static json_t *make_pod(const char *metadata, const char *spec)
{
    return parse("{'metadata':{'namespace':'lab'%s%s},'spec':{%s}}", *metadata ? "," : "", metadata,
                 spec);
}

static json_t *claim_for(const json_t *pod)
{
    options.kinds = options.kinds ?: kinds_table(NULL, NULL);
    return workload_claim(pod, &options);
}

/* An object that is null cannot be read. */
static const json_t *find_facts(const char *source, void *objects)
{
    AUTO_FREE char *name = xstrdup(strrchr(source, '/') + 1);
    const json_t *object = json_object_get(objects, strsep(&(char *){name}, "#"));
    if (json_is_null(object))
        return NULL;
    json_t *facts = (object ? facts_of(source, object, &options) : NULL) ?: json_false();
    json_array_append_new(object_ensure(objects, " kept", json_array()), facts);
    return facts;
}

static const struct {
    const char *metadata, *spec, *objects, *expected;
} sized[] = {
    {"", "'containers':[" GPUS(2) "," GPUS(3) "],'initContainers':[" GPUS(4) "]", "", "5 batch "},
    {"", "'containers':[" GPUS(99999999999999999999) "]", "", "10000000 batch "},
    {OF("apps/v1", "ReplicaSet", "r"), EIGHT, "", "8 inference "},
    {OF_JOB, EIGHT, JOB("", "'parallelism':64,"), "512 batch "},
    {OF_JOB, EIGHT, JOB("", "'parallelism':64,'completions':2,"), "16 batch "},
    {OF_JOB, EIGHT, JOB(",'uid':'later'", "'parallelism':64,"), "8 batch "},
    {OF_JOB, EIGHT, JOB("", "'parallelism':64,'suspend':true,"), "8 batch "},
    {OF_JOB, "'containers':[" GPUS(1) "]", JOB("", "'parallelism':64,"), "1 batch "},
    {OF_JOB, EIGHT,
     OBJECT("batch/v1", "Job", "j", "",
            "'status':{'conditions':[{'type':'Complete','status':'True'}]},'spec':{'parallelism':"
            "64," TEMPLATE "}"),
     "8 batch "},
    {OF_JOB, EIGHT, "'j':null", "8 batch ?"},
    {OF("example.org/v1", "Gang", "g"), EIGHT, "", "8 batch ?"},
    {OF_JOB, EIGHT, JOB("," OF("example.org/v1", "Gang", "g"), "'parallelism':2,"), "16 batch ?"},
    {OF_JOB, EIGHT, JOB("," OF("batch/v1", "CronJob", "c"), "'parallelism':2,"), "16 batch "},
    {OF_JOB, EIGHT, JOB("," OF_JOB, "'parallelism':2,"), "16 batch "},
    {OF_JOB, EIGHT, JOB(",'labels':{'kueue.x-k8s.io/queue-name':'q'}", ""), "8 batch q"},
    {OF_JOB ",'labels':{'kueue.x-k8s.io/queue-name':'q'}", EIGHT, JOB("", ""), "8 batch "},
    {"'labels':{'leaderworkerset.sigs.k8s.io/name':'s','smwarden/kind':'eval'},"
     "'annotations':{'leaderworkerset.sigs.k8s.io/size':'4'}",
     EIGHT, "", "8 eval "},
    {"'labels':{'kueue.x-k8s.io/pod-group-name':'g','kueue.x-k8s.io/queue-name':'q'},'annotations':"
     "{'kueue.x-k8s.io/pod-group-total-count':'3','kueue.x-k8s.io/pod-group-serving':'true'}",
     EIGHT, "", "8 inference q"},
    {"'labels':{'kueue.x-k8s.io/pod-group-name':'g'}",
     EIGHT ",'schedulingGates':[{'name':'kueue.x-k8s.io/admission'}]", "", "8 batch ?"},
    {"'annotations':{'kueue.x-k8s.io/workload':'w'}", EIGHT,
     OBJECT("kueue.x-k8s.io/v1beta1", "Workload", "w", "",
            "'spec':{'podSets':[{'count':9," TEMPLATE "}]}"),
     "8 batch "},
    {"'labels':{'kai.scheduler/queue':'q'}", EIGHT ",'schedulerName':'kai-scheduler'", "",
     "8 batch q"},
    {OF_JOB, CLAIMING("resourceClaimTemplateName"),
     CLAIMING_JOB("resourceClaimTemplateName") "," OBJECT(
         "resource.k8s.io/v1beta1", "ResourceClaimTemplate", "c", "",
         "'spec':{'spec':{'devices':" GPU_REQUEST(",'count':8") "}}"),
     "32 batch "},
    {OF_JOB, CLAIMING("resourceClaimName"),
     CLAIMING_JOB("resourceClaimName") "," OBJECT(
         "resource.k8s.io/v1beta1", "ResourceClaim", "c", "",
         "'spec':{'devices':" GPU_REQUEST(",'count':8") "}"),
     "8 batch "},
    {"", CLAIMING("resourceClaimName"),
     OBJECT("resource.k8s.io/v1beta1", "ResourceClaim", "c", "",
            "'spec':{'devices':" GPU_REQUEST(",'allocationMode':'All'") "}"),
     "0 batch ?"},
};

TEST_EACH(a_job_is_as_large_as_real_objects_say, sized)
{
    json_auto_t *pod = make_pod(sized[_i].metadata, sized[_i].spec), *claim = claim_for(pod);
    json_auto_t *objects = parse("{%s}", sized[_i].objects);
    struct workload job = workload_of(claim, find_facts, objects);
    AUTO_FREE char *text = xasprintf("%" PRId64 " %s %s%s", job.gpus, job.traits[JOB_KIND],
                                     job.traits[JOB_QUEUE], *job.unsized.text ? "?" : "");
    ck_assert_str_eq(text, sized[_i].expected);
}
END_TEST

static struct short_text id_of(const char *metadata)
{
    json_auto_t *pod = make_pod(metadata, EIGHT), *claim = claim_for(pod), *objects = json_object();
    ck_assert(!json_object_get(claim, "group") && !object_at(claim, "owner.source"));
    struct short_text id = workload_of(claim, find_facts, objects).id;
    ck_assert(job_id_check(id.text, NULL));
    return id;
}

TEST(a_pods_text_makes_neither_a_path_nor_a_bad_id)
{
    id_of("'name':'a b','annotations':{'kueue.x-k8s.io/workload':'../../secrets/x'}");
    id_of(OF("batch/v1", "Job", "../secrets/x"));
    id_of(OF("batch/v1/../../x", "Job", "j"));
    AUTO_FREE char *one = xasprintf("'name':'%0200d'", 1), *other = xasprintf("'name':'%0200d'", 2);
    ck_assert(!text_equal(id_of(one).text, id_of(other).text));
}
END_TEST

static json_t *patch_for(const char *terms, const char *metadata, const char *env)
{
    static struct coloring coloring;
    struct error error;
    json_auto_t *qos = parse("{%s,'rules':[{'class':'fast','min_gpus':8}],'classes':["
                             "{'name':'fast','sl':1,'share':80,'dscp':34},"
                             "{'name':'default','sl':0,'share':20,'dscp':26}]}",
                             terms);
    ck_assert_msg(coloring_read(&coloring, qos, &error), "%s", error.text);
    json_auto_t *pod = make_pod(metadata, EIGHT);
    json_object_set_new(json_array_get(object_at(pod, "spec.containers"), 0), "env",
                        parse("[%s]", env));
    json_auto_t *claim = claim_for(pod);
    struct workload job = workload_of(claim, find_facts, NULL);
    return color_pod(&coloring, &options, pod, &job, &error);
}

static char *variables_in(const json_t *patch)
{
    struct buf text = {0};
    const json_t *container = json_array_get(object_at(json_array_get(patch, 0), "value"), 0);
    JSON_EACH(entry, json_object_get(container, "env"))
        buf_printf(&text, " %s=%s", json_get_text(entry, "name"), json_get_text(entry, "value"));
    return buf_take(&text);
}

TEST(a_variable_is_replaced_in_its_place_however_it_was_given)
{
    json_auto_t *patch =
        patch_for("'recoloring':true,'sl_mask':15", "'annotations':{'smwarden/preload':'true'}",
                  "{'name':'NCCL_IB_SL','valueFrom':{}},{'name':'A','value':'b'},"
                  "{'name':'NCCL_IB_SL','value':'5'},"
                  "{'name':'LD_PRELOAD','valueFrom':{}}");
    AUTO_FREE char *text = variables_in(patch);
    assert_contains(text, " NCCL_IB_SL=1 A=b SMWARDEN_OTHER_PRELOADS= ");
    assert_contains(text, " NCCL_IB_TC=138 ");
    assert_contains(text, " LD_PRELOAD=$(SMWARDEN_OTHER_PRELOADS):/");
}
END_TEST

TEST(the_routing_engines_bits_are_left_alone)
{
    json_auto_t *masked =
        patch_for("'recoloring':true,'sl_mask':1", "", "{'name':'NCCL_IB_SL','value':'6'}");
    AUTO_FREE char *text = variables_in(masked);
    assert_contains(text, " NCCL_IB_SL=7 ");
    json_auto_t *none = patch_for("'recoloring':false,'sl_mask':15", "", "");
    assert_json(none, "[]");
}
END_TEST

#define FEATURE(node)                                                       \
    "---\nkind: NodeFeature\nmetadata: {labels: {" NFD_NODE_LABEL ": " node \
    "}}\nspec: {features: "                                                 \
    "{attributes: {topograph.network: {elements: {fabric-tier-0: leaf}}}}}\n"

static const char *const matches[][2] = {{"gpu1", "GPU1"},   {"gpu1.site", "GPU1"},
                                         {"gpu2", "gpu2.a"}, {"gpu2.b", ""},
                                         {"gpu3", ""},       {"gpu3.b", "gpu3.b"}};

TEST_EACH(a_node_is_the_host_of_its_name_unless_that_is_in_doubt, matches)
{
    static struct fabric_view view;
    struct error error;
    ck_assert(fabric_view_read(
        &view, "GPU1\ngpu2.a\ngpu3.a\ngpu3.b\n",
        FEATURE("gpu1") FEATURE("gpu2.a") FEATURE("gpu3.a") FEATURE("gpu3.b"), &error));
    ck_assert(!fabric_view_read(&view, "", "# nothing\n", &error));
    ck_assert(!fabric_view_read(&view, "", FEATURE("gpu9") "a: [", &error));
    ck_assert(!fabric_view_read(&view, "", "&a [*a]", &error));
    ck_assert_str_eq(json_get_text(fabric_view_find(&view, matches[_i][0], ""), "host"),
                     matches[_i][1]);
}
END_TEST

TEST(only_our_labels_are_removed)
{
    json_auto_t *whole = parse("{'metadata':{'labels':{'old':'1','ol':'2','nvl':'3'},'annotations':"
                               "{'smwarden/labels.a':'old','smwarden/labels.b':'ol,nvl'}}}");
    json_auto_t *node = node_reduce(whole, &options), *patch = json_object();
    node_patch_labels(node, NULL, &options, patch);
    assert_json(patch,
                "{'metadata':{'labels':{'old':null},'annotations':{'smwarden/labels.a':null}}}");

    json_auto_t *host = parse("{'tiers':['a_']}");
    node_patch_labels(node, host, &options, patch);
    assert_json(object_at(patch, "metadata.labels"),
                "{'old':null,'fabric.topograph.run/tier-0':'x89c2907b5456a89'}");
}
END_TEST

#define TAINT(owner, effect) "{'key':'smwarden/bad-link','value':'" owner "','effect':'" effect "'}"

static const struct {
    const char *before;
    bool wanted;
    const char *after;
} tainted[] = {{"{'key':'x'}", true, "[{'key':'x'}," TAINT("a", "NoSchedule") "]"},
               {TAINT("a", "NoSchedule"), true, NULL},
               {TAINT("a", "PreferNoSchedule"), true, "[" TAINT("a", "NoSchedule") "]"},
               {TAINT("a", "NoSchedule") ",{'key':'x'}", false, "[{'key':'x'}]"},
               {TAINT("b", "NoSchedule"), true, NULL},
               {TAINT("b", "NoSchedule"), false, NULL}};

TEST_EACH(only_our_taint_is_changed, tainted)
{
    json_auto_t *node = parse("{'version':7,'taints':[%s]}", tainted[_i].before);
    json_auto_t *patch = json_object();
    node_patch_taint(node, tainted[_i].wanted, &options, patch);
    if (!tainted[_i].after) {
        assert_json(patch, "{}");
        return;
    }
    assert_json(object_at(patch, "spec.taints"), tainted[_i].after);
    ck_assert_str_eq(object_text(patch, "metadata.resourceVersion"), "7");
}
END_TEST
