/* Inside the config module: YAML into fields, by the option table. */
#pragma once

#include "smwarden/config/config.h"

bool config_read_yaml(struct config *config, const char *text, struct error *error);
/* Parses one scalar into `field`. The error names no file, line or key. */
bool config_set_scalar(struct config *config, const struct option_spec *option, const char *text,
                       void *field, struct error *error);
