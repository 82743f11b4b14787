/* The width and speed of a link. */
#pragma once

#include "smwarden/base/text.h"

enum topo_speed {
    TOPO_SPEED_UNKNOWN,
    TOPO_SDR,
    TOPO_DDR,
    TOPO_QDR,
    TOPO_FDR10,
    TOPO_FDR,
    TOPO_EDR,
    TOPO_HDR,
    TOPO_NDR,
    TOPO_XDR,
};

struct topo_rate {
    uint8_t width; /* lanes; 0 if unknown */
    uint8_t speed; /* enum topo_speed */
};

/* Reads "4xNDR" or "4x NDR" from the start of `text`. A part it does not know is left unknown. */
struct topo_rate topo_rate_parse(const char *text);
/* "4xNDR", with '?' for an unknown part. */
struct short_text topo_rate_text(struct topo_rate rate);
/* Data in one direction, in Mb/s; 0 if unknown. */
int64_t topo_rate_mbps(struct topo_rate rate);
/* Whether `rate` is known to be narrower or slower than `other`. */
bool topo_rate_below(struct topo_rate rate, struct topo_rate other);
/* The lower width and the lower speed, of those that are known. */
struct topo_rate topo_rate_lower(struct topo_rate a, struct topo_rate b);
struct topo_rate topo_rate_higher(struct topo_rate a, struct topo_rate b);
