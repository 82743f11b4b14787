#include "smwarden/preload/color.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OWN_SL "SMWARDEN_SL"
#define OWN_MASK "SMWARDEN_SL_MASK"
#define OWN_TOS "SMWARDEN_TOS"
#define OWN_PRIORITY "SMWARDEN_PRIORITY"
#define REPLACED_SL "SMWARDEN_SL_REPLACED"
#define UCX_WARNING "UCX_WARN_UNUSED_ENV_VARS"

enum {
    WHOLE = 15,
    LAST_PRIORITY = 7
};

static const char *const sl_names[] = {"NCCL_IB_SL",
                                       "UCX_IB_SL",
                                       "NVSHMEM_IB_SL",
                                       "OMPI_MCA_btl_openib_ib_service_level",
                                       "MV2_DEFAULT_SERVICE_LEVEL",
                                       "MVP_DEFAULT_SERVICE_LEVEL",
                                       "PSM3_NIC_SL",
                                       NULL};
static const char *const tos_names[] = {
    "NCCL_IB_TC",           "NCCL_IB_FIFO_TC",          "NCCL_GIN_IB_TC",
    "UCX_IB_TRAFFIC_CLASS", "NVSHMEM_IB_TRAFFIC_CLASS", NULL};
/* In UCX a setting that names a transport beats the general one, even from a ucx.conf, and the
 * environment beats that file only name for name. */
static const char *const ucx_transports[] = {"RC_MLX5",  "DC_MLX5",  "UD_MLX5", "GGA_MLX5",
                                             "RC_VERBS", "UD_VERBS", NULL};

struct changer {
    const struct color *color;
    char **const *environment; /* `change` may move the array */
    color_variable_fn *change;
    void *context;
};

