/* What every unit test shares: main(), which runs each TEST, and a scratch directory. */
#pragma once

#include "smwarden/base/registry.h"

#include <check.h>
#include <stdbool.h>
#include <string.h>
#include <systemd/sd-event.h>

struct unit_test {
    const TTest *const *test;
    int rounds;
};

/* TEST(name) { ... } END_TEST.  A TEST_EACH runs once per item of `cases`, numbered by `_i`. */
#define TEST_ROUNDS(name, count)                                 \
    static const TTest *name;                                    \
    static const struct unit_test name##_entry = {&name, count}; \
    REGISTER(unit_tests, name##_entry);                          \
    START_TEST(name)
#define TEST(name) TEST_ROUNDS(name, 1)
#define TEST_EACH(name, cases) TEST_ROUNDS(name, sizeof(cases) / sizeof((cases)[0]))

#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part), "\"%.900s\" lacks \"%s\"", text, part)

/* A path in a directory that is this test's own and is removed afterwards. Do not free it. */
const char *scratch_path(const char *name);
/* Writes the text there, for its owner alone, and returns the path. */
const char *scratch_file(const char *name, const char *text);
/* Runs the loop until `*flag` is true; fails the test after 20 s. */
void run_until(sd_event *loop, const bool *flag);
/* A loopback port that is free now. */
int free_port(void);
