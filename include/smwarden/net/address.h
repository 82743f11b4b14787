/* "host:port" and "[ipv6]:port". */
#pragma once

#include "smwarden/base/error.h"

#include <sys/socket.h>

struct address {
    struct sockaddr_storage storage;
    socklen_t size;
};

/* Checks the form only. `host` comes without brackets, and empty for ":port". */
bool address_split(const char *text, char host[256], uint16_t *port, struct error *error);
/* Asks the resolver where the host is a name, and so may block. */
bool address_resolve(const char *text, struct address *address, struct error *error);
/* Whether the address is one of this host's. May block too. */
bool address_is_local(const char *text);
/* A non-blocking socket of `type` bound to the address, and listening if it is a stream; or -1. */
int address_bind(const char *text, int type, struct error *error);
/* A listening Unix socket at `path`, for its owner alone, in place of any old one; or -1. */
int address_listen_unix(const char *path, struct error *error);
