#include "smwarden/topology/rate.h"

#include <stdio.h>
#include <strings.h>

static const struct {
    const char *name;
    int lane_mbps;
} speeds[] = {
    [TOPO_SPEED_UNKNOWN] = {"?", 0}, [TOPO_SDR] = {"SDR", 2000},      [TOPO_DDR] = {"DDR", 4000},
    [TOPO_QDR] = {"QDR", 8000},      [TOPO_FDR10] = {"FDR10", 10000}, [TOPO_FDR] = {"FDR", 13636},
    [TOPO_EDR] = {"EDR", 25000},     [TOPO_HDR] = {"HDR", 50000},     [TOPO_NDR] = {"NDR", 100000},
    [TOPO_XDR] = {"XDR", 200000},
};

struct topo_rate topo_rate_parse(const char *text)
{
    struct topo_rate rate = {0};
    unsigned long width = strtoul(text, NULL, 10);
    if (width == 1 || width == 2 || width == 4 || width == 8 || width == 12)
        rate.width = (uint8_t)width;
    text += strspn(text, "0123456789?");
    text += strspn(text, "xX") > 0;
    text += strspn(text, " ");
    size_t length = strcspn(text, " ");
    for (size_t i = 0; i < ARRAY_LEN(speeds); i++)
        if (strlen(speeds[i].name) == length && strncasecmp(text, speeds[i].name, length) == 0)
            rate.speed = (uint8_t)i;
    return rate;
}

struct short_text topo_rate_text(struct topo_rate rate)
{
    struct short_text out;
    if (rate.width)
        snprintf(out.text, sizeof(out.text), "%dx%s", rate.width, speeds[rate.speed].name);
    else
        snprintf(out.text, sizeof(out.text), "?x%s", speeds[rate.speed].name);
    return out;
}

int64_t topo_rate_mbps(struct topo_rate rate)
{
    return (int64_t)rate.width * speeds[rate.speed].lane_mbps;
}

bool topo_rate_below(struct topo_rate rate, struct topo_rate other)
{
    return (rate.width && rate.width < other.width) || (rate.speed && rate.speed < other.speed);
}

static uint8_t lower_known(uint8_t a, uint8_t b)
{
    return a && b ? MIN(a, b) : a | b;
}

struct topo_rate topo_rate_lower(struct topo_rate a, struct topo_rate b)
{
    return (struct topo_rate){lower_known(a.width, b.width), lower_known(a.speed, b.speed)};
}

struct topo_rate topo_rate_higher(struct topo_rate a, struct topo_rate b)
{
    return (struct topo_rate){MAX(a.width, b.width), MAX(a.speed, b.speed)};
}
