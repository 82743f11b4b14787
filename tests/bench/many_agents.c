/* many_agents KEY.pub DIR ADDRESS...: the agent's real receiver and store, once for each address,
 * each with a socket and a state directory of its own. They share a keyring, so the process checks
 * a document's signature once, where real hosts would each do so at the same time. */
#include "smwarden/agent/receiver.h"
#include "smwarden/base/file.h"
#include "smwarden/base/log.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static struct keyring keyring;
    struct error error = {"usage: many_agents KEY.pub DIR ADDRESS..."};
    sd_event *loop;
    log_setup(LOG_WARNING, NULL, NULL);
    bool good = argc > 3 && sd_event_new(&loop) >= 0 && keyring_add(&keyring, argv[1], &error);
    for (int i = 3; good && i < argc; i++) {
        struct store *store = xcalloc(1, sizeof *store);
        *store = (struct store){.dir = xasprintf("%s/%s", argv[2], argv[i]), .keyring = &keyring};
        good = dir_create(store->dir, 0755, &error) && receiver_new(loop, argv[i], store, &error);
    }
    puts(good ? "ready" : error.text);
    fflush(stdout);
    return !good || sd_event_loop(loop) < 0;
}
