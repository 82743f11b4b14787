#include "watched_job.h"

#include <math.h>

enum {
    MOST_OTHERS_AT_A_PORT = 20,
};

#define EACH_USER(user, watch, place)                                             \
    for (struct watched_job **user = (watch)->users + (watch)->first_user[place]; \
         user < (watch)->users + (watch)->first_user[(place) + 1]; user++)

static void job_free(struct watched_job *job)
{
    LIST_EACH(hot, &job->hot)
        json_decref(hot->others);
    json_decref(job->others);
    json_decref(job->segment);
    free(job->hot.items);
    free(job->places.items);
    free(job->hosts);
    free(job);
}

static void drop_index(struct job_watch *watch)
{
    free((void *)watch->users);
    free(watch->first_user);
    watch->users = NULL;
    watch->first_user = NULL;
}

void job_watch_free(struct job_watch *watch)
{
    LIST_EACH(job, &watch->jobs)
        job_free(*job);
    free((void *)watch->jobs.items);
    drop_index(watch);
}

static void take_report(struct watched_job *job, const struct job *report)
{
    job->class = report->class;
    if (text_equal(job->hosts, report->hosts))
        return;
    free(job->hosts);
    job->hosts = xstrdup(report->hosts);
    job->is_routed = false;
}

void job_watch_follow(struct job_watch *watch, const struct job_table *running, int64_t now_ms)
{
    json_auto_t *known = json_object();
    LIST_EACH(each, &watch->jobs) {
        struct watched_job *job = *each;
        const struct job *report = job->ended_ms ? NULL : job_table_find(running, job->id);
        if (report && report->added == job->added_ms) {
            take_report(job, report);
            json_object_set_new(known, job->id, json_true());
        } else {
            job->ended_ms = job->ended_ms ?: now_ms;
        }
    }
    LIST_EACH(report, running) {
        if (json_object_get(known, (*report)->id))
            continue;
        struct watched_job *job = *LIST_ADD(&watch->jobs) = xcalloc(1, sizeof *job);
        *job = (struct watched_job){.added_ms = (*report)->added, .others = json_object()};
        TEXT_COPY(job->id, (*report)->id);
        take_report(job, *report);
    }
}

/* Of all that places and their names depend on. */
static uint64_t basis_of(const struct link_table *table, int64_t tables_tag)
{
    uint64_t hash = (uint64_t)tables_tag;
    LIST_EACH(link, table)
        hash = hash * 1099511628211 + (link->ends[0].guid + link->ends[0].port) * 31 +
               link->ends[1].guid + link_is_up(link) + text_hash(link->host) +
               text_hash(link->ends[0].name) * 3 + text_hash(link->ends[1].name) * 5;
    return hash;
}

static void index_users(struct job_watch *watch, size_t places)
{
    drop_index(watch);
    size_t *first = watch->first_user = xcalloc(places + 1, sizeof *first);
    LIST_EACH(job, &watch->jobs)
        LIST_EACH(place, &(*job)->places)
            first[*place]++;
    for (size_t place = 1; place <= places; place++)
        first[place] += first[place - 1];
    watch->users = xcalloc(first[places] + 1, sizeof *watch->users);
    for (size_t i = watch->jobs.count; i-- > 0;)
        LIST_EACH(place, &watch->jobs.items[i]->places)
            watch->users[--first[*place]] = watch->jobs.items[i];
}

static void note_other(struct watched_job *job, const struct watched_job *other)
{
    if (json_object_size(job->others) < JOB_STORY_MOST && !json_object_get(job->others, other->id))
        json_object_set_new(job->others, other->id, json_true());
}

static void meet_others(const struct job_watch *watch, struct watched_job *job)
{
    LIST_EACH(place, &job->places)
        EACH_USER(other, watch, *place)
    if (*other != job && !(*other)->ended_ms && json_object_size(job->others) < JOB_STORY_MOST) {
        note_other(job, *other);
        note_other(*other, job);
    }
}

void job_watch_route(struct job_watch *watch, const struct link_router *router, int64_t tables_tag)
{
    uint64_t basis = basis_of(router->table, tables_tag);
    bool is_outdated = basis != watch->basis || !watch->first_user;
    LIST_EACH(each, &watch->jobs) {
        struct watched_job *job = *each;
        job->is_routed &= basis == watch->basis;
        if (job->is_routed)
            continue;
        free(job->places.items);
        job->places = link_places_among(router, job->hosts);
        is_outdated = job->has_new_places = true;
    }
    watch->basis = basis;
    if (is_outdated)
        index_users(watch, 2 * router->table->count);
    LIST_EACH(job, &watch->jobs) {
        if (!(*job)->is_routed && !(*job)->ended_ms)
            meet_others(watch, *job);
        (*job)->is_routed = true;
    }
}