static const char *value_in(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

static int read_number(const char *text, int limit, int otherwise)
{
    char *end;
    long number = text ? strtol(text, &end, 0) : -1;
    return number >= 0 && number <= limit && end != text && !*end ? (int)number : otherwise;
}

bool color_from_environment(struct color *color)
{
    *color = (struct color){read_number(getenv(OWN_SL), WHOLE, -1),
                            read_number(getenv(OWN_MASK), WHOLE, WHOLE),
                            read_number(getenv(OWN_TOS), 255, -1),
                            read_number(getenv(OWN_PRIORITY), LAST_PRIORITY, -1)};
    return color->sl >= 0;
}

int color_replaced_sl(void)
{
    return read_number(getenv(REPLACED_SL), WHOLE, -1);
}

static void set_number(const struct changer *changer, const char *name, int number)
{
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    changer->change(name, number < 0 ? NULL : text, changer->context);
}

static int sl_in(const struct changer *changer, const char *name, int otherwise)
{
    return read_number(value_in(*changer->environment, name), WHOLE, otherwise);
}

static void set_sl(const struct changer *changer, const char *name, int otherwise)
{
    set_number(changer, name, color_sl(changer->color, sl_in(changer, name, otherwise)));
}

static bool listed(const char *const *names, const char *name)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

static bool is_of_transport(const char *name)
{
    for (const char *const *transport = ucx_transports; *transport; transport++)
        if (strncmp(name + strlen("UCX_"), *transport, strlen(*transport)) == 0)
            return true;
    return false;
}

static void set_transport(const struct changer *changer, const char *transport)
{
    const struct color *color = changer->color;
    char name[64];
    char *setting = name + snprintf(name, sizeof name, "UCX_%s_", transport);
    stpcpy(setting, "SL");
    set_sl(changer, name, sl_in(changer, "UCX_IB_SL", 0));
    int sl = color_sl(color, sl_in(changer, name, sl_in(changer, "UCX_IB_SL", 0)));
    stpcpy(setting, "REVERSE_SL");
    set_sl(changer, name, sl);
    stpcpy(setting, "TRAFFIC_CLASS");
    if (color->tos >= 0)
        set_number(changer, name, color->tos);
    /* Any other value fails the job if the class's SL does not suit it. */
    stpcpy(setting, "AR_ENABLE");
    if (strstr(transport, "MLX5"))
        changer->change(name, "auto", changer->context);
}

/* For the transports that are not listed here. */
static void clear_if_override(const struct changer *changer, const char *name)
{
    const struct color *color = changer->color;
    if (strncmp(name, "UCX_", 4) != 0 || listed(sl_names, name) || listed(tos_names, name) ||
        is_of_transport(name))
        return;
    bool is_sl = fnmatch("*_SL", name, 0) == 0;
    if (is_sl && color->sl_mask != WHOLE)
        set_sl(changer, name, 0);
    else if (is_sl || fnmatch("*_AR_ENABLE", name, 0) == 0 ||
             (color->tos >= 0 && fnmatch("*_TRAFFIC_CLASS", name, 0) == 0))
        changer->change(name, NULL, changer->context);
}

static void clear_overrides(const struct changer *changer)
{
    static const char identifier[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    size_t count = 0;
    while (*changer->environment && (*changer->environment)[count])
        count++;
    /* Backwards, because unsetting moves the later entries up. */
    while (count-- > 0) {
        const char *entry = (*changer->environment)[count];
        char name[128];
        size_t length = entry ? strspn(entry, identifier) : 0;
        if (!length || length >= sizeof name || entry[length] != '=')
            continue;
        memcpy(name, entry, length);
        name[length] = '\0';
        clear_if_override(changer, name);
    }
}

/* A variable serves all ports, so only the library can give an Ethernet port the job's SL back. */
static void remember_replaced(const struct changer *changer)
{
    const struct color *color = changer->color;
    int asked = sl_in(changer, "NCCL_IB_SL", -1);
    if (color->priority < 0 && asked >= 0 && asked != color_sl(color, asked) &&
        asked != sl_in(changer, OWN_SL, -1))
        set_number(changer, REPLACED_SL, asked);
}

static void set_libraries(const struct changer *changer)
{
    const struct color *color = changer->color;
    for (const char *const *name = sl_names; *name; name++)
        set_sl(changer, *name, 0);
    for (const char *const *name = tos_names; color->tos >= 0 && *name; name++)
        set_number(changer, *name, color->tos);
    for (const char *const *transport = ucx_transports; *transport; transport++)
        set_transport(changer, *transport);
    /* No job uses every transport, and UCX would name the others in each process. */
    if (!value_in(*changer->environment, UCX_WARNING))
        changer->change(UCX_WARNING, "n", changer->context);
    if (color->sl_mask == WHOLE) {
        /* If this is unset, NCCL looks for a plugin by its usual name. */
        changer->change("NCCL_ENV_PLUGIN", "none", changer->context);
        changer->change("OMPI_MCA_btl_openib_ib_path_record_service_level", NULL, changer->context);
    }
    clear_overrides(changer);
}

void color_variables_in(char **const *environment, const struct color *color,
                        color_variable_fn *change, void *context)
{
    const struct changer changer = {color, environment, change, context};
    if (color)
        remember_replaced(&changer);
    set_number(&changer, OWN_SL, color ? color->sl : -1);
    set_number(&changer, OWN_MASK, color ? color->sl_mask : -1);
    set_number(&changer, OWN_TOS, color ? color->tos : -1);
    set_number(&changer, OWN_PRIORITY, color ? color->priority : -1);
    if (color)
        set_libraries(&changer);
}

void color_variables(const struct color *color, color_variable_fn *change, void *context)
{
    color_variables_in(&environ, color, change, context);
}

void color_set_variable(const char *name, const char *value, void *unused)
{
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

char *color_preload_list(const char *library, bool wanted)
{
    return color_preload_list_from(getenv("LD_PRELOAD") ?: "", library, wanted);
}

char *color_preload_list_from(const char *before, const char *library, bool wanted)
{
    char *others = strdup(before);
    char *list = others ? calloc(strlen(before) + strlen(library) + 2, 1) : NULL, *end = list;
    for (char *rest = others, *other; list && (other = strsep(&rest, " :\r\n"));)
        if (*other && strcmp(basename(other), COLOR_LIBRARY) != 0 && strcmp(other, library) != 0)
            end = stpcpy(stpcpy(end, end > list ? ":" : ""), other);
    /* Last, because sanitizers insist on being first. */
    if (list && wanted)
        stpcpy(stpcpy(end, end > list ? ":" : ""), library);
    free(others);
    return list;
}
