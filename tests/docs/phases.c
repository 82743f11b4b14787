/* Prints docs/internals/phases.md from the core's tables. */
#include "smwarden/core/phase.h"

#include <stdio.h>

enum {
    NOT_MASTER = (1 << PHASE_PROVISIONAL) - 1,
    MASTER = ((1 << PHASES) - 1) & ~NOT_MASTER
};

static void print_group(const char *id, const char *title, unsigned phases)
{
    printf("    state \"%s\" as %s {\n", title, id);
    for (int phase = 0; phase < PHASES; phase++)
        if (phases & 1u << phase)
            printf("        state \"%s\" as p%d\n", phase_words[phase].name, phase);
    puts("    }");
}

static void print_edges(const struct transition *row)
{
    const char *words = trigger_words[row->trigger];
    if (row->from == NOT_MASTER || row->from == MASTER) {
        printf("    %s --> p%d: %s\n", row->from == MASTER ? "master" : "other", row->to, words);
        return;
    }
    for (int phase = 0; phase < PHASES; phase++)
        if (row->from & 1u << phase)
            printf("    p%d --> p%d: %s\n", phase, row->to, words);
}

int main(void)
{
    puts("# Phases\n\n"
         "A member is always in one phase, which `/v1/status` gives as `phase`. `make docs` writes "
         "this\n"
         "page from the table in `src/core/phases.c`. An arrow from a box starts at each phase in "
         "it.\n\n"
         "```mermaid\nstateDiagram-v2");
    print_group("other", "our OpenSM is not master", NOT_MASTER);
    print_group("master", "our OpenSM is master", MASTER);
    printf("    [*] --> p%d\n", PHASE_SURVEYING);
    for (size_t i = 0; i < transition_count; i++)
        if (transitions[i].to != PHASE_UNCHANGED)
            print_edges(&transitions[i]);
    puts("```\n\n| Phase | Meaning |\n|---|---|");
    for (int phase = 0; phase < PHASES; phase++)
        printf("| `%s` | %s |\n", phase_words[phase].name, phase_words[phase].meaning);
    return 0;
}
