#include "unit.h"

#include "smwarden/base/file.h"
#include "smwarden/cluster/ledger.h"
#include "smwarden/cluster/replica_io.h"
#include "smwarden/cluster/session.h"
#include "smwarden/net/address.h"

#include <unistd.h>

enum {
    OUR_BOOT = 7,
    SECOND = 1000000
};

static bool accept_at(struct session *session, uint64_t boot, int64_t sent_us, int64_t echoed_us,
                      int64_t now_us)
{
    return session_accept(session, (struct stamp){boot, sent_us},
                          (struct stamp){echoed_us ? OUR_BOOT : 0, echoed_us},
                          (struct stamp){OUR_BOOT, now_us});
}

TEST(a_session_needs_a_fresh_echo_and_takes_each_message_once)
{
    static struct session session;
    ck_assert(!accept_at(&session, 1, 100, 0, 10 * SECOND));
    ck_assert(!accept_at(&session, 1, 200, 9 * SECOND, 10 * SECOND));
    ck_assert(accept_at(&session, 1, 300, 10 * SECOND - 5, 10 * SECOND));
    ck_assert(!accept_at(&session, 1, 300, 10 * SECOND - 5, 10 * SECOND + 1));
}
END_TEST

TEST(a_session_survives_one_way_loss_but_not_delay)
{
    static struct session session;
    ck_assert(accept_at(&session, 1, SECOND, 10 * SECOND, 10 * SECOND));
    ck_assert(accept_at(&session, 1, 61 * SECOND, 10 * SECOND, 70 * SECOND));
    ck_assert(!accept_at(&session, 1, 62 * SECOND, 10 * SECOND, 73 * SECOND));
}
END_TEST

TEST(a_dead_process_cannot_oust_its_successor)
{
    static struct session session;
    ck_assert(accept_at(&session, 1, 100, SECOND, SECOND));
    ck_assert(accept_at(&session, 2, 200, SECOND + 10, SECOND + 20));
    ck_assert(!accept_at(&session, 1, 150, SECOND, SECOND + 30));
    ck_assert(!session_accept_call(&session, 1, 1));
    ck_assert(session_accept_call(&session, 2, 2) && session_accept_call(&session, 2, 1));
    ck_assert(!session_accept_call(&session, 2, 2));
}
END_TEST

static struct blob *blob_of(const char *text)
{
    struct buf data = {0};
    buf_puts(&data, text);
    return blob_new(&data);
}

static struct blob *noise(size_t size, size_t changed_at)
{
    struct buf data = {0};
    for (uint32_t state = 1; data.size < size; state = state * 1103515245 + 12345)
        *(uint8_t *)buf_extend(&data, 1) = (state >> 16) + (data.size == changed_at);
    return blob_new(&data);
}

TEST(a_small_change_travels_small_and_only_onto_its_base)
{
    struct blob *base = noise(100000, 0), *next = noise(100100, 5000);
    AUTO_BUF struct buf packed = {0};
    struct version version;
    blob_pack(next, (struct version){3, 4}, base, &packed);
    ck_assert_uint_lt(packed.size, 1500);
    ck_assert_ptr_null(blob_unpack(packed.data, packed.size, next, &version, NULL));
    ck_assert_ptr_null(blob_unpack(packed.data, packed.size - 1, base, &version, NULL));
    struct blob *copy = blob_unpack(packed.data, packed.size, base, &version, NULL);
    ck_assert_mem_eq(copy->data, next->data, next->size);
    ck_assert(version.epoch == 3 && version.generation == 4);
    blob_unref(base);
    blob_unref(next);
    blob_unref(copy);
}
END_TEST

TEST(a_torn_file_gives_way_to_the_copy_before)
{
    const char *path = scratch_path("replica");
    struct blob *first = blob_of("first"), *second = blob_of("second");
    struct version version;
    ck_assert(blob_store(path, first, (struct version){1, 1}, NULL) &&
              blob_store(path, second, (struct version){1, 2}, NULL));
    ck_assert_int_eq(truncate(path, 130), 0);
    struct blob *loaded = blob_load(path, &version, NULL);
    ck_assert_str_eq(loaded->data, "first");
    ck_assert_uint_eq(version.generation, 1);
    blob_unref(first);
    blob_unref(second);
    blob_unref(loaded);
}
END_TEST

