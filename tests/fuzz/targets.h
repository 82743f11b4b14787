/* Every parser, fed with arbitrary bytes. A target aborts if a property fails. The same targets
 * serve libFuzzer (`make fuzz`) and the seeded mutations of tests/unit/test_fuzz.c. */
#pragma once

#include "smwarden/base/buf.h"

struct fuzz_target {
    const char *name;
    /* `text` is a private copy of the input, with a NUL after it. */
    void (*run)(char *text, size_t size);
    /* A valid input to start from: one or the other. */
    const char *sample;
    void (*make_sample)(struct buf *out);
};

enum {
    FUZZ_TARGETS = 13
};

extern const struct fuzz_target fuzz_targets[FUZZ_TARGETS];

void fuzz_sample(const struct fuzz_target *target, struct buf *out);
void fuzz_run(const struct fuzz_target *target, const void *data, size_t size);

/* fabric.c: the input is what the fabric answers. */
void fuzz_fabric(char *data, size_t size);
void fuzz_fabric_sample(struct buf *out);
