/* libmicrohttpd would run the handlers of all ready connections in one go, and the loop would
 * stand still meanwhile. So requests queue here, and the lanes take turns. */
#include "serving.h"

#include "smwarden/base/clock.h"

#include <time.h>

enum {
    TURN_US = 1000,
    MOST_UNANSWERED = 8,
    /* A paced lane works one part in PACE of the time, and may save up BURST_US of that time. */
    PACE = 4,
    BURST_US = 1000000,
    /* Reading a request and sending its reply, which happen outside the handler. */
    TRANSPORT_US = 25
};

static size_t lane_count(const struct http_server *server)
{
    return MAX(server->options.lanes, 1);
}

void lanes_start(struct http_server *server)
{
    server->lanes = xcalloc(lane_count(server), sizeof *server->lanes);
    for (size_t i = 0; i < lane_count(server); i++)
        TAILQ_INIT(&server->lanes[i].queue);
}

static int64_t cpu_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void handle(struct http_request *request)
{
    const struct http_server_options *options = &request->server->options;
    struct lane *lane = request->lane;
    int64_t rested_since = MAX(lane->rests_until_us, clock_us() - BURST_US), before = cpu_us();
    request->stage = STAGE_HANDLED;
    lane->unanswered++;
    options->handle(request, options->context);
    if (options->paced && !request->trusted)
        lane->rests_until_us = rested_since + PACE * (cpu_us() - before + TRANSPORT_US);
}

static bool is_open(const struct lane *lane, int64_t now_us)
{
    return lane->unanswered < MOST_UNANSWERED && lane->rests_until_us <= now_us;
}

void lanes_add(struct http_request *request)
{
    const struct http_server_options *options = &request->server->options;
    request->lane = &request->server->lanes[options->lanes ? options->lane_of(request) : 0];
    request->stage = STAGE_QUEUED;
    TAILQ_INSERT_TAIL(&request->lane->queue, request, in_lane);
}

void lanes_release(struct http_request *request)
{
    struct lane *lane = request->lane;
    if (request->stage == STAGE_QUEUED)
        TAILQ_REMOVE(&lane->queue, request, in_lane);
    else if (request->stage == STAGE_HANDLED && !request->trusted)
        lane->unanswered--;
}

static struct http_request *next_in_turn(struct http_server *server)
{
    int64_t now = clock_us();
    for (size_t i = 0; i < lane_count(server); i++) {
        size_t index = (server->next_lane + i) % lane_count(server);
        const struct lane *lane = &server->lanes[index];
        if (TAILQ_EMPTY(&lane->queue) || !is_open(lane, now))
            continue;
        server->next_lane = index + 1;
        return TAILQ_FIRST(&lane->queue);
    }
    return NULL;
}

void lanes_serve(struct http_server *server)
{
    int64_t turn_ends_us = clock_us() + TURN_US;
    for (struct http_request *request; (request = next_in_turn(server));) {
        lanes_release(request);
        handle(request);
        if (clock_us() >= turn_ends_us)
            break;
    }
    for (const struct lane *lane = server->lanes; lane < server->lanes + lane_count(server); lane++)
        if (!TAILQ_EMPTY(&lane->queue) && lane->unanswered < MOST_UNANSWERED)
            timer_start_by(server->timer, MAX(lane->rests_until_us - clock_us() + 999, 0) / 1000);
}
