#include "unit.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/base/text.h"

static const struct {
    const char *text, *names, *compressed;
} lists[] = {
    {"", "", ""},
    {"a,gpu[001-003,9]", "a gpu001 gpu002 gpu003 gpu9 ", "a,gpu[9,001-003]"},
    {"r[0-1]n[1-2]", "r0n1 r0n2 r1n1 r1n2 ", "r0n[1-2],r1n[1-2]"},
    {"n[8-11]", "n8 n9 n10 n11 ", "n[8-11]"},
    {"n[09-10],n9", "n09 n10 n9 ", "n[9,09-10]"},
    {"n[1-2]-ib", "n1-ib n2-ib ", "n1-ib,n2-ib"},
    {" n2, n1\r\nn2,,\tn4", "n2 n1 n2 n4 ", "n[1-2,4]"},
    {"r10n1,r2n1,7,8", "r10n1 r2n1 7 8 ", "7,8,r2n1,r10n1"},
};

TEST_EACH(lists_expand_and_compress, lists)
{
    AUTO_HOSTLIST struct hostlist list = {0};
    AUTO_BUF struct buf names = {0}, compressed = {0};
    ck_assert(hostlist_expand(lists[_i].text, 100, &list, NULL));
    ck_assert_uint_eq(hostlist_count(lists[_i].text, 100), list.count);
    LIST_EACH(name, &list)
        buf_printf(&names, "%s ", *name);
    ck_assert_str_eq(buf_text(&names), lists[_i].names);
    hostlist_compress(&list, &compressed);
    ck_assert_str_eq(buf_text(&compressed), lists[_i].compressed);

    AUTO_HOSTLIST struct hostlist again = {0};
    ck_assert(hostlist_expand(buf_text(&compressed), 100, &again, NULL));
    ck_assert_uint_eq(again.count, list.count);
    LIST_EACH(name, &again)
        ck_assert(hostlist_contains(&list, *name));
    ck_assert(!hostlist_contains(&list, "n3"));
}
END_TEST

static const struct {
    const char *text, *cause;
} bad_lists[] = {
    {"n[1-3", "not closed"},
    {"n[3-1]", "3-1 runs backwards"},
    {"n[]", "expected a number"},
    {"n[1,]", "expected a number"},
    {"n[a-c]", "expected a number"},
    {"n[1[2]]", "expected a number"},
    {"n[1-99999999999999999999]", "expected a number"},
    {"n1]", "letters, digits"},
    {"ok,a/b", "letters, digits"},
    {"-n", "letters, digits"},
    {"n[1-100]", "more than 100 hosts"},
    {"a[0-999999999]b[0-999999999]", "more than 100 hosts"},
};

TEST_EACH(bad_lists_are_refused_and_change_nothing, bad_lists)
{
    AUTO_HOSTLIST struct hostlist list = {0};
    struct error error;
    hostlist_add(&list, "first");
    ck_assert(!hostlist_expand(bad_lists[_i].text, 100, &list, &error));
    assert_contains(error.text, bad_lists[_i].cause);
    ck_assert_uint_eq(list.count, 1);
}
END_TEST

TEST(names_have_a_longest_length)
{
    AUTO_HOSTLIST struct hostlist list = {0};
    AUTO_FREE char *fits = xasprintf("%0252d[1]", 0), *too_long = xasprintf("%0252d[10]", 0);
    struct error error;
    ck_assert(hostlist_expand(fits, 9, &list, &error));
    ck_assert(!hostlist_expand(too_long, 9, &list, &error));
    assert_contains(error.text, "longer than 253");
}
END_TEST

static const struct {
    const char *a, *b;
    bool same;
} pairs[] = {{"gpu017", "GPU017", true},
             {"gpu017", "Gpu017.example.org", true},
             {"gpu01", "gpu017", false},
             {"gpu017.east", "gpu017.west", false},
             {"10.0.0.1", "10.0.0.10", false},
             {"10.0.0", "10.0.0.1", false},
             {"", "", false}};

TEST_EACH(a_host_is_the_same_in_any_case_and_with_its_domain, pairs)
{
    AUTO_FREE char *a = host_key(pairs[_i].a), *b = host_key(pairs[_i].b);
    ck_assert(host_is_same(pairs[_i].a, pairs[_i].b) == pairs[_i].same);
    ck_assert(host_is_same(pairs[_i].b, pairs[_i].a) == pairs[_i].same);
    ck_assert(!pairs[_i].same || text_equal(a, b));
}
END_TEST
