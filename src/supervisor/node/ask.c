/* Requests between members. A sealed call holds a line of JSON with the method, path and query, and
 * what a client that sent it may do; then the body. Its answer holds a line with the status and the
 * type, and then the body. */
#include "attachments.h"
#include "smwarden/supervisor/request.h"

#define METHOD "request"

enum {
    /* An asker gives up on a member that has been silent for so long. So a member that has not run
     * for as long refuses what came meanwhile: nobody may want it any more. */
    SILENCE_MS = 3000,
    BACKLOG_MS = 500,
};

struct asking {
    const struct node *node;
    int member;
    answer_fn *done; /* NULL once it has been given up */
    void *context;
    int64_t heard_at;
};

struct relay {
    const struct node *node;
    LIST(struct asking *) askings;
    int64_t stepped_at, woke_at;
};

/* Takes over `head`. */
static void frame(json_t *head, const struct buf *body, struct buf *out)
{
    json_write(out, head);
    json_decref(head);
    buf_puts(out, "\n");
    buf_add(out, buf_text(body), body->size);
}

/* Returns the head, or NULL. */
static json_t *unframe(const struct buf *framed, struct buf *body)
{
    size_t length = strcspn(buf_text(framed), "\n");
    if (length < framed->size)
        buf_add(body, framed->data + length + 1, framed->size - length - 1);
    return json_read(framed->data, length, NULL);
}

static const struct field sender_fields[] = {
    FIELD("access", INT, struct request, granted.access),
    FIELD("source", TEXT, struct request, granted.source),
    FIELD("open_reads", BOOL, struct request, reads_are_open),
    FIELD("denial_status", INT, struct request, denial.status),
    FIELD("denial", TEXT, struct request, denial.failure.text),
    {0},
};

static void serve(const struct node *node, const struct buf *framed, answer_fn *done, void *context)
{
    struct buf data = {0};
    json_auto_t *head = unframe(framed, &data);
    const char *method = json_get_text(head, "method"), *path = json_get_text(head, "path");
    size_t index = route_find(method, path, true);
    const struct api_route *route = route_at(index, NULL);
    struct request *request = request_new(
        node, index, path, json_incref(json_object_get(head, "query")), NULL, done, context);
    request->own_data = data;
    request->data = &request->own_data;
    request->granted.access = ACCESS_ADMIN;
    if (json_object_get(head, "sender"))
        fields_from_json(sender_fields, json_object_get(head, "sender"), request);
    if (route && route->handle && text_equal(route->method, method))
        request_dispatch(request);
    else
        refuse(request, 501, "%s runs smwarden " SMWARDEN_VERSION ", which cannot do this",
               node_name(node, node->self));
}

static void answer_peer(struct answer *answer, void *call)
{
    AUTO_BUF struct buf framed = {0};
    frame(json_pack("{si ss so}", "status", answer->status, "type", answer->type.text, "failure",
                    json_text(answer->failure.text)),
          &answer->body, &framed);
    peer_answer(call, framed.data, framed.size);
}

static void serve_peer(struct peer_call *call, void *context)
{
    const struct relay *relay = context;
    struct answer refusal = {503};
    int64_t now = clock_ms();
    if (now - relay->stepped_at < SILENCE_MS && now - relay->woke_at > BACKLOG_MS) {
        serve(relay->node, &call->data, answer_peer, call);
        return;
    }
    error_set(&refusal.failure, "%s did not run for a while; try again",
              node_name(relay->node, relay->node->self));
    answer_peer(&refusal, call);
}

static void give_up(struct asking *asking)
{
    struct answer answer = {503};
    answer_fn *done = asking->done;
    error_set(&answer.failure, "%s has fallen silent, and may not have done this; try again",
              node_name(asking->node, asking->member));
    asking->done = NULL;
    done(&answer, asking->context);
}

static void on_event(void *state, enum node_event event)
{
    struct relay *relay = state;
    int64_t now = clock_ms();
    if (event != NODE_STEPPED)
        return;
    relay->woke_at = now - relay->stepped_at < SILENCE_MS ? relay->woke_at : now;
    relay->stepped_at = now;
    for (size_t i = 0; i < relay->askings.count; i++) {
        struct asking *asking = relay->askings.items[i];
        if (node_heartbeat(relay->node, asking->member) || relay->woke_at == now)
            asking->heard_at = now;
        else if (asking->done && now - asking->heard_at > SILENCE_MS)
            give_up(asking);
    }
}

static const struct service relay_service = {.event = on_event};

