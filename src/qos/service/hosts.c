/* The routes that hosts' agents use. */
#include "state.h"

/* `age` is 0 for the document, and 1 for its nameless twin. */
static bool holds(const struct request *request, struct qos_version version, int age)
{
    AUTO_FREE char *name = xasprintf("%s.%" PRId64 ".%" PRId64, request->node->config->cluster,
                                     version.epoch, version.generation - age);
    return text_equal(request_parameter(request, "have"), name);
}

static void get_document(void *state, struct request *request)
{
    const struct qos_service *service = state;
    const char *host = request_parameter(request, "host");
    bool nameless = text_equal(request_parameter(request, "nameless"), "1");
    struct qos_version version;
    if ((!nameless && !request_admit(request, ACCESS_READ)) ||
        !qos_admit_coloring(service, request))
        return;
    const struct buf *document = publisher_document(service->publisher, &version);
    if (host && request_parameter(request, "keys"))
        pullers_note(service->pullers, host, request->query, clock_us());
    if (holds(request, version, 0) || holds(request, version, 1)) {
        reply(request, 204, QOS_DOCUMENT_TYPE, "", 0);
        return;
    }
    document = nameless ? publisher_nameless(service->publisher) : document;
    reply(request, 200, QOS_DOCUMENT_TYPE, document->data, document->size);
}

static void put_document(void *state, struct request *request)
{
    const struct qos_service *service = state;
    struct error error;
    if (request->data->size > QOS_DOCUMENT_LIMIT)
        refuse(request, 400, "not a QoS document");
    else if (!qos_admit_coloring(service, request))
        return;
    else if (publisher_observe(service->publisher, buf_text(request->data), request->data->size,
                               &error))
        reply_json(request, json_object());
    else
        refuse(request, 403, "%s", error.text);
}

ROUTES(
    &qos_service,
    {"GET", QOS_DOCUMENT_PATH, ACCESS_OPEN, get_document,
     "The signed document. It needs read access, unless ?nameless=1 asks for digests in place of "
     "the jobs' IDs, as agents do.",
     QUICK_MS, .reads_token = true},
    {"PUT", QOS_DOCUMENT_PATH, ACCESS_PEER, put_document,
     "An agent shows a signed document that is newer than the leader's.", QUICK_MS,
     .raw_body = true});
