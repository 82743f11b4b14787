#include "cabling.h"
#include "unit.h"

#include "smwarden/base/hostlist.h"
#include "smwarden/topology/diff.h"
#include "smwarden/topology/edit.h"

#define BASE "s=l1 l1:n1 l1:n2"

static const char *const diffs[][2] = {
    {BASE, ""},
    {"s=l1 l1:n1", "host n2 went: on l1/3;"},
    {BASE " l1:n[3-9]", "7 hosts came: n[3-9];"},
    {BASE " l1:n2/b", "link l1/4 - n2 b/1 came up: 4xEDR;"},
    {"l1: l1:n1 l1:n2", "switch s went: 0x000000001b0ecf0b;"},
    {"s=l1 l1:n1@1xEDR l1:n2", "link l1/2 - n1 a/1 lost width or speed: 4xEDR to 1xEDR;"},
    {"s=l1 l1:n1@4xFDR l1:n2", "link l1/2 - n1 a/1 lost width or speed: 4xEDR to 4xFDR;"},
    {"s=l1 l1:n1@4xHDR l1:n2", "link l1/2 - n1 a/1 gained width or speed: 4xEDR to 4xHDR;"},
    {"s=l1 l1:n1@4x? l1:n2", ""},
    {"s=l1 l1:n1 l1: l1:n2",
     "link l1/3 - n2 a/1 went down: 4xEDR;link l1/4 - n2 a/1 came up: 4xEDR;"},
};

TEST_EACH(each_change_is_told_once, diffs)
{
    AUTO_TOPOLOGY struct topology *before = cable(BASE), *after = cable(diffs[_i][0]);
    AUTO_CHANGES struct topo_changes changes = {0};
    topo_diff(before, after, &changes);
    ck_assert_str_eq(in_words(&changes), diffs[_i][1]);
}
END_TEST

#define OTHER_LEAF "l2:n[4-6] l2=s,t "
#define TREE OTHER_LEAF "l1:n[1-3] l1=s,t"
#define NEW_LEAF OTHER_LEAF "new:n[1-2] new:n3@1xEDR new=s"

static const char *differences(const struct topology *before, const struct topology *after)
{
    AUTO_CHANGES struct topo_changes changes = {0};
    topo_diff(before, after, &changes);
    static struct buf words;
    buf_free(&words);
    LIST_EACH(change, &changes)
        if (!change->implied)
            buf_printf(&words, "%s %s;", topo_change_name(change->kind), change->subject);
    return buf_text(&words);
}

/* The fabric after TREE, the items that are accepted, and the differences that are left. */
static const char *const acceptances[][3] = {
    {NEW_LEAF, "", "switch_replaced l1;link_removed l1/5 - t/2;link_degraded new/3 - n3 a/1;"},
    {NEW_LEAF, "l1", "link_removed new/5 - t/2;link_degraded new/3 - n3 a/1;"},
    {NEW_LEAF, "NEW", "link_removed new/5 - t/2;link_degraded new/3 - n3 a/1;"},
    {NEW_LEAF, "l1/5 n3", "switch_replaced l1;"},
    {NEW_LEAF, "l1 t/2 new/3", ""},
    {"l2:n[4-6] l2=u,t l1:n[1-3] l1=u,t", "", "switch_replaced s;"},
    {OTHER_LEAF "l3:m[1-3] l3=s", "l1",
     "switch_added l3;host_added m1;host_added m2;host_added m3;"},
    {OTHER_LEAF "l3:m[1-3] l3=s", "l3 l1", ""},
    {OTHER_LEAF "l1:n1 l1: l1: l1=s,t", "n2", "host_removed n3;"},
    {TREE " l1:m[1-2] l2:m1/b", "m1", "host_added m2;"},
    {OTHER_LEAF "l1:n[1-2] l1: l1=s,t l2:n3", "l2/6", ""},
    {OTHER_LEAF "l1:n[1-2] l1:n3/b l1=s,t", "n3", ""},
};

TEST_EACH(an_item_is_accepted_alone, acceptances)
{
    AUTO_TOPOLOGY struct topology *before = cable(TREE), *now = cable(acceptances[_i][0]);
    AUTO_HOSTLIST struct hostlist items = {0};
    AUTO_FREE char *text = xstrdup(acceptances[_i][1]);
    for (char *rest = text, *item; *text && (item = strsep(&rest, " "));)
        hostlist_add(&items, item);
    AUTO_TOPOLOGY struct topology *accepted =
        topo_accept_items(before, now, items.items, items.count, NULL);
    ck_assert_str_eq(differences(accepted, now), acceptances[_i][2]);
}
END_TEST

static const char *const bad_items[][2] = {{"l9", "neither the fabric nor"},
                                           {"l1/9", "l1 has no port 9"},
                                           {"l1/x", "a port's number"},
                                           {"l1/0", "a port's number"},
                                           {"", "neither the fabric nor"}};

TEST_EACH(a_wrong_item_is_named, bad_items)
{
    AUTO_TOPOLOGY struct topology *tree = cable(TREE);
    struct error error;
    ck_assert_ptr_null(topo_accept_items(tree, tree, (char *const *)bad_items[_i], 1, &error));
    assert_contains(error.text, bad_items[_i][1]);
}
END_TEST
