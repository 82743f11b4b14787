/* The routes that hosts' agents use. */
#include "state.h"

static void get_document(void *state, struct request *request)
{
    const struct qos_service *service = state;
    struct qos_version version;
    if (!qos_admit_job(service, request))
        return;
    const struct buf *document = publisher_document(service->publisher, &version);
    AUTO_FREE char *current = xasprintf("%s.%" PRId64 ".%" PRId64, service->node->config->cluster,
                                        version.epoch, version.generation);
    bool has_it = text_equal(request_parameter(request, "have"), current);
    reply(request, has_it ? 204 : 200, QOS_DOCUMENT_TYPE, document->data,
          has_it ? 0 : document->size);
}

static void put_document(void *state, struct request *request)
{
    const struct qos_service *service = state;
    struct error error;
    if (request->data->size > QOS_DOCUMENT_LIMIT)
        refuse(request, 400, "not a QoS document");
    else if (!qos_admit_job(service, request))
        return;
    else if (publisher_observe(service->publisher, buf_text(request->data), request->data->size,
                               &error))
        reply_json(request, json_object());
    else
        refuse(request, 403, "%s", error.text);
}

ROUTES(&qos_service,
       {"GET", QOS_DOCUMENT_PATH, ACCESS_OPEN, get_document, "The signed document, for agents.",
        QUICK_MS},
       {"PUT", QOS_DOCUMENT_PATH, ACCESS_PEER, put_document,
        "An agent shows a signed document that is newer than the leader's.", QUICK_MS,
        .raw_body = true});
