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
    REGISTRY_EACH(entry, fuzz_targets) {
        if (!getenv("FUZZ_TARGET"))
            puts((*entry)->name);
        else if (text_equal((*entry)->name, getenv("FUZZ_TARGET")))
            chosen = *entry;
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
