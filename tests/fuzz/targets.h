/* Every parser, fed with arbitrary bytes. A target aborts if a property fails. The same targets
 * serve libFuzzer (`make fuzz`) and the seeded mutations of tests/unit/test_fuzz.c. */
#pragma once

#include "smwarden/base/buf.h"
#include "smwarden/base/registry.h"

struct fuzz_target {
    const char *name;
    /* `text` is a private copy of the input, with a NUL after it. */
    void (*run)(char *text, size_t size);
    /* A valid input to start from: one or the other. */
    const char *sample;
    void (*make_sample)(struct buf *out);
};

REGISTRY(fuzz_targets, struct fuzz_target);

/* Makes the function fuzz_ID a target. */
#define FUZZ_TARGET(id, name, sample, make_sample)                                        \
    static const struct fuzz_target id##_target = {name, fuzz_##id, sample, make_sample}; \
    REGISTER(fuzz_targets, id##_target)

void fuzz_sample(const struct fuzz_target *target, struct buf *out);
void fuzz_run(const struct fuzz_target *target, const void *data, size_t size);
/* The path of a private file with these contents, until the next call. */
const char *fuzz_file(const void *data, size_t size);
