/* The hosts in a job's story. */
#pragma once

#include "smwarden/base/hostlist.h"
#include "smwarden/qos/job_story.h"

void job_read_keys(const char *text, struct hostlist *hosts);
/* Those of `hosts` whose keys are among `others`, or else those that are not. */
json_t *job_select_hosts(const struct hostlist *hosts, const struct hostlist *others, bool among);
