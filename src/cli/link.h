/* The links' JSON, in words. */
#pragma once

#include "cli.h"

/* As cli_request, with time for a walk. */
json_t *link_ask(struct cli *cli, const char *method, const char *path, json_t *body,
                 struct error *error);

void link_print(const struct cli *cli, const json_t *link);
/* Nothing if `link` has no routes. */
void link_print_routes(const json_t *link);
void link_print_advice(const struct cli *cli, const json_t *link);
void link_print_field(const char *label, const char *format, ...) PRINTF_LIKE(2);
enum tone link_tone(const char *verdict);
/* Its name, with the labels of the front panels. The caller frees it. */
char *link_title(const json_t *link);
/* "leaf01/3 (panel 1/2/1)", for an object with `port`. The caller frees it. */
char *cli_name_port(const json_t *end, const char *name_key);

/* Adds the cells for what one end of a link sends. */
#define LINK_HOP_HEADINGS "FROM,TO,RATE,WAIT,TRAFFIC,DISCARDS,VERDICT,NOTE"
void link_add_hop(struct cli_table *table, const json_t *link, int sender);
