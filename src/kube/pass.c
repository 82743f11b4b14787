#include "pass.h"

#include "smwarden/base/log.h"
#include "smwarden/kube/object.h"

enum {
    LONGEST_PAUSE_MS = 30000,
    NOT_FOUND = 404,
    CONFLICT = 409
};

struct write {
    struct pass *pass;
    struct mirror *mirror;
};

static void conclude(struct pass *pass)
{
    if (pass->written)
        log_info("%s: wrote %s", pass->part, text_count(pass->written, "object").text);
    if (pass->failed)
        kube_failing(pass->kube, pass->part, "%s failed; the last: %s",
                     text_count(pass->failed, "write").text, pass->failure.text);
    else
        kube_working(pass->kube, pass->part);
    int64_t least = pass->failed ? KUBE_RETRY_MS : pass->outdated ? KUBE_GATHER_MS : 0;
    pass->pause_ms = least ? MIN(MAX(2 * pass->pause_ms, least), LONGEST_PAUSE_MS) : 0;
    if (least || pass->again)
        pass_request(pass);
}

static void run(void *context)
{
    struct pass *pass = context;
    pass->written = pass->failed = 0;
    pass->again = pass->outdated = false;
    pass->compare(pass->context);
    if (!pass->unanswered)
        conclude(pass);
}

void pass_start(struct pass *pass)
{
    pass->timer = timer_new(pass->kube->loop, run, pass);
}

void pass_request(struct pass *pass)
{
    if (pass->unanswered)
        pass->again = true;
    else if (pass->timer)
        timer_start_by(pass->timer, MAX(pass->pause_ms, KUBE_GATHER_MS));
}

static void on_written(struct http_result *result, void *context)
{
    AUTO_FREE struct write *write = context;
    struct pass *pass = write->pass;
    if (result->status / 100 == 2) {
        json_auto_t *object =
            write->mirror ? object_parse(result->body.data, result->body.size, NULL) : NULL;
        if (object)
            mirror_update(write->mirror, object);
        pass->written++;
    } else if (write->mirror && (result->status == NOT_FOUND || result->status == CONFLICT)) {
        pass->outdated = true;
    } else {
        pass->failure = kube_failure(result);
        pass->failed++;
    }
    if (!--pass->unanswered)
        conclude(pass);
}

void pass_write(struct pass *pass, const struct api_request *request, struct mirror *mirror)
{
    struct write write = {pass, mirror};
    pass->unanswered++;
    apiserver_send(pass->kube, request, on_written, xmemdup(&write, sizeof write));
}
