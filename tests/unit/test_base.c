#include "unit.h"

#include "smwarden/base/child.h"
#include "smwarden/base/file.h"
#include "smwarden/base/loop.h"
#include "smwarden/base/text.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const pasted_guids[] = {"0x0002c9030000aB01", "0002C9030000AB01",
                                           "0X2c9030000ab01", "0002:c903:0000:ab01",
                                           "00:02:c9:03:00:00:ab:01"};

TEST_EACH(guids_are_taken_as_pasted, pasted_guids)
{
    uint64_t guid;
    ck_assert(text_to_guid(pasted_guids[_i], &guid));
    ck_assert_uint_eq(guid, 0x0002c9030000ab01);
}
END_TEST

static const char *const bad_guids[] = {"",      "0x", "0", "2:c903:0:ab01", "0x0002c9030000ab011",
                                        "mlx5_0"};

TEST_EACH(bad_guids_are_refused, bad_guids)
{
    uint64_t guid;
    ck_assert(!text_to_guid(bad_guids[_i], &guid));
}
END_TEST

TEST(durations_need_a_unit)
{
    int64_t ms;
    ck_assert(text_to_duration("1.5s", &ms) && ms == 1500);
    ck_assert(text_to_duration("2 MIN", &ms) && ms == 120000);
    ck_assert(text_to_duration("never", &ms) && ms == DURATION_NEVER);
    ck_assert(!text_to_duration("60", &ms));
    ck_assert(!text_to_duration("-1s", &ms));
    ck_assert(!text_to_duration("1e3s", &ms));
}
END_TEST

TEST(a_count_takes_its_plural)
{
    ck_assert_str_eq(text_count(1, "switch").text, "1 switch");
    ck_assert_str_eq(text_count(2, "switch").text, "2 switches");
    ck_assert_str_eq(text_count(0, "broken route").text, "0 broken routes");
    ck_assert_str_eq(text_count(1, "entry").text, "1 entry");
    ck_assert_str_eq(text_count(11, "entry").text, "11 entries");
    ck_assert_str_eq(text_count(2, "key").text, "2 keys");
}
END_TEST

TEST(lines_end_in_any_way)
{
    char text[] = "\xef\xbb\xbfone\r\n\ntwo\rthree", *rest = text;
    static const char *const expected[] = {"one", "", "two", "three", NULL};
    for (size_t i = 0; i < ARRAY_LEN(expected); i++)
        ck_assert(text_equal(text_next_line(&rest), expected[i]));
}
END_TEST

TEST(escapes_and_bad_bytes_do_not_reach_a_terminal)
{
    char text[] = "a\x1b[2J\n\xc2\x9b\xff \xc3\xa9\xe2\x82";
    text_make_printable(text);
    ck_assert_str_eq(text, "a?[2J???? \xc3\xa9??");
}
END_TEST

TEST(a_file_past_its_limit_is_refused)
{
    struct error error;
    AUTO_BUF struct buf text = {0};
    ck_assert(!file_read(scratch_file("long", "12345"), 4, &text, &error));
    assert_contains(error.text, "limit of 4 bytes");
}
END_TEST

TEST(a_child_gets_its_input_and_environment)
{
    struct child_command command = {
        .argv = (const char *[]){"sh", "-c", "cat; echo $A >&2; exit 3", NULL},
        .env = (const char *[]){"A=b", NULL},
        .input = "in",
        .timeout_ms = 20000};
    CLEANUP(child_result_free) struct child_result result;
    ck_assert(child_run(&command, &result, NULL));
    ck_assert_int_eq(result.status, 3);
    ck_assert_str_eq(buf_text(&result.output), "in");
    ck_assert_str_eq(buf_text(&result.errors), "b\n");
}
END_TEST

TEST(a_child_inherits_no_other_descriptor)
{
    AUTO_CLOSE int low = dup(STDERR_FILENO), high = dup2(STDERR_FILENO, 900);
    ck_assert(low > STDERR_FILENO && high == 900);
    struct child_command command = {.argv = (const char *[]){"ls", "/proc/self/fd", NULL},
                                    .timeout_ms = 20000};
    CLEANUP(child_result_free) struct child_result result;
    ck_assert(child_run(&command, &result, NULL));
    ck_assert_str_eq(buf_text(&result.output), "0\n1\n2\n3\n"); /* 3 is the directory */
}
END_TEST

TEST(a_child_is_killed_at_its_deadline)
{
    struct child_command command = {.argv = (const char *[]){"sleep", "600", NULL},
                                    .timeout_ms = 50};
    CLEANUP(child_result_free) struct child_result result;
    struct error error;
    ck_assert(!child_run(&command, &result, &error));
    assert_contains(error.text, "did not finish within 50 ms");
}
END_TEST

struct job {
    pthread_t worker;
    bool done;
};

static void work(void *job)
{
    ((struct job *)job)->worker = pthread_self();
}

static void finish(void *job)
{
    ((struct job *)job)->done = true;
}

TEST(offloaded_work_runs_on_another_thread)
{
    CLEANUP(sd_event_unrefp) sd_event *loop = NULL;
    sd_event_new(&loop);
    struct job job = {.worker = pthread_self()};
    loop_offload(loop, work, finish, &job);
    run_until(loop, &job.done);
    ck_assert(!pthread_equal(job.worker, pthread_self()));
}
END_TEST

static void *rewrite(void *text)
{
    for (int i = 0; i < 50; i++)
        if (!file_write_shared(text, text, strlen(text), 0644, NULL))
            return NULL;
    return text;
}

/* As two members do whose export is on one network file system. */
TEST(writers_of_a_shared_file_do_not_take_each_others_draft)
{
    AUTO_FREE char *path = xstrdup(scratch_path("topology.conf"));
    AUTO_BUF struct buf text = {0};
    pthread_t other;
    void *others_result;
    ck_assert_int_eq(pthread_create(&other, NULL, rewrite, path), 0);
    ck_assert_ptr_nonnull(rewrite(path));
    pthread_join(other, &others_result);
    ck_assert_ptr_nonnull(others_result);
    ck_assert(file_read(path, 4096, &text, NULL));
    ck_assert_str_eq(text.data, path);
}
END_TEST

static int never_called(sd_event_source *source, int fd, uint32_t events, void *context)
{
    return 0;
}

/* A supervisor that went on would be deaf on that descriptor. epoll refuses a plain file. */
TEST(a_descriptor_that_cannot_be_watched_ends_the_program)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        sd_event *loop;
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        if (sd_event_new(&loop) >= 0)
            loop_watch(loop, open("/proc/self/exe", O_RDONLY), never_called, NULL);
        _exit(0);
    }
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}
END_TEST
