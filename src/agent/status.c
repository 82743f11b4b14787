/* `status`: what launch hooks on this host would see. */
#include "smwarden/agent/commands.h"
#include "smwarden/agent/state.h"
#include "smwarden/base/text.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>

static void print_json(const struct agent_state *state, bool running)
{
    json_t *rails = json_array();
    for (const struct qos_document *rail = state->rails; rail < state->rails + state->count; rail++)
        json_array_append_new(rails,
                              json_pack("{ss sI sI sb so so si}", "cluster", rail->cluster, "epoch",
                                        (json_int_t)rail->version.epoch, "generation",
                                        (json_int_t)rail->version.generation, "recolor",
                                        rail->recolor, "reason", json_text(rail->reason.text),
                                        "classes", qos_classes_to_json(&rail->classes), "jobs",
                                        (int)json_object_size(rail->jobs)));
    json_auto_t *status = json_pack("{sb so}", "running", running, "rails", rails);
    json_dumpf(status, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void print_rail(const struct qos_document *rail)
{
    printf("%s  epoch %" PRId64 ", generation %" PRId64 "; %s outside the default class\n",
           rail->cluster, rail->version.epoch, rail->version.generation,
           text_count(json_object_size(rail->jobs), "job").text);
    for (size_t i = 0; i < rail->classes.count; i++) {
        const struct qos_class *class = &rail->classes.items[i];
        printf("  %-12s SL%-2d %3d%%", class->name, class->sl, class->share);
        if (class->dscp != QOS_UNSET)
            printf("  DSCP %d, PFC priority %d", class->dscp, class->pfc_priority);
        putchar('\n');
    }
}

int agent_status(int argc, char **argv)
{
    static const struct option options[] = {
        {"state-dir", required_argument, NULL, 'd'}, {"json", no_argument, NULL, 'j'}, {0}};
    const char *dir = AGENT_STATE_DIR;
    bool json = false, understood = true;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        dir = option == 'd' ? optarg : dir;
        json |= option == 'j';
        understood &= option != '?';
    }
    if (!understood || optind != argc)
        return agent_fail(AGENT_EXIT_USAGE, "usage: status [--state-dir DIR] [--json]");
    AUTO_AGENT_STATE struct agent_state state = {0};
    bool running = agent_state_refresh(dir);
    agent_state_load(dir, &state);
    struct job_verdict verdict = agent_state_verdict(&state, "", "");
    if (json) {
        print_json(&state, running);
    } else {
        printf("The agent for %s is %s.\n", dir, running ? "running" : "NOT answering");
        if (!verdict.recolor)
            printf("Jobs are NOT recolored: %s.\n", verdict.reason);
        if (verdict.recolor && state.has_ethernet && verdict.color.priority < 0)
            puts("Its Ethernet ports are left alone, for want of a dscp or a passed `roce check`.");
        for (size_t i = 0; i < state.count; i++)
            print_rail(&state.rails[i]);
    }
    return !(running && verdict.recolor);
}
