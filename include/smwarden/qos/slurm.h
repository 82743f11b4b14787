/* Slurm's jobs, from squeue. No hook is told a job's GPU count, and the output of scontrol and of
 * --json changes with every release or holds text that users choose. */
#pragma once

#include "smwarden/base/json.h"

#define SLURM_SOURCE "slurm"

/* For squeue --Format. */
#define SLURM_SQUEUE_FORMAT                                                             \
    "JobID:|,Partition:|,QOS:|,Account:|,NumNodes:|,NumTasks:|,Sockets:|,tres-alloc:|," \
    "tres-per-job:|,tres-per-node:|,tres-per-socket:|,tres-per-task:|,NodeList:|"

/* An array of reports for job_from_request, one for each line that has nodes. Changes `output`. */
json_t *slurm_read_jobs(char *output, const char *source, struct error *error);
