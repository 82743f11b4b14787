#include "smwarden/base/status.h"

#include "smwarden/base/text.h"

static const char *const severity_names[] = {"notice", "warning", "critical"};

void status_line(json_t *status, const char *label, const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    json_array_append_new(json_object_get(status, "lines"),
                          json_pack("{ss so}", "label", label, "text", json_text(text)));
}

void status_problem(json_t *status, enum severity severity, const char *advice, const char *format,
                    ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    json_array_append_new(json_object_get(status, "problems"),
                          json_pack("{ss so so}", "severity", severity_names[severity], "text",
                                    json_text(text), "advice", json_text(advice)));
}

void status_withhold(json_t *status, const char *gist)
{
    json_t *problems = json_object_get(status, "problems");
    json_object_set_new(json_array_get(problems, json_array_size(problems) - 1), "gist",
                        json_string(gist));
}

void status_fit_to_reader(json_t *status, bool may_read)
{
    JSON_EACH(problem, json_object_get(status, "problems")) {
        json_t *gist = json_object_get(problem, "gist");
        if (gist && !may_read)
            json_object_update_new(
                problem, json_pack("{sO ss}", "text", gist, "advice",
                                   "for the details, ask as root on a member, or with a token"));
        json_object_del(problem, "gist");
    }
    json_object_set_new(status, "may_read", json_boolean(may_read));
}

const char *status_health(const json_t *status)
{
    enum severity worst = SEVERITY_NOTICE;
    JSON_EACH(problem, json_object_get(status, "problems")) {
        for (enum severity severity = worst; severity <= SEVERITY_CRITICAL; severity++)
            if (text_equal(json_get_text(problem, "severity"), severity_names[severity]))
                worst = severity;
    }
    return worst == SEVERITY_NOTICE ? "ok" : severity_names[worst];
}
