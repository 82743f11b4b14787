#include "smwarden/base/metrics.h"

#include "smwarden/base/text.h"

#include <stdarg.h>

void metrics_family(struct metrics *metrics, const char *name, const char *type, const char *help)
{
    metrics->family = name;
    buf_printf(&metrics->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void add_label(struct buf *out, const char *before, const char *name, const char *value)
{
    AUTO_FREE char *clean = xstrdup(value);
    text_make_printable(clean);
    buf_printf(out, "%s%s=\"", before, name);
    for (const char *at = clean; *at; at++) {
        if (*at == '"' || *at == '\\')
            buf_puts(out, "\\");
        buf_add(out, at, 1);
    }
    buf_puts(out, "\"");
}

static void begin_sample(struct metrics *metrics, const char *suffix)
{
    buf_printf(&metrics->text, "%s%s", metrics->family, suffix);
    add_label(&metrics->text, "{", "cluster", metrics->cluster);
}

void metrics_sample(struct metrics *metrics, double value, ...)
{
    begin_sample(metrics, "");
    va_list labels;
    va_start(labels, value);
    for (const char *name; (name = va_arg(labels, const char *));)
        add_label(&metrics->text, ",", name, va_arg(labels, const char *));
    va_end(labels);
    buf_printf(&metrics->text, "} %.15g\n", value);
}

void metrics_gauge(struct metrics *metrics, const char *name, const char *help, double value)
{
    metrics_family(metrics, name, "gauge", help);
    metrics_sample(metrics, value, NULL);
}

void metrics_counter(struct metrics *metrics, const char *name, const char *help, double value)
{
    metrics_family(metrics, name, "counter", help);
    metrics_sample(metrics, value, NULL);
}

void histogram_observe(struct histogram *histogram, double value)
{
    double bound = histogram->first;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++, bound *= histogram->factor)
        histogram->counts[i] += value <= bound;
    histogram->sum += value;
    histogram->total++;
}

void metrics_histogram(struct metrics *metrics, const char *name, const char *help,
                       const struct histogram *histogram)
{
    metrics_family(metrics, name, "histogram", help);
    double bound = histogram->first;
    for (int i = 0; i < HISTOGRAM_BUCKETS; i++, bound *= histogram->factor) {
        begin_sample(metrics, "_bucket");
        buf_printf(&metrics->text, ",le=\"%g\"} %" PRIu64 "\n", bound, histogram->counts[i]);
    }
    begin_sample(metrics, "_bucket");
    buf_printf(&metrics->text, ",le=\"+Inf\"} %" PRIu64 "\n", histogram->total);
    begin_sample(metrics, "_sum");
    buf_printf(&metrics->text, "} %.15g\n", histogram->sum);
    begin_sample(metrics, "_count");
    buf_printf(&metrics->text, "} %" PRIu64 "\n", histogram->total);
}
