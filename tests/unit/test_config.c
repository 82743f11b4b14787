#include "unit.h"

#include "smwarden/config/config.h"

#define HEAD                                                                                  \
    "cluster: rail0\nmembers:\n  - {name: sm1, address: \"10.0.0.1:9470\", port_guid: 0x11, " \
    "priority: 10}\n"
#define SECOND(fields) "  - {" fields "}\n"
#define GOOD     \
    HEAD SECOND( \
        "name: sm2, address: \"[::1]:9470\", port_guid: \"0002:C903:0000:0002\", priority: 9")

TEST(defaults_and_paths_are_filled_in)
{
    AUTO_CONFIG struct config *config =
        config_parse("/etc/x/a.yaml", GOOD "key_file: keys/{node}\n", NULL);
    ck_assert(config && config_select(config, "sm2", NULL));
    ck_assert_uint_eq(config->members.items[1].port_guid, 0x0002c90300000002);
    ck_assert_str_eq(config->key_file, "/etc/x/keys/sm2");
    ck_assert_str_eq(config->opensm.log, "/var/lib/smwarden/rail0/opensm.log");
    ck_assert_int_eq(config->hold_timeout, 60000);
    ck_assert_int_eq(config->fencing.count, 1);
    ck_assert_int_eq(config->fencing.items[0].method, FENCE_SWITCH_PORT);
}
END_TEST

TEST(words_have_any_case_and_fencing_can_be_off)
{
    AUTO_CONFIG struct config *config =
        config_parse("/a.yaml", GOOD "mode: Observe\nfencing: []", NULL);
    ck_assert_ptr_nonnull(config);
    ck_assert_int_eq(config->mode, CONFIG_OBSERVE);
    ck_assert_int_eq(config->fencing.count, 0);
}
END_TEST

TEST(aliases_have_a_limit)
{
    AUTO_BUF struct buf text = {0};
    struct error error;
    buf_puts(&text, GOOD "fencing:\n- method: agent\n  agent: &a x\n  options:\n");
    for (int i = 0; i < 256; i++)
        buf_printf(&text, "    o%d: *a\n", i);
    AUTO_CONFIG struct config *config = config_parse("/a.yaml", text.data, &error);
    ck_assert_msg(config, "%s", error.text);
    buf_puts(&text, "    last: *a\n");
    ck_assert_ptr_null(config_parse("/a.yaml", text.data, &error));
    assert_contains(error.text, "more than 256 aliases");
}
END_TEST

static const struct {
    const char *text, *error;
} refusals[] = {
    {"", "a.yaml is empty"},
    {"cluster: rail0\n", "a.yaml:1: members is missing"},
    {GOOD "hold_timout: 5s\n", "a.yaml:5: unknown key 'hold_timout'; did you mean 'hold_timeout'?"},
    {GOOD "opensm: {binray: x}\n", "did you mean 'opensm.binary'?"},
    {GOOD "helth: {}\n", "did you mean 'health'?"},
    {GOOD "hang_timeout: 5s\n", "did you mean 'health.hang_timeout'?"},
    {GOOD "hold_timeout: 60\n", "a.yaml:5: hold_timeout: '60' is not a duration"},
    {GOOD "master_priority: 16\n", "from 1 to 15"},
    {GOOD "master_priority: 10\n", "a.yaml:3: the priority of sm1 (10) must be below"},
    {GOOD "mode: watch\n", "not one of: manage, observe, pacemaker"},
    {GOOD "opensm: {move_sm_lid: always}\n", "not one of: auto, true, false"},
    {GOOD "cluster: again\n", "a.yaml:5: cluster is given twice"},
    {GOOD "opensm:\n\tlog: x\n", "a.yaml:6: not valid YAML: indent with spaces"},
    {GOOD "---\nmode: observe\n", "a second YAML document"},
    {GOOD "mode: [[[[[[[[[[[[[[[]]]]]]]]]]]]]]]\n", "expected one value"},
    {GOOD "mode: [[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]\n", "more than 16 levels"},
    {GOOD "fencing: [{method: agent}]\n", "needs 'agent'"},
    {GOOD "api: {tls_key: /k}\n", "go together"},
    {HEAD SECOND("name: sm2, address: \"b:1\", port_guid: 12, priority: 10"),
     "a.yaml:4: sm2 has the same priority as sm1 on line 3"},
    {HEAD SECOND("name: SM1, address: \"b:1\", port_guid: 12, priority: 9"), "same name"},
    {HEAD SECOND("name: sm2, address: \"b:1\", port_guid: 0011, priority: 9"), "same port_guid"},
    {HEAD SECOND("name: sm2, address: \"10.0.0.1:9470\", port_guid: 12, priority: 9"),
     "same address"},
    {HEAD SECOND("name: sm2, address: b, port_guid: 12, priority: 9"), "not HOST:PORT"},
    {HEAD SECOND("name: ../x, address: \"b:1\", port_guid: 12, priority: 9"), "not a name"},
};

TEST_EACH(errors_name_the_line_and_the_cause, refusals)
{
    struct error error;
    ck_assert_ptr_null(config_parse("/a.yaml", refusals[_i].text, &error));
    assert_contains(error.text, refusals[_i].error);
}
END_TEST
