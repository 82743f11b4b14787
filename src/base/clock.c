#include "smwarden/base/clock.h"

#include <stdio.h>
#include <time.h>

static int64_t read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t clock_us(void)
{
    return read_us(CLOCK_BOOTTIME) + 1000;
}

int64_t clock_ms(void)
{
    return clock_us() / 1000;
}

int64_t clock_wall_ms(void)
{
    return read_us(CLOCK_REALTIME) / 1000;
}

int64_t clock_to_wall(int64_t monotonic_ms)
{
    return clock_wall_ms() - (clock_ms() - monotonic_ms);
}

struct short_text clock_format(int64_t wall_ms)
{
    struct short_text out;
    time_t seconds = wall_ms / 1000;
    struct tm utc = {0};
    gmtime_r(&seconds, &utc);
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(out.text + length, sizeof out.text - length, ".%03dZ", (int)(wall_ms % 1000));
    return out;
}

void clock_sleep_ms(int64_t ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (ms > 0 && nanosleep(&left, &left) != 0)
        continue;
}
