#include "world.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int64_t draw(struct world *world, int64_t low, int64_t high)
{
    uint64_t value = world->random += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return low + (int64_t)((value ^ value >> 31) % (uint64_t)(high - low + 1));
}

bool chance(struct world *world, int percent)
{
    return percent && draw(world, 1, 100) <= percent;
}

void trace(const struct world *world, const struct host *host, const char *format, ...)
{
    if (!world->tracing)
        return;
    va_list args;
    va_start(args, format);
    printf("%8.2f  %-4s ", (double)world->now / 1000,
           host ? world->config.members[host->index].name : "");
    vprintf(format, args);
    putchar('\n');
    va_end(args);
}

void violate(struct world *world, const char *format, ...)
{
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (!world->failed) {
        trace_hosts(world);
        trace(world, NULL, "VIOLATION %s", text);
    }
    world->failed = true;
}

bool is_linked(const struct host *host)
{
    return host->powered && host->cabled && !host->port_disabled;
}

bool are_connected(const struct world *world, const struct host *a, const struct host *b)
{
    return is_linked(a) && is_linked(b) && (!world->split || a->on_island == b->on_island);
}

void fabric_changed(struct world *world, const struct host *near)
{
    EACH_HOST(host, world) {
        if (host != near && host->opensm.state == SM_MASTER &&
            (!near || !world->split || host->on_island == near->on_island))
            host->opensm.resweep = true;
    }
}

void power_off(struct world *world, struct host *host)
{
    host->disturbed_at = world->now;
    host->powered = host->frozen = host->supervisor.running = false;
    opensm_kill(world, host);
}

static void configure(struct world *world)
{
    struct core_config *config = &world->config;
    *config = (struct core_config){.count = world->count,
                                   .master_priority = 15,
                                   .flap_limit = 3,
                                   .can_fence = chance(world, 90),
                                   .hold_timeout = draw(world, 4, 10) * 1000,
                                   .freeze_timeout = 600,
                                   .hang_timeout = 2000,
                                   .busy_timeout = 600000,
                                   .init_timeout = 60000,
                                   .flap_window = 600000};
    int lowest = (int)draw(world, 1, 15 - world->count),
        turn = (int)draw(world, 0, world->count - 1);
    for (int i = 0; i < world->count; i++) {
        snprintf(config->members[i].name, sizeof config->members[i].name, "sm%d", i + 1);
        config->members[i].priority = lowest + (i + turn) % world->count;
        config->members[i].guid = (uint64_t)draw(world, 1, 1000) * MAX_MEMBERS + i;
    }
}

void world_init(struct world *world, uint64_t seed, bool tracing)
{
    memset(world, 0, sizeof *world);
    world->seed = world->random = seed;
    world->tracing = tracing;
    world->now = 10000;
    world->sole_master = NOBODY;
    world->count = (int)draw(world, 2, MAX_MEMBERS);
    world->poll_timeout = chance(world, 50) ? 50000 : draw(world, 2000, 6000);
    world->fence_by_power = chance(world, 25);
    configure(world);
    trace(world, NULL,
          "seed %llu: hold_timeout %lld ms, OpenSM's polling timeout %lld ms, fencing %s",
          (unsigned long long)seed, (long long)world->config.hold_timeout,
          (long long)world->poll_timeout,
          !world->config.can_fence ? "off"
          : world->fence_by_power  ? "by power"
                                   : "by switch port");
    EACH_HOST(host, world) {
        host->index = (int)(host - world->hosts);
        host->powered = host->cabled = true;
        trace(world, host, "priority %d, GUID %llu", world->config.members[host->index].priority,
              (unsigned long long)world->config.members[host->index].guid);
    }
}

void world_tick(struct world *world)
{
    world->now += TICK_MS;
    int first = (int)draw(world, 0, world->count - 1);
    for (int i = 0; i < world->count; i++) {
        struct host *host = &world->hosts[(first + i) % world->count];
        if (!host->powered || host->frozen)
            continue;
        opensm_tick(world, host);
        supervisor_tick(world, host);
    }
    check_tick(world);
}
