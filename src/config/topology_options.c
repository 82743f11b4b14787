#include "smwarden/config/config.h"

const struct option_spec topology_options[] = {
    {"topology.settle", OPTION_DURATION, offsetof(struct config, topology.settle), "15s",
     .max = 3600000, .help = "Sweeps within this time of each other lead to one discovery."},
    {0},
};

bool topology_config_check(const struct config *config, struct error *error)
{
    return true;
}
