/* The leader's side of the hosts: signs a document whenever the jobs or the terms change, and has
 * it pushed to the hosts concerned. */
#pragma once

#include "smwarden/qos/document.h"
#include "smwarden/qos/jobs.h"
#include "smwarden/qos/pusher.h"

struct publisher;

struct publisher_options {
    const struct cluster_key *key; /* copied */
    struct job_table *jobs;        /* its `changed` hook is the publisher's until that is freed */
    const struct hostlist *hosts;  /* to keep current without any job */
    const char *agent_url, *ca_file;
    unsigned concurrency;
    /* A host holds a document of ours from this later epoch. */
    void (*outranked)(int64_t epoch, void *context);
    job_changed_fn *job_changed; /* may be NULL; runs while the old hosts are still known */
    void *context;
};

struct publisher *publisher_new(sd_event *loop, const struct publisher_options *options);
/* Finishes every wait first. */
void publisher_free(struct publisher *publisher);

/* Everything in a document but its generation and jobs. A change goes to all hosts. */
void publisher_set_terms(struct publisher *publisher, const struct qos_document *terms);
/* The current document, once there are terms. */
const struct buf *publisher_document(struct publisher *publisher, struct qos_version *version);
/* The same with digests for the jobs' IDs. Its generation is one lower, so that an agent never sees
 * two texts of one version. */
const struct buf *publisher_nameless(struct publisher *publisher);
/* On clock_us(): when a document last came that every host needs. */
int64_t publisher_changed_for_all_at(const struct publisher *publisher);
/* A host has sent back a document. If it is ours, and not older than the current one, the next
 * one will be newer. Fails if it is not ours. */
bool publisher_observe(struct publisher *publisher, const char *text, size_t size,
                       struct error *error);

/* `behind` is a hostlist, empty if all are current. */
typedef void delivered_fn(const char *behind, void *context);
/* Calls `done` once, and later: when each of the hosts is current or failing, or time is up. */
void publisher_await(struct publisher *publisher, const char *hosts, int64_t timeout_ms,
                     delivered_fn *done, void *context);
const struct pusher *publisher_pusher(const struct publisher *publisher);
