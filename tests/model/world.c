#include "world.h"

#include <stdarg.h>
#include <stdio.h>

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
           !host                     ? ""
           : host->index == STRANGER ? "sm6"
                                     : world->config.members[host->index].name);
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

void fabric_changed(struct world *world, const struct host *near)
{
    EACH_SM(host, world) {
        if (host != near && host->opensm.state == SM_MASTER &&
            (!near || !world->split || host->on_island == near->on_island))
            host->opensm.resweep = true;
    }
}

void power_off(struct world *world, struct host *host)
{
    host->record.disturbed_at = world->now;
    host->powered = host->frozen = false;
    supervisor_end(host);
    lids_power_off(host);
    opensm_kill(world, host);
}

static void configure(struct world *world)
{
    struct core_config *config = &world->config;
    *config =
        (struct core_config){.count = world->count,
                             .master_priority = 15,
                             .flap_limit = 3,
                             .fence_methods = chance(world, 10) ? 0 : (int)draw(world, 1, METHODS),
                             .hold_timeout = draw(world, 4, 10) * 1000,
                             .freeze_timeout = 600,
                             .hang_timeout = draw(world, 2, 4) * 1000,
                             .busy_timeout = 600000,
                             .init_timeout = 60000,
                             .flap_window = 600000};
    int lowest = (int)draw(world, 1, 15 - world->count),
        turn = (int)draw(world, 0, world->count - 1);
    for (int i = 0; i < world->count; i++) {
        snprintf(config->members[i].name, sizeof config->members[i].name, "sm%d", i + 1);
        config->members[i].priority = lowest + (i + turn) % world->count;
        config->members[i].guid = (uint64_t)draw(world, 1, 1000) * SMS + i;
    }
    for (int i = 0; i < config->fence_methods; i++) {
        struct method *method = &world->methods[i];
        *method = (struct method){.by_power = chance(world, 30)};
        method->fails = method->by_power && chance(world, 40);
        method->takes_ms = method->by_power && chance(world, 60) ? draw(world, 0, 6000) : 0;
        trace(world, NULL, "fence method %d: by %s, takes %d ms%s", i,
              method->by_power ? "power" : "switch port", (int)method->takes_ms,
              method->fails ? ", fails" : "");
    }
}

/* Its file is right about itself, and perhaps about nothing else. */
static void misconfigure(struct world *world, struct host *host)
{
    bool has_room = true;
    for (int i = 0; i < world->count; i++) {
        has_room &= world->config.members[i].priority < 13;
        if (i != host->index)
            host->config.members[i].priority = (int)draw(world, 1, 13);
    }
    if (has_room && host->index && chance(world, 50))
        host->config.master_priority = 14;
}

void world_init(struct world *world, uint64_t seed, bool tracing)
{
    memset(world, 0, sizeof *world);
    world->seed = world->random = seed;
    world->tracing = tracing;
    world->now = 100000;
    world->sole_master = NOBODY;
    world->count = (int)draw(world, 2, MAX_MEMBERS);
    world->poll_timeout = chance(world, 50) ? 50000 : draw(world, 2000, 6000);
    configure(world);
    bool files_differ = chance(world, 10);
    trace(world, NULL, "seed %llu: hold_timeout %lld ms, OpenSM's polling timeout %lld ms%s",
          (unsigned long long)seed, (long long)world->config.hold_timeout,
          (long long)world->poll_timeout, files_differ ? "; the members' files differ" : "");
    world->hosts[STRANGER] = (struct host){
        world, STRANGER, (uint64_t)draw(world, 1, 1000) * SMS + STRANGER, .cabled = true};
    EACH_HOST(host, world) {
        host->world = world;
        host->config = world->config;
        host->index = host->config.self = (int)(host - world->hosts);
        host->guid = world->config.members[host->index].guid;
        host->powered = host->cabled = true;
        host->disk.agreement.epoch_owner = host->record.fenced_by = NOBODY;
        if (files_differ)
            misconfigure(world, host);
        trace(world, host, "priority %d, master_priority %d, GUID %llu",
              world->config.members[host->index].priority, host->config.master_priority,
              (unsigned long long)host->guid);
    }
}

void world_end(struct world *world)
{
    EACH_HOST(host, world) {
        supervisor_end(host);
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
        if (supervisor_works(host))
            lids_write(world, host);
    }
    if (world->hosts[STRANGER].powered)
        opensm_tick(world, &world->hosts[STRANGER]);
    check_tick(world);
}
