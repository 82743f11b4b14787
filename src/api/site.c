/* OpenSM's files. */
#include "smwarden/supervisor/site.h"

#include "smwarden/api/api.h"

static void post_change(const struct backend *backend, struct http_request *request)
{
    json_auto_t *body = api_body(request);
    if (!body)
        return;
    const json_t *generation = json_object_get(body, "generation");
    bool dry_run = text_equal(http_path(request), "/v1/config/preview");
    struct apply_request change = {
        .dry_run = dry_run,
        .rollback = dry_run ? json_get_bool(body, "rollback")
                            : text_equal(http_path(request), "/v1/config/rollback"),
        .generation = generation ? json_integer_value(generation) : -1};
    TEXT_COPY(change.user.text, json_get_text(body, "user"));
    TEXT_COPY(change.token.text, json_get_text(body, "token"));
    if (generation && (!json_is_integer(generation) || change.generation < 0))
        http_reply_error(request, 400, "\"generation\" must be a whole number");
    else
        site_apply(supervisor_site(backend->supervisor), &change, api_reply_task, request);
}

static void post_diff(const struct backend *backend, struct http_request *request)
{
    site_compare(supervisor_site(backend->supervisor), api_reply_task, request);
}

static void reply_files(json_t *files, void *request)
{
    api_reply_large(request, files);
}

static void get_files(const struct backend *backend, struct http_request *request)
{
    site_show(supervisor_site(backend->supervisor), reply_files, request);
}

static void get_history(const struct backend *backend, struct http_request *request)
{
    http_reply_json(
        request, 200,
        json_pack("{so}", "generations", site_history(supervisor_site(backend->supervisor))));
}

ROUTE(preview_route, "POST", "/v1/config/preview", ACCESS_ADMIN, post_change,
      "What an apply would change: {rollback, generation}.");
ROUTE(apply_route, "POST", "/v1/config/apply", ACCESS_ADMIN, post_change,
      "Put this node's OpenSM files in force everywhere: {user, token}.");
ROUTE(rollback_route, "POST", "/v1/config/rollback", ACCESS_ADMIN, post_change,
      "Go back to earlier files: {generation, user, token}.");
ROUTE(diff_route, "POST", "/v1/config/diff", ACCESS_ADMIN, post_diff,
      "How this node's files differ from those in force.");
ROUTE(files_route, "GET", "/v1/config/files", ACCESS_ADMIN, get_files,
      "The files in force, in hexadecimal, keys included.");
ROUTE(history_route, "GET", "/v1/config/history", ACCESS_OPEN, get_history,
      "The generations of files that are kept.");