static struct config *config_for(const char *node, const char *members)
{
    AUTO_FREE char *text =
        xasprintf("cluster: c\nstate_dir: %s\nmembers:\n%s", scratch_path("."), members);
    struct config *config = config_parse("/a.yaml", text, NULL);
    ck_assert(config && config_select(config, node, NULL));
    return config;
}

#define MEMBER(name, number)                                                   \
    "- {name: " name ", address: '127.0.0.1:" #number "', port_guid: " #number \
    ", priority: " #number "}\n"

TEST(members_with_different_lists_understand_each_other)
{
    AUTO_CONFIG struct config *sender =
                                  config_for("a", MEMBER("a", 1) MEMBER("b", 2) MEMBER("c", 3)),
                              *receiver = config_for("b", MEMBER("b", 2) MEMBER("a", 1));
    struct heartbeat sent = {.report = {.state = SM_MASTER,
                                        .hears = 6,
                                        .replaced = 2,
                                        .offers_to = 1,
                                        .asks_for = NOBODY,
                                        .ranking = {15, {1, 2, 3}},
                                        .agreement = {.epoch = 9, .drained[1] = {4, DRAIN_ON}}}},
                     heard;
    const struct report *got = &heard.report;
    json_auto_t *json = heartbeat_to_json(sender, &sent);
    json_object_set_new(json, "from_a_later_release", json_true());
    heartbeat_from_json(receiver, json, &heard);
    ck_assert(got->state == SM_MASTER && got->hears == 1 && got->offers_to == 0 &&
              got->replaced == NOBODY);
    ck_assert(got->agreement.epoch == 9 && got->agreement.epoch_owner == 1 &&
              got->agreement.drained[0].version == 4);
    ck_assert(got->ranking.priorities[0] == 2 && got->ranking.priorities[1] == 1);
}
END_TEST

/* Later releases must go on reading this. */
static const char ledger_format_1[] =
    "{\"format\":1,\"agreement\":{\"epoch\":42,\"owner\":\"b\",\"paused\":[2,1],\"drained\":{\"a\":"
    "[3,1]},\"fences\":{\"b\":{\"version\":5,"
    "\"active\":true,\"manual\":false,\"method\":0,\"at\":{\"switch\":\"0x0000000000000099\","
    "\"port\":7},\"time\":1000}}},\"term\":0,"
    "\"partitions_required\":true,\"members\":{\"a\":{\"guid\":\"0x0000000000000001\","
    "\"supervised\":false},\"b\":{\"guid\":\"0x0000000000000002\","
    "\"at\":{\"switch\":\"0x0000000000000099\",\"port\":7},\"supervised\":true}}}\n";

TEST(a_ledger_of_format_1_loads_whole)
{
    AUTO_CONFIG struct config *config = config_for("a", MEMBER("a", 1) MEMBER("b", 2));
    struct ledger ledger;
    AUTO_BUF struct buf again = {0};
    scratch_file("state.json", ledger_format_1);
    ck_assert(ledger_load(config, &ledger, NULL));
    ck_assert(ledger.agreement.epoch == 42 && ledger.agreement.fences[1].switch_port == 7 &&
              ledger.supervised[1]);
    ledger_render(config, &ledger, &again);
    ck_assert_str_eq(again.data, ledger_format_1);
}
END_TEST

/* Two members on loopback, as the daemon wires them. */
struct member {
    struct config *config;
    struct keyring keyring;
    struct peers *peers;
    struct replica_ground ground;
    struct replicas *replicas;
    struct replica *replica;
    struct http_server *server;
    struct timer *beat;
    struct buf last_call;
    bool arrived, rejected;
};

static void beat(void *context)
{
    struct member *member = context;
    struct heartbeat heartbeat = {0};
    replicas_tick(member->replicas);
    replicas_describe(member->replicas, &heartbeat.replicas);
    ck_assert(peers_broadcast(member->peers, &heartbeat));
    member->rejected = peers_rejected(member->peers).unauthentic;
    timer_start(member->beat, 10);
}

