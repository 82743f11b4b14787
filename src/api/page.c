/* The status page. It is the same for everybody: its script fetches all data from the API. */
#include "smwarden/supervisor/request.h"

#include "smwarden/base/embed.h"
#include "smwarden/net/key.h"

#define PART(file) EMBEDDED("src/api/page/" file)

EMBED(page_html, PART("page.html"));
EMBED(page_style, PART("page.css"));
EMBED(page_script, PART("dom.js") PART("address.js") PART("access.js") PART("fabric.js")
                       PART("links.js") PART("load.js") PART("chart.js") PART("journal.js")
                           PART("views.js") PART("status.js") PART("search.js"));

/* The nonce lets the browser run this script and no other, should markup ever slip in. */
static void get_page(void *state, struct request *request)
{
    AUTO_FREE char *nonce = xasprintf("%016" PRIx64 "%016" PRIx64, random_u64(), random_u64());
    AUTO_FREE char *marked = text_replace(page_html, "{nonce}", nonce);
    AUTO_FREE char *styled = text_replace(marked, "{style}", page_style);
    AUTO_FREE char *page = text_replace(styled, "{script}", page_script);
    reply(request, 200, "text/html; charset=utf-8", page, strlen(page));
}

ROUTES(NULL, {"GET", "/", ACCESS_OPEN, get_page, "The status page."});
