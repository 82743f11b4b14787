/* The core's state as status, metrics and commands show it. */
#pragma once

#include "smwarden/core/core.h"

enum role {
    ROLE_UNKNOWN,
    ROLE_MASTER,
    ROLE_STANDBY,
    ROLE_HELD,
    ROLE_DOWN,
    ROLE_FENCED,
    ROLES
};

struct member_view {
    enum role role;
    enum sm_state state;
    int priority;
    bool heard; /* true for this member itself */
    bool ready; /* a master that serves, or a standby that could take over without harm */
    unsigned unready;
    bool eligible; /* nothing keeps it from taking over, ready or not */
};

struct member_view core_view(const struct core *core, const struct evidence *evidence, int member);
/* The best-ranked standby, or NOBODY. Unless `any`, it must be ready. */
int core_successor(const struct core *core, const struct evidence *evidence, bool any);
/* The member whose supervisor leads, or NOBODY. */
int core_leader(const struct core *core, const struct evidence *evidence);

const char *role_name(enum role role);
const char *sm_state_name(enum sm_state state);
const char *cause_name(enum cause cause);
const char *presence_name(enum presence presence);
/* A few words for one bit of enum unready. */
const char *unready_text(unsigned bit);