void requests_open(const struct node *node)
{
    struct relay *relay = xcalloc(1, sizeof *relay);
    *relay = (struct relay){node, .stepped_at = clock_ms(), .woke_at = -BACKLOG_MS};
    node->attached->by_route = xcalloc(route_count(), sizeof(struct runner));
    node_attach(node, &relay_service, relay);
    peers_provide(node->peers, METHOD, serve_peer, relay);
}

static void explain_silence(const struct asking *asking, const char *failure, struct error *out)
{
    const char *name = node_name(asking->node, asking->member);
    const struct heartbeat *theirs = node_heartbeat(asking->node, asking->member);
    if (theirs && !text_equal(theirs->version.text, SMWARDEN_VERSION))
        error_set(out,
                  "%s runs smwarden %s, and did not take this from " SMWARDEN_VERSION
                  "; ask it directly, or finish the upgrade",
                  name, theirs->version.text);
    else
        error_set(out, "no answer from %s (%s); it is safe to try again", name,
                  failure ?: "unreadable");
}

static void peer_answered(const struct buf *framed, const char *failure, void *context)
{
    AUTO_FREE struct asking *asking = context;
    struct relay *relay = node_state_of(asking->node, &relay_service);
    for (size_t i = 0; i < relay->askings.count; i++)
        if (relay->askings.items[i] == asking)
            LIST_TAKE(&relay->askings, i);
    if (!asking->done)
        return;
    struct answer answer = {0};
    json_auto_t *head = framed ? unframe(framed, &answer.body) : NULL;
    answer.status = json_get_int(head, "status") ?: 503;
    TEXT_COPY(answer.type.text, json_get_text(head, "type"));
    TEXT_COPY(answer.failure.text, json_get_text(head, "failure"));
    if (!head)
        explain_silence(asking, failure, &answer.failure);
    asking->done(&answer, asking->context);
    buf_free(&answer.body);
}

void ask_member(const struct node *node, int member, struct question question, answer_fn *done,
                void *context)
{
    AUTO_BUF struct buf body = {0}, framed = {0};
    if (question.body)
        json_write(&body, question.body);
    frame(json_pack("{ss so sO* so*}", "method", question.method, "path", json_text(question.path),
                    "query", question.query, "sender",
                    question.relays ? fields_to_json(sender_fields, question.relays) : NULL),
          question.data ?: &body, &framed);
    if (member == node->self) {
        serve(node, &framed, done, context);
        return;
    }
    struct relay *relay = node_state_of(node, &relay_service);
    struct asking *asking = *LIST_ADD(&relay->askings) =
        xmemdup(&(struct asking){node, member, done, context, clock_ms()}, sizeof *asking);
    peers_call(node->peers, member, METHOD, framed.data, framed.size, question.timeout_ms,
               peer_answered, asking);
}

struct canvass {
    struct answer answers[MAX_MEMBERS]; /* first, so that answers_free frees it all */
    struct slot {
        struct canvass *canvass;
    } slots[MAX_MEMBERS];
    int unanswered;
    answers_fn *done;
    void *context;
};

static void count_answer(struct canvass *canvass)
{
    if (--canvass->unanswered == 0)
        canvass->done(canvass->answers, canvass->context);
}

static void take_answer(struct answer *answer, void *context)
{
    const struct slot *slot = context;
    slot->canvass->answers[slot - slot->canvass->slots] = *answer;
    answer->body = (struct buf){0};
    count_answer(slot->canvass);
}

void ask_members(const struct node *node, unsigned members, struct question question,
                 answers_fn *done, void *context)
{
    struct canvass *canvass = xcalloc(1, sizeof *canvass);
    *canvass = (struct canvass){.unanswered = 1, done, context};
    EACH_NODE(i, node) {
        if (!(members & 1u << i))
            continue;
        canvass->slots[i].canvass = canvass;
        canvass->unanswered++;
        if (node_heartbeat(node, i))
            ask_member(node, i, question, take_answer, &canvass->slots[i]);
        else
            take_answer(&(struct answer){503, .failure = {"its supervisor is silent"}},
                        &canvass->slots[i]);
    }
    count_answer(canvass);
}

json_t *answer_json(struct answer *answer)
{
    AUTO_BUF struct buf body = answer->body;
    answer->body = (struct buf){0};
    return answer->status && !*answer->failure.text
               ? json_read(body.data, body.size, &answer->failure)
               : NULL;
}

void answers_free(struct answer *answers)
{
    for (int i = 0; answers && i < MAX_MEMBERS; i++)
        buf_free(&answers[i].body);
    free(answers);
}
