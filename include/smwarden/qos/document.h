/* What the leader tells the hosts: one line, "smwarden-qos-1 SIGNATURE", and then JSON. */
#pragma once

#include "smwarden/net/key.h"
#include "smwarden/qos/policy.h"

#define QOS_DOCUMENT_LABEL "smwarden-qos-1 "
#define QOS_DOCUMENT_TYPE "application/vnd.smwarden.qos"
#define QOS_DOCUMENT_PATH "/v1/qos/document" /* on agents and members alike */
#define QOS_ROCE_PATH "/v1/qos/roce"

enum {
    QOS_DOCUMENT_LIMIT = 1 << 20,
    QOS_CLUSTER_LONGEST = 64
};

struct qos_version {
    int64_t epoch, generation;
};

struct qos_document {
    char cluster[QOS_CLUSTER_LONGEST + 1];
    struct qos_version version;
    bool recolor;        /* if false, hosts leave every job's SL alone */
    struct error reason; /* why not */
    bool ethernet;       /* no InfiniBand subnet has lanes for these classes */
    int sl_mask;
    struct qos_classes classes;
    json_t *jobs;    /* ID, or its digest, to class index, for the jobs outside the default class */
    json_t *members; /* URLs to pull from */
};

#define AUTO_DOCUMENT CLEANUP(qos_document_free)

int qos_version_compare(struct qos_version a, struct qos_version b);

/* What stands for a job's ID in the document that anybody may fetch. No ID looks like one. */
struct short_text qos_job_digest(const char *id);

/* Takes the signature off `text`, whose remaining `size` bytes it covers. */
bool qos_document_split(const char **text, size_t *size, uint8_t signature[SIGNATURE_SIZE],
                        struct error *error);
/* Does not check the signature. */
bool qos_document_parse(const char *text, size_t size, struct qos_document *document,
                        struct error *error);
void qos_document_free(struct qos_document *document);

void qos_document_sign(const struct qos_document *document, const struct cluster_key *key,
                       struct buf *out);
bool qos_document_signed_by(const char *text, size_t size, const uint8_t public[KEY_SIZE]);
