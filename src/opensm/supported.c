/* This node's OpenSM files, judged against the cluster that is to run them. */
#include "smwarden/opensm/site.h"

static bool lists_guid(const char *list, uint64_t guid)
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *word; (word = strsep(&rest, ", \t"));)
        if (strtoull(word, NULL, 0) == guid)
            return true;
    return false;
}

static bool check_allowed_sms(const struct config *config, const char *list, struct error *error)
{
    if (!list || config->members.count == 1)
        return true;
    LIST_EACH(member, &config->members)
        if (!lists_guid(list, member->port_guid))
            return FAIL(error,
                        "allowed_sm_guids lacks " GUID_FORMAT ", the port of %s. The other members "
                        "would ignore its OpenSM, and two would be master; list every member",
                        member->port_guid, member->name);
    return true;
}

static bool check_supported(const struct config *config, const char *text, struct error *error)
{
    AUTO_OPTIONS struct opensm_options options = {0};
    opensm_options_parse(&options, text);
    if (strchr(opensm_options_get(&options, "guid") ?: "", ','))
        return FAIL(error, "guid names several ports, but a member's OpenSM runs on one: its "
                           "port_guid. Remove the line to go on with that port alone");
    return check_allowed_sms(config, opensm_options_get(&options, "allowed_sm_guids"), error);
}

bool site_read_own(const struct config *config, const struct opensm_build *build, struct site *site,
                   struct error *error)
{
    return site_read(config->opensm.config, build, site, error) &&
           (check_supported(config, site->texts[SITE_OPTIONS], error) ||
            FAIL(error, "%s: %s", config->opensm.config ?: site_file_name(SITE_OPTIONS),
                 error ? error->text : ""));
}

bool site_read_offline(const struct config *config, struct site *site,
                       struct opensm_options *options, struct error *error)
{
    AUTO_BUILD struct opensm_build build = {0};
    opensm_build_read(config, &build);
    bool sound = site_read_own(config, &build, site, error);
    if (options)
        opensm_build_options(&build, site->texts[SITE_OPTIONS], options);
    return sound;
}

struct site_files *site_make_files(const struct config *config, struct site *site)
{
    struct opensm_build build = {0};
    opensm_build_read(config, &build);
    return site_files_new(site, &build);
}

struct site_files *site_files_read(const struct config *config, struct error *error)
{
    struct opensm_build build = {0};
    struct site site = {0};
    opensm_build_read(config, &build);
    bool sound = site_read_own(config, &build, &site, error);
    struct site_files *files = site_files_new(&site, &build);
    files->unusable = !sound;
    return files;
}
