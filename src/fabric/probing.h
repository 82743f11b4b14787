/* Inside the prober: what its threads share. */
#pragma once

#include "smwarden/fabric/prober.h"

enum {
    ROUND_MS = 100,
    /* How long probes must fail before that is a result. */
    DOUBT_MS = 250,
    /* After this a probe is repeated, though its answer still counts. */
    HEDGE_MS = 30,
    LATE_ANSWER_MS = 1000,
    OPEN_QUESTIONS = 12,
};

struct target {
    struct prober *prober;
    int slot;
    bool started;
    pthread_t thread;
    uint64_t guid;
    struct location location;
};

struct prober {
    struct mad_port *port;
    struct wakeup *changed;
    pthread_t own_thread, sa_thread;
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t nudged;
    bool stopping;
    unsigned hurries;
    int64_t hurried_at;
    uint64_t sm_key;
    enum sa_pace sa_pace;
    struct fabric_map *map;
    struct weights agreed;
    int64_t side_known_at;
    struct target targets[PROBER_SLOTS];
    struct probe_results results;
};

/* SMInfo probes whose answers may yet come. */
struct questions {
    struct smp smps[OPEN_QUESTIONS];
    int64_t sent_us[OPEN_QUESTIONS];
    unsigned next;
};

void questions_ask(struct questions *questions, struct mad_port *port, struct route route);
/* Waits for the latest, then takes the newest answer and forgets the rest. Returns when that
 * was asked, in microseconds, or zero. */
int64_t questions_collect(struct questions *questions, struct mad_port *port, int wait_ms,
                          uint64_t guid, struct sm_info *info);

/* Sends the Get(PortInfo) in `info` as smp_try does, and sees a port through a mere reset. */
bool probe_port_info(struct mad_port *port, struct smp *info, int tries);

/* Sleeps until `deadline` or the next prober_hurry after `*hurries`. False when it is time to end.
 */
bool prober_pause(struct prober *prober, int64_t deadline, unsigned *hurries);
/* Records a probe that began at `at`; `info` goes with SEEN_SM. Call with the lock held. */
void prober_record(struct prober *prober, struct sighting *sighting, enum presence presence,
                   const struct sm_info *info, int64_t at);
void prober_record_side(struct prober *prober, const struct fabric_map *map, const bool *reached,
                        int64_t at);

void *watch_own_port(void *prober);
void *watch_sa(void *prober);
void *watch_target(void *target);