static void beat_soon(void *member)
{
    timer_start(((struct member *)member)->beat, 0);
}

static void heard(int from, const struct heartbeat *heartbeat, void *member)
{
    replicas_heard(((struct member *)member)->replicas, from, &heartbeat->replicas);
}

static void serve(struct http_request *request, void *context)
{
    struct member *member = context;
    buf_truncate(&member->last_call, 0);
    buf_add(&member->last_call, http_body(request)->data, http_body(request)->size);
    peers_serve(member->peers, request);
}

static void arrived(void *member)
{
    ((struct member *)member)->arrived = true;
}

static struct member members[2];

static sd_event *start_pair(const char *second_members_key)
{
    static sd_event *loop;
    sd_event_new(&loop);
    AUTO_FREE char *list =
        xasprintf("- {name: a, address: '127.0.0.1:%d', port_guid: 1, priority: 1}\n- {name: b, "
                  "address: '127.0.0.2:%d', port_guid: 2, priority: 2}\n",
                  free_port(), free_port());
    ck_assert(key_generate(scratch_path("key"), NULL) && key_generate(scratch_path("other"), NULL));
    for (int i = 0; i < 2; i++) {
        struct member *member = &members[i];
        member->config = config_for(i ? "b" : "a", list);
        member->config->key_file = scratch_path(i ? second_members_key : "key");
        ck_assert(keyring_load(&member->keyring, member->config, NULL));
        member->peers = peers_new(loop, member->config, &member->keyring, heard, member, NULL);
        member->ground =
            (struct replica_ground){loop, member->peers, xstrdup(scratch_path(i ? "b" : "a")),
                                    beat_soon, .context = member};
        member->replicas = replicas_open(&member->ground, 2);
        member->replica = replicas_add(
            member->replicas,
            &(struct replica_spec){.name = "r", .arrived = arrived, .context = member});
        struct http_server_options options = {
            .listen_fd = address_bind(config_listen_address(member->config), SOCK_STREAM, NULL),
            .body_limit = 4096,
            .connection_limit = 8,
            .handle = serve,
            .context = member};
        member->server = http_server_new(loop, &options, NULL);
        member->beat = timer_new(loop, beat, member);
        beat(member);
    }
    return loop;
}

static void keep_status(struct http_result *result, void *status)
{
    *(long *)status = result->status;
    members[0].arrived = true;
}

TEST(the_newer_copy_wins_and_a_recorded_call_is_refused)
{
    sd_event *loop = start_pair("key");
    replica_publish(members[1].replica, 1, blob_of("stale"));
    replica_publish(members[1].replica, 1, blob_of("stale, though changed more often"));
    replica_publish(members[0].replica, 2, blob_of("new"));
    run_until(loop, &members[1].arrived);
    ck_assert_str_eq(replica_blob(members[1].replica)->data, "new");
    ck_assert(!members[0].arrived);

    static struct http_client *client;
    long status = 0;
    AUTO_FREE char *url =
        xasprintf("http://%s" PEER_CALL_PATH, config_listen_address(members[0].config));
    client = http_client_new(loop);
    http_client_send(client,
                     &(struct http_call){.url = url,
                                         .body = members[0].last_call.data,
                                         .body_size = members[0].last_call.size,
                                         .timeout_ms = 20000},
                     keep_status, &status);
    run_until(loop, &members[0].arrived);
    ck_assert_int_eq(status, 401);
    ck_assert_uint_eq(peers_rejected(members[0].peers).unauthentic, 0);
}
END_TEST

struct write {
    bool ended;
    struct write_outcome outcome;
};

static void write_ended(struct write_outcome outcome, void *write)
{
    *(struct write *)write = (struct write){true, outcome};
}

static void begin_write(int member, const char *text, int64_t timeout_ms, struct write *write)
{
    replica_publish(members[member].replica, 1, blob_of(text));
    replica_await(members[member].replica, timeout_ms, write_ended, write);
}

