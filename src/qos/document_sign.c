#include "smwarden/base/text.h"
#include "smwarden/qos/document.h"

void qos_document_sign(const struct qos_document *document, const struct cluster_key *key,
                       struct buf *out)
{
    json_auto_t *object = json_pack(
        "{ss sI sI sb so si so sO* sO*}", "cluster", document->cluster, "epoch",
        (json_int_t)document->version.epoch, "generation", (json_int_t)document->version.generation,
        "recolor", document->recolor, "reason", json_text(document->reason.text), "sl_mask",
        document->sl_mask, "classes", qos_classes_to_json(&document->classes), "members",
        document->members, "jobs", document->jobs);
    if (document->ethernet)
        json_object_set(object, "ethernet", json_true());
    AUTO_BUF struct buf body = {0};
    uint8_t signature[SIGNATURE_SIZE];
    json_write(&body, object);
    key_sign(key, body.data, body.size, signature);
    buf_puts(out, QOS_DOCUMENT_LABEL);
    hex_encode(out, signature, sizeof signature);
    buf_puts(out, "\n");
    buf_add(out, body.data, body.size);
}

bool qos_document_signed_by(const char *text, size_t size, const uint8_t public[KEY_SIZE])
{
    uint8_t signature[SIGNATURE_SIZE];
    return qos_document_split(&text, &size, signature, NULL) &&
           key_verify(public, text, size, signature);
}
