/* The links' JSON, in words. */
#pragma once

#include "cli.h"

void link_print_list(const struct cli *cli, const json_t *list);
void link_print(const struct cli *cli, const json_t *link);
/* Nothing if `link` has no routes. */
void link_print_routes(const json_t *link);
/* "leaf01/3 (panel 1/2/1)", for an object with `port`. The caller frees it. */
char *cli_name_port(const json_t *end, const char *name_key);