TEST(of_two_writes_at_once_one_is_committed_and_the_other_superseded)
{
    sd_event *loop = start_pair("key");
    static const char *const texts[] = {"first", "second"};
    struct write writes[2] = {0};
    for (int i = 0; i < 2; i++)
        begin_write(i, texts[i], 20000, &writes[i]);
    for (int i = 0; i < 2; i++)
        run_until(loop, &writes[i].ended);
    int winner = writes[1].outcome.end == WRITE_COMMITTED;
    ck_assert_int_eq(writes[winner].outcome.end, WRITE_COMMITTED);
    ck_assert(writes[winner].outcome.replicated && writes[winner].outcome.saved);
    ck_assert_int_eq(writes[!winner].outcome.end, WRITE_SUPERSEDED);
    for (int i = 0; i < 2; i++)
        ck_assert_str_eq(replica_blob(members[i].replica)->data, texts[winner]);
}
END_TEST

TEST(a_write_that_no_peer_takes_times_out)
{
    sd_event *loop = start_pair("other");
    struct write write = {0};
    begin_write(0, "alone", 50, &write);
    run_until(loop, &write.ended);
    ck_assert(write.outcome.end == WRITE_TIMED_OUT && !write.outcome.replicated);
}
END_TEST

TEST(the_same_content_in_a_new_epoch_beats_a_later_copy_from_the_old_one)
{
    sd_event *loop = start_pair("key");
    replica_publish(members[0].replica, 1, blob_of("true"));
    replica_publish(members[1].replica, 1, blob_of("true"));
    replica_publish(members[1].replica, 1, blob_of("stale"));
    replica_publish(members[0].replica, 2, blob_of("true"));
    run_until(loop, &members[1].arrived);
    ck_assert_str_eq(replica_blob(members[1].replica)->data, "true");
}
END_TEST

static void fill(char *text, size_t size)
{
    memset(text, '"', size - 1);
}

TEST(the_largest_heartbeat_is_one_that_a_peer_reads)
{
    start_pair("key");
    static struct heartbeat heartbeat;
    heartbeat.site.told = heartbeat.snapshot.told = heartbeat.qos.told = heartbeat.inventory.told =
        heartbeat.links.told = true;
    heartbeat.paths.told = true;
    fill(heartbeat.paths.objection, sizeof heartbeat.paths.objection);
    fill(heartbeat.failure, sizeof heartbeat.failure);
    fill(heartbeat.site.unwritten, sizeof heartbeat.site.unwritten);
    fill(heartbeat.qos.summary, sizeof heartbeat.qos.summary);
    fill(heartbeat.opensm_version.text, sizeof heartbeat.opensm_version.text);
    for (; heartbeat.replicas.count < REPLICA_LIMIT; heartbeat.replicas.count++) {
        struct manifest_entry *entry = &heartbeat.replicas.entries[heartbeat.replicas.count];
        *entry = (struct manifest_entry){.version = {INT64_MAX, INT64_MAX}, .tag = INT64_MAX};
        snprintf(entry->name, sizeof entry->name, "%023zu", heartbeat.replicas.count);
    }
    ck_assert(peers_broadcast(members[0].peers, &heartbeat));
    members[0].config->members.items[1].name = xasprintf("%016384d", 0);
    heartbeat.outline++;
    ck_assert(!peers_broadcast(members[0].peers, &heartbeat));
}
END_TEST

TEST(a_member_with_another_key_is_not_heard)
{
    sd_event *loop = start_pair("other");
    replica_publish(members[1].replica, 1, blob_of("forged"));
    run_until(loop, &members[0].rejected);
    ck_assert(!replica_is_behind(members[0].replica));
    ck_assert_ptr_null(replica_blob(members[0].replica));
}
END_TEST

TEST(a_blob_that_claims_more_than_the_limit_is_refused_unread)
{
    for (size_t size = BLOB_LIMIT; size <= BLOB_LIMIT + 1; size++) {
        AUTO_FREE char *packed =
            xasprintf("{\"format\":1,\"size\":%zu,\"sha256\":\"%064d\"}\nx", size, 0);
        struct error error;
        ck_assert(!blob_unpack(packed, strlen(packed), NULL, &(struct version){0}, &error));
        assert_contains(error.text, size > BLOB_LIMIT ? "too large" : "cut short");
    }
}
END_TEST
