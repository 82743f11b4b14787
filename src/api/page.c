/* The status page. It is the same for everybody: its script fetches all data from the API. */
#include "smwarden/supervisor/request.h"

#include "smwarden/net/key.h"

/* The label is global, because link-time optimization may put its users in another object. */
#define EMBED(name, file)                                               \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ":\n"      \
            ".incbin \"src/api/page/" file "\"\n.byte 0\n.popsection"); \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */

EMBED(page_html, "page.html");
EMBED(page_style, "page.css");
EMBED(page_dom, "dom.js");
EMBED(page_access, "access.js");
EMBED(page_picture, "fabric.js");
EMBED(page_search, "search.js");
EMBED(page_links, "links.js");
EMBED(page_status, "status.js");

/* The nonce lets the browser run this script and no other, should markup ever slip in. */
static void get_page(void *state, struct request *request)
{
    AUTO_FREE char *nonce = xasprintf("%016" PRIx64 "%016" PRIx64, random_u64(), random_u64());
    AUTO_FREE char *script = xasprintf("%s%s%s%s%s%s", page_dom, page_access, page_picture,
                                       page_search, page_links, page_status);
    AUTO_FREE char *marked = text_replace(page_html, "{nonce}", nonce);
    AUTO_FREE char *styled = text_replace(marked, "{style}", page_style);
    AUTO_FREE char *page = text_replace(styled, "{script}", script);
    reply(request, 200, "text/html; charset=utf-8", page, strlen(page));
}

ROUTES(NULL, {"GET", "/", ACCESS_OPEN, get_page, "The status page."});