static void add_id(json_t *ids, const char *id, size_t most)
{
    JSON_EACH(known, ids)
        if (text_equal(json_string_value(known), id))
            return;
    if (json_array_size(ids) < most)
        json_array_append_new(ids, json_string(id));
}

void job_watch_list(const struct job_watch *watch, size_t place, json_t *ids)
{
    EACH_USER(user, watch, place)
    if (!(*user)->ended_ms)
        add_id(ids, (*user)->id, JOB_STORY_MOST);
}

bool job_watch_has_rivals(const struct job_watch *watch, size_t place)
{
    unsigned classes = 0;
    EACH_USER(user, watch, place)
    classes |= (*user)->ended_ms ? 0 : 1u << (*user)->class;
    return classes & (classes - 1);
}

/* How much of the period it ran. Zero if it ended early in it, since what was counted then is
 * likely its successor's. */
static int64_t part_of(const struct watched_job *job, const struct link_loads *loads)
{
    int64_t end = job->ended_ms ?: loads->to_ms;
    int64_t part = MIN(end, loads->to_ms) - MAX(job->added_ms, loads->from_ms);
    return 2 * part >= MIN(loads->to_ms - loads->from_ms, end - job->added_ms) ? MAX(part, 0) : 0;
}

/* NULL if it has as many as are kept, and this one is no worse. */
static struct hot_port *hot_port_at(struct watched_job *job, const struct link_loads *loads,
                                    uint32_t place)
{
    struct link_name port = link_end_name(link_end_at_place(loads->table, place));
    struct hot_port *least = job->hot.items;
    LIST_EACH(hot, &job->hot) {
        if (text_equal(hot->port.text, port.text))
            return hot;
        least = hot->wait < least->wait ? hot : least;
    }
    if (job->hot.count < JOB_STORY_MOST)
        least = LIST_ADD(&job->hot);
    else if (!(loads->of[place].wait >= least->wait + NOTABLE_WAIT))
        return NULL;
    json_decref(least->others);
    *least = (struct hot_port){port, link_name(link_at_place(loads->table, place)),
                               .from_ms = MAX(loads->from_ms, job->added_ms), .is_doubtful = true,
                               .others = json_array()};
    return least;
}

static void note_hot(const struct job_watch *watch, struct watched_job *job,
                     const struct link_loads *loads, uint32_t place)
{
    const struct port_load *load = &loads->of[place];
    struct hot_port *hot = hot_port_at(job, loads, place);
    int64_t part = part_of(job, loads);
    if (!hot)
        return;
    if (load->is_congested && load->wait >= hot->wait)
        hot->origin = link_end_name(link_end_at_place(loads->table, load->origin));
    hot->wait = load->wait > hot->wait ? load->wait : hot->wait;
    hot->traffic = load->traffic > hot->traffic ? load->traffic : hot->traffic;
    hot->discards += load->discards;
    hot->hot_ms += part;
    hot->to_ms = MIN(loads->to_ms, job->ended_ms ?: INT64_MAX);
    hot->is_doubtful &= 2 * part < loads->to_ms - loads->from_ms;
    EACH_USER(other, watch, place)
    if (*other != job && json_array_size(hot->others) < MOST_OTHERS_AT_A_PORT &&
        part_of(*other, loads))
        add_id(hot->others, (*other)->id, MOST_OTHERS_AT_A_PORT);
}

void job_watch_measure(struct job_watch *watch, const struct link_loads *loads)
{
    LIST_EACH(each, &watch->jobs) {
        struct watched_job *job = *each;
        size_t unread = 0;
        job->is_polled_to_end = job->ended_ms && job->ended_ms <= loads->to_ms;
        if (!loads->of || !part_of(job, loads))
            continue;
        LIST_EACH(place, &job->places) {
            const struct port_load *load = &loads->of[*place];
            unread += isnan(load->wait);
            if (load->is_congested || load->discards)
                note_hot(watch, job, loads, *place);
        }
        job->is_measured = true;
        job->unread = MAX(job->unread, unread);
    }
}

void job_watch_tidy(struct job_watch *watch, int64_t now_ms)
{
    size_t kept = 0;
    LIST_EACH(job, &watch->jobs) {
        if (job_is_over(*job, now_ms))
            job_free(*job);
        else
            watch->jobs.items[kept++] = *job;
    }
    if (kept < watch->jobs.count)
        drop_index(watch);
    watch->jobs.count = kept;
}

void job_watch_begin_anew(struct job_watch *watch)
{
    LIST_EACH(job, &watch->jobs) {
        json_decref((*job)->segment);
        (*job)->segment = NULL;
    }
}
