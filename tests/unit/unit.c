#include "unit.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"

#include <errno.h>
#include <ftw.h>
#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>

REGISTRY(unit_tests, struct unit_test);

static char root[] = "/tmp/smwarden-unit-XXXXXX";
static LIST(char *) paths;

const char *scratch_path(const char *name)
{
    char *path = xasprintf("%s/%d/%s", root, getpid(), name);
    ck_assert(dir_create_for(path, 0700, NULL));
    return *LIST_ADD(&paths) = path;
}

const char *scratch_file(const char *name, const char *text)
{
    const char *path = scratch_path(name);
    ck_assert(file_write_volatile(path, text, strlen(text), 0600, NULL));
    return path;
}

void run_until(sd_event *loop, const bool *flag)
{
    for (int64_t deadline = clock_ms() + 20000; !*flag; sd_event_run(loop, 100000))
        if (clock_ms() > deadline)
            ck_abort_msg("the awaited event did not happen");
}

int free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    return ntohs(address.sin_port);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
}

int main(void)
{
    if (!mkdtemp(root))
        return EXIT_FAILURE;
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 60);
    REGISTRY_EACH(entry, unit_tests)
        tcase_add_loop_test(tests, *(*entry)->test, 0, (*entry)->rounds);
    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
