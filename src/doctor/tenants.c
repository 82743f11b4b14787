#include "smwarden/doctor/doctor.h"
#include "smwarden/opensm/site.h"

/* A partition that every adapter is in keeps nobody apart. */
static bool has_tenants(const struct partitions *partitions)
{
    LIST_EACH(definition, &partitions->definitions)
        LIST_EACH(member, &definition->members)
            if (definition->pkey != DEFAULT_PKEY && member->set == PORTS_ONE)
                return true;
    return false;
}

static bool is_open_to_strangers(const struct partitions *partitions)
{
    const struct partition_port stranger = {UINT64_MAX, PORTS_ADAPTERS};
    uint8_t level;
    partitions_predict(partitions, DEFAULT_PKEY, &(struct partition_fabric){&stranger, 1}, &level);
    return level & MEMBER_FULL;
}

static void check_keys(const struct opensm_options *options, json_t *findings)
{
    static const char *const keys[][2] = {
        {"sm_key", "start an SM that the members hand the fabric over to"},
        {"sa_key", "read every tenant's paths and groups, and act in another's name"}};
    bool has_m_key = opensm_options_number(options, "m_key", 0) ||
                     opensm_options_flag(options, "m_key_per_port", false);
    if (!has_m_key)
        doctor_add(findings, DOCTOR_WARNING, "tenants",
                   "set a random m_key, and m_key_protection_level 2, in opensm.conf",
                   "there is no M_Key, so root on any host can give itself any tenant's P_Key");
    else if (opensm_options_number(options, "m_key_protection_level", 0) == 0)
        doctor_add(findings, DOCTOR_WARNING, "tenants",
                   "set m_key_protection_level 2 in opensm.conf",
                   "at m_key_protection_level 0, root on any host can read the M_Key, and then "
                   "give itself any tenant's P_Key");
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (opensm_options_number(options, keys[i][0], 1) == 1)
            doctor_add(findings, DOCTOR_WARNING, "tenants",
                       "set it to a random number in opensm.conf",
                       "%s is OpenSM's default, with which root on any host can %s", keys[i][0],
                       keys[i][1]);
}

void doctor_check_tenants(const struct site_files *files, json_t *findings)
{
    size_t before = json_array_size(findings);
    if (!has_tenants(&files->partitions))
        return;
    check_keys(&files->options, findings);
    if (is_open_to_strangers(&files->partitions))
        doctor_add(findings, DOCTOR_WARNING, "tenants",
                   "in the partitions file, write: Default=0x7fff, ipoib : ALL=limited, SELF=full;",
                   "a host that is in no tenant is a full member of the default partition, and can "
                   "reach every tenant's hosts");
    if (json_array_size(findings) == before)
        doctor_add(findings, DOCTOR_OK, "tenants", NULL, "tenants rest on the site's own keys");
}
