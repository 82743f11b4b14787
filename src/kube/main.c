/* smwarden-kube: between the members' HTTP API and Kubernetes. See docs/reference/smwarden-kube.md.
 */
#include "parts.h"
#include "smwarden/base/log.h"
#include "smwarden/kube/apiserver.h"

#include <signal.h>

enum {
    EXIT_USAGE = 2
};

static bool start(struct kube *kube, struct error *error)
{
    const struct kube_options *options = &kube->options;
    if (sd_event_new(&kube->loop) < 0)
        return FAIL(error, "cannot create an event loop");
    signal(SIGPIPE, SIG_IGN);
    loop_watch_signal(kube->loop, SIGTERM, NULL, NULL);
    loop_watch_signal(kube->loop, SIGINT, NULL, NULL);
    kube->http = http_client_new(kube->loop);
    kube->problems = json_object();
    if (!apiserver_start(kube, error) || !kube_health_start(kube, error))
        return false;
    placement_start(kube);
    if (options->jobs)
        jobs_start(kube);
    return !options->webhook_listen || webhook_start(kube, error);
}

int main(int argc, char **argv)
{
    static struct kube kube;
    struct error error;
    bool understood = kube_options_parse(argc, argv, &kube.options, &error);
    if (!understood || !start(&kube, &error)) {
        fprintf(stderr, "smwarden-kube: %s\n", error.text);
        return understood ? EXIT_FAILURE : EXIT_USAGE;
    }
    log_info("smwarden-kube " SMWARDEN_VERSION " started, with the API server at %s",
             kube.options.api_server);
    return sd_event_loop(kube.loop) < 0;
}
