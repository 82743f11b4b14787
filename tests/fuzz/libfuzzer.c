/* FUZZ_TARGET names the target, and FUZZ_CORPUS the directory that gets its sample. */
#include "targets.h"

#include "smwarden/base/file.h"
#include "smwarden/base/text.h"

#include <stdio.h>

static const struct fuzz_target *chosen;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    for (int i = 0; i < FUZZ_TARGETS; i++) {
        if (!getenv("FUZZ_TARGET"))
            puts(fuzz_targets[i].name);
        else if (text_equal(fuzz_targets[i].name, getenv("FUZZ_TARGET")))
            chosen = &fuzz_targets[i];
    }
    if (!chosen)
        exit(getenv("FUZZ_TARGET") ? EXIT_FAILURE : EXIT_SUCCESS);
    AUTO_BUF struct buf sample = {0};
    AUTO_FREE char *path =
        xasprintf("%s/sample", getenv("FUZZ_CORPUS") ? getenv("FUZZ_CORPUS") : ".");
    fuzz_sample(chosen, &sample);
    return !file_write_volatile(path, sample.data, sample.size, 0644, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(chosen, data, size);
    return 0;
}
