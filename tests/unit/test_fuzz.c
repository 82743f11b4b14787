/* The fuzz targets' properties, on seeded mutations of their samples. */
#include "unit.h"

#include "../fuzz/targets.h"

enum {
    MUTANTS = 2000,
    ROUNDS = 8
};

static size_t below(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return limit ? (*state >> 33) % limit : 0;
}

/* Replaces a short run by nothing, a byte, or another piece of the input. */
static void mutate(struct buf *input, uint64_t *state)
{
    static const char telling[] = "\n\r\t #,;:=-[]{}\"'0x9\xff";
    size_t at = below(state, input->size), from = below(state, input->size), cut = 1;
    struct buf next = {0};
    buf_add(&next, input->data, at);
    switch (below(state, 4)) {
    case 0:
        *(char *)buf_extend(&next, 1) = (char)below(state, 256);
        break;
    case 1:
        buf_add(&next, &telling[below(state, sizeof telling)], 1);
        break;
    case 2:
        cut = below(state, 40);
        break;
    default:
        cut = below(state, 2);
        buf_add(&next, buf_text(input) + from, below(state, input->size - from) % 80);
    }
    at = MIN(at + cut, input->size);
    buf_add(&next, buf_text(input) + at, input->size - at);
    buf_free(input);
    *input = next;
}

static void try_mutants(const struct fuzz_target *target, uint64_t state)
{
    for (int i = 0; i < MUTANTS; i++) {
        AUTO_BUF struct buf input = {0};
        fuzz_sample(target, &input);
        for (int changes = i % 6; changes; changes--)
            mutate(&input, &state);
        fuzz_run(target, buf_text(&input), input.size);
    }
}

/* The targets are dealt out among the rounds. */
TEST_ROUNDS(no_input_breaks_a_parser, ROUNDS)
{
    int number = 0;
    REGISTRY_EACH(entry, fuzz_targets)
        if (number++ % ROUNDS == _i)
            try_mutants(*entry, number);
    ck_assert_int_ge(number, ROUNDS);
}
END_TEST
