/* libmicrohttpd would run the handlers of all ready connections in one go, and the loop would
 * stand still meanwhile. So requests queue here, and the queues take turns. */
#include "serving.h"

#include "smwarden/base/clock.h"

#include <time.h>

enum {
    TURN_US = 1000,
    MOST_UNANSWERED = 8,
    /* A paced queue works one part in PACE of the time, and may save up BURST_US of that time. */
    PACE = 4,
    BURST_US = 1000000,
    /* Reading a request and sending its reply, which happen outside the handler. */
    TRANSPORT_US = 25
};

static size_t queue_count(const struct http_server *server)
{
    return MAX(server->options.queues, 1);
}

void queues_start(struct http_server *server)
{
    server->queues = xcalloc(queue_count(server), sizeof *server->queues);
    for (size_t i = 0; i < queue_count(server); i++)
        TAILQ_INIT(&server->queues[i].requests);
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
    struct queue *queue = request->queue;
    int64_t rested_since = MAX(queue->rests_until_us, clock_us() - BURST_US), before = cpu_us();
    request->stage = STAGE_HANDLED;
    queue->unanswered++;
    options->handle(request, options->context);
    if (options->paced && !request->trusted)
        queue->rests_until_us = rested_since + PACE * (cpu_us() - before + TRANSPORT_US);
}

static bool is_open(const struct queue *queue, int64_t now_us)
{
    return queue->unanswered < MOST_UNANSWERED && queue->rests_until_us <= now_us;
}

void queues_add(struct http_request *request)
{
    const struct http_server_options *options = &request->server->options;
    request->queue = &request->server->queues[options->queues ? options->queue_of(request) : 0];
    request->stage = STAGE_QUEUED;
    TAILQ_INSERT_TAIL(&request->queue->requests, request, in_queue);
}

void queues_release(struct http_request *request)
{
    struct queue *queue = request->queue;
    if (request->stage == STAGE_QUEUED)
        TAILQ_REMOVE(&queue->requests, request, in_queue);
    else if (request->stage == STAGE_HANDLED && !request->trusted)
        queue->unanswered--;
}

static struct http_request *next_in_turn(struct http_server *server)
{
    int64_t now = clock_us();
    for (size_t i = 0; i < queue_count(server); i++) {
        size_t index = (server->next_queue + i) % queue_count(server);
        const struct queue *queue = &server->queues[index];
        if (TAILQ_EMPTY(&queue->requests) || !is_open(queue, now))
            continue;
        server->next_queue = index + 1;
        return TAILQ_FIRST(&queue->requests);
    }
    return NULL;
}

void queues_serve(struct http_server *server)
{
    int64_t turn_ends_us = clock_us() + TURN_US;
    for (struct http_request *request; (request = next_in_turn(server));) {
        queues_release(request);
        handle(request);
        if (clock_us() >= turn_ends_us)
            break;
    }
    for (const struct queue *queue = server->queues; queue < server->queues + queue_count(server);
         queue++)
        if (!TAILQ_EMPTY(&queue->requests) && queue->unanswered < MOST_UNANSWERED)
            timer_start_by(server->timer, MAX(queue->rests_until_us - clock_us() + 999, 0) / 1000);
}
