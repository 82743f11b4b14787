/* Reading a document. Apart from signing, so that launch hooks load no cryptography. */
#include "smwarden/qos/document.h"

#include <stdio.h>

enum {
    SIGNATURE_DIGITS = 2 * SIGNATURE_SIZE,
    HEADER_SIZE = sizeof QOS_DOCUMENT_LABEL - 1 + SIGNATURE_DIGITS + 1
};

int qos_version_compare(struct qos_version a, struct qos_version b)
{
    if (a.epoch != b.epoch)
        return a.epoch < b.epoch ? -1 : 1;
    return (a.generation > b.generation) - (a.generation < b.generation);
}

struct short_text qos_job_digest(const char *id)
{
    struct short_text digest;
    snprintf(digest.text, sizeof digest.text, "#%016" PRIx64, text_hash(id));
    return digest;
}

bool qos_document_split(const char **text, size_t *size, uint8_t signature[SIGNATURE_SIZE],
                        struct error *error)
{
    char digits[SIGNATURE_DIGITS + 1] = "";
    size_t label_size = strlen(QOS_DOCUMENT_LABEL);
    if (*size > QOS_DOCUMENT_LIMIT)
        return FAIL(error, "the document is larger than %d bytes", QOS_DOCUMENT_LIMIT);
    if (*size > HEADER_SIZE && memcmp(*text, QOS_DOCUMENT_LABEL, label_size) == 0)
        memcpy(digits, *text + label_size, SIGNATURE_DIGITS);
    if (!hex_decode(digits, signature, SIGNATURE_SIZE) || (*text)[HEADER_SIZE - 1] != '\n')
        return FAIL(error, "not a QoS document of format 1");
    *text += HEADER_SIZE;
    *size -= HEADER_SIZE;
    return true;
}

bool qos_document_parse(const char *text, size_t size, struct qos_document *document,
                        struct error *error)
{
    uint8_t signature[SIGNATURE_SIZE];
    *document = (struct qos_document){0};
    if (!qos_document_split(&text, &size, signature, error))
        return false;
    json_auto_t *body = json_read(text, size, error);
    if (!body ||
        !qos_classes_from_json(json_object_get(body, "classes"), &document->classes, error))
        return false;
    if (!text_is_name(json_get_text(body, "cluster"), QOS_CLUSTER_LONGEST))
        return FAIL(error, "the document names no cluster");
    TEXT_COPY(document->cluster, json_get_text(body, "cluster"));
    TEXT_COPY(document->reason.text, json_get_text(body, "reason"));
    document->version =
        (struct qos_version){json_get_int(body, "epoch"), json_get_int(body, "generation")};
    document->recolor = json_get_bool(body, "recolor");
    document->ethernet = json_get_bool(body, "ethernet");
    document->sl_mask = (int)(json_get_int(body, "sl_mask") & 15);
    document->jobs = json_incref(json_object_get(body, "jobs"));
    document->members = json_incref(json_object_get(body, "members"));
    return true;
}

void qos_document_free(struct qos_document *document)
{
    json_decref(document->jobs);
    json_decref(document->members);
    document->jobs = document->members = NULL;
}
