/* Prints docs/reference/http.md from the daemon's routes. */
#include "smwarden/api/api.h"

#include <stdio.h>

static const char *const introduction =
    "# HTTP routes\n\n"
    "<!-- Made from the code by `make docs`. -->\n\n"
    "Every member serves these on its address and on its control socket, and lists them at\n"
    "`/v1/routes`. Bodies and answers are JSON unless the route says otherwise, and a refusal is\n"
    "`{\"error\": \"...\"}`. An order that takes a while answers 202 with a task, which\n"
    "`/v1/tasks/ID` follows. A path that ends in `/` takes a name after it.\n\n"
    "| Access | Who may ask |\n|---|---|\n"
    "| open | Anybody |\n"
    "| read | A read token. With `api.open_reads`, anybody |\n"
    "| jobs | A job token, for the jobs of its own source |\n"
    "| admin | An admin token, or the control socket. These also allow the two above |\n"
    "| host | As for jobs, or the agent of the host concerned |\n"
    "| peer | Whoever has something sealed or signed with the cluster key |\n\n"
    "A member passes the routes marked *leader* on to the leader, and answers 503 if it cannot.\n"
    "A token goes in `Authorization: Bearer`, over HTTPS; see "
    "[security.md](../guide/security.md).\n"
    "Without read access, open routes leave out whatever could name a job or a tenant.\n\n"
    "| Route | Access | |\n|---|---|---|";

static int compare_routes(const void *a, const void *b)
{
    const json_t *x = *(json_t *const *)a, *y = *(json_t *const *)b;
    return strcmp(json_get_text(x, "path"), json_get_text(y, "path"))
               ?: strcmp(json_get_text(x, "method"), json_get_text(y, "method"));
}

int main(void)
{
    json_auto_t *routes = api_routes();
    LIST(json_t *) sorted = {0};
    JSON_EACH(route, routes)
        *LIST_ADD(&sorted) = route;
    LIST_SORT(&sorted, compare_routes);
    puts(introduction);
    LIST_EACH(route, &sorted)
        printf("| `%s %s` | %s%s | %s |\n", json_get_text(*route, "method"),
               json_get_text(*route, "path"), json_get_text(*route, "access"),
               json_get_bool(*route, "on_leader") ? ", *leader*" : "",
               json_get_text(*route, "summary"));
    free(sorted.items);
    return 0;
}
