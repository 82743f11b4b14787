#include "reader.h"

#include "smwarden/net/address.h"

#include <strings.h>

static bool set_int(const struct option_spec *option, const char *text, int *field,
                    struct error *error)
{
    uint64_t magnitude;
    bool negative = *text == '-';
    bool parsed = text_to_u64(text + negative, &magnitude) && magnitude <= INT32_MAX;
    int64_t value = !parsed ? 0 : negative ? -(int64_t)magnitude : (int64_t)magnitude;
    if (!parsed || value < option->min || value > option->max)
        return FAIL(error, "'%s' is not a whole number from %" PRId64 " to %" PRId64, text,
                    option->min, option->max);
    *field = (int)value;
    return true;
}

static bool set_bool(const char *text, bool *field, struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *field = i % 2;
            return true;
        }
    }
    return FAIL(error, "'%s' is neither true nor false", text);
}

static bool set_toggle(const char *text, enum config_toggle *field, struct error *error)
{
    bool on = false, automatic = strcasecmp(text, "auto") == 0;
    if (!automatic && !set_bool(text, &on, NULL))
        return FAIL(error, "'%s' is not one of: auto, true, false", text);
    *field = automatic ? TOGGLE_AUTO : on ? TOGGLE_TRUE : TOGGLE_FALSE;
    return true;
}

static bool set_duration(const struct option_spec *option, const char *text, int64_t *field,
                         struct error *error)
{
    if (!text_to_duration(text, field))
        return FAIL(error, "'%s' is not a duration; give a unit, as in 500ms, 60s or 10m", text);
    if (*field < option->min || *field > option->max)
        return FAIL(error, "'%s' is not from %s to %s", text, text_duration(option->min).text,
                    text_duration(option->max).text);
    return true;
}

static bool set_choice(const struct option_spec *option, const char *text, int *field,
                       struct error *error)
{
    AUTO_BUF struct buf known = {0};
    for (int i = 0; option->choices[i]; i++) {
        if (strcasecmp(text, option->choices[i]) == 0) {
            *field = i;
            return true;
        }
        buf_printf(&known, "%s%s", i ? ", " : "", option->choices[i]);
    }
    return FAIL(error, "'%s' is not one of: %s", text, buf_text(&known));
}

/* A relative path starts at the file's directory, so that it means the same to every program. */
static bool set_path(struct config *config, const char *text, const char **field,
                     struct error *error)
{
    if (!*text || strlen(text) > 800 || strpbrk(text, "\n\r#"))
        return FAIL(error, "a path must be 1 to 800 characters, with no line break or '#'");
    int directory = *text == '/' ? 0 : (int)(strrchr(config->path, '/') - config->path + 1);
    *field = config_own(config, xasprintf("%.*s%s", directory, config->path, text));
    *LIST_ADD(&config->paths) = field;
    return true;
}

static bool check_text(const struct option_spec *option, const char *text, struct error *error)
{
    char host[256];
    uint16_t port;
    if (option->type == OPTION_ADDRESS)
        return address_split(text, host, &port, error);
    if (option->type == OPTION_NAME && !text_is_name(text, option->max))
        return FAIL(error,
                    "'%s' is not a name: use 1 to %" PRId64 " letters, digits, '.', '_' and '-'",
                    text, option->max);
    return true;
}

bool config_set_scalar(struct config *config, const struct option_spec *option, const char *text,
                       void *field, struct error *error)
{
    switch (option->type) {
    case OPTION_INT:
        return set_int(option, text, field, error);
    case OPTION_BOOL:
        return set_bool(text, field, error);
    case OPTION_TOGGLE:
        return set_toggle(text, field, error);
    case OPTION_DURATION:
        return set_duration(option, text, field, error);
    case OPTION_CHOICE:
        return set_choice(option, text, field, error);
    case OPTION_PATH:
        return set_path(config, text, field, error);
    case OPTION_GUID:
        return text_to_guid(text, field) ||
               FAIL(error, "'%s' is not a GUID: 16 hexadecimal digits, as ibstat -p prints them",
                    text);
    default:
        *(const char **)field = config_own(config, xstrdup(text));
        return check_text(option, text, error);
    }
}
