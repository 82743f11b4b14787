/* Writes Prometheus's text format. Every sample gets the `cluster` label. */
#pragma once

#include "smwarden/base/buf.h"

struct metrics {
    struct buf text;
    const char *cluster;
    const char *family;
};

/* Starts a family; `type` is "gauge", "counter" or "histogram". */
void metrics_family(struct metrics *metrics, const char *name, const char *type, const char *help);
/* A sample of the current family. Labels follow as name, value, ..., NULL; values are escaped. */
void metrics_sample(struct metrics *metrics, double value, ...) __attribute__((sentinel));
/* A family with one sample. */
void metrics_gauge(struct metrics *metrics, const char *name, const char *help, double value);
void metrics_counter(struct metrics *metrics, const char *name, const char *help, double value);

enum {
    HISTOGRAM_BUCKETS = 12
};

/* Bucket i ends at `first` times `factor` to the power of i. */
struct histogram {
    double first, factor, sum;
    uint64_t counts[HISTOGRAM_BUCKETS], total;
};

void histogram_observe(struct histogram *histogram, double value);
void metrics_histogram(struct metrics *metrics, const char *name, const char *help,
                       const struct histogram *histogram);
