/* A site's files as separate settings, so that two changes of one line can be told apart. Each is a
 * member of a JSON object, under the words that name it for an operator. */
#include "smwarden/opensm/site.h"

static void set(json_t *settings, const char *name, const char *value)
{
    json_object_set_new_nocheck(settings, name, json_string_nocheck(value));
}

static void add_options(json_t *settings, const char *text)
{
    AUTO_OPTIONS struct opensm_options options = {0};
    opensm_options_parse(&options, text ?: "");
    LIST_EACH(option, &options.list) {
        AUTO_FREE char *name = xasprintf("the option %s", option->name);
        if (!site_option_is_local(option->name))
            set(settings, name, option->value);
    }
}

/* A line may come several times. Cuts `text` up. */
static void add_lines(json_t *settings, const char *file, char *text)
{
    for (char *line; (line = text_next_line(&text));) {
        AUTO_FREE char *name = xasprintf("the line '%s' of %s", line, file);
        json_object_set_new_nocheck(settings, name, json_integer(json_get_int(settings, name) + 1));
    }
}

static void add_definition(json_t *settings, const struct partitions *partitions,
                           const struct definition *definition)
{
    struct short_text title = partitions_title(partitions, definition->pkey);
    AUTO_FREE char *name = xasprintf("the partition %s", title.text),
                   *flags = xstrdup(buf_text(&definition->flags)),
                   *groups = site_essence(definition->group_lines.data);
    set(settings, name, "");
    for (char *rest = flags, *flag; (flag = strsep(&rest, ","));) {
        AUTO_FREE char *words = xasprintf("the flag %s of %s", flag, title.text);
        if (*flag)
            set(settings, words, "");
    }
    add_lines(settings, title.text, groups);
    LIST_EACH(member, &definition->members) {
        AUTO_FREE char *who = xasprintf("the membership of %s in %s",
                                        member->set == PORTS_ONE ? text_guid(member->guid).text
                                                                 : port_set_names[member->set],
                                        title.text);
        set(settings, who, membership_names[member->level]);
    }
}

static json_t *settings_of(const struct site *site)
{
    json_t *settings = json_object();
    AUTO_PARTITIONS struct partitions partitions;
    AUTO_FREE char *policy = site_essence(site->texts[SITE_QOS_POLICY]);
    partitions_parse("", site->texts[SITE_PARTITIONS], &partitions, NULL);
    LIST_EACH(definition, &partitions.definitions)
        add_definition(settings, &partitions, definition);
    add_options(settings, site->texts[SITE_OPTIONS]);
    add_lines(settings, "the QoS policy", policy);
    LIST_EACH(file, &site->named) {
        AUTO_FREE char *lines = site_named_essence(file->text);
        add_lines(settings, file->option, lines);
    }
    return settings;
}

static bool agree(const json_t *a, const json_t *b, const char *name)
{
    const json_t *one = json_object_get(a, name), *other = json_object_get(b, name);
    return one == other || json_equal(one, other);
}

bool site_undoes(const struct site *base, const struct site *now, const struct site *next,
                 bool only_if_kept, struct error *what)
{
    json_auto_t *old = settings_of(base), *in_force = settings_of(now), *wanted = settings_of(next),
                *all = json_copy(in_force);
    const char *name;
    json_t *value;
    json_object_update_missing(all, old);
    json_object_foreach(all, name, value) {
        if (agree(old, in_force, name) || agree(wanted, in_force, name) ||
            (only_if_kept && !agree(wanted, old, name)))
            continue;
        error_set(what, "%.200s", name);
        return true;
    }
    return false;
}
