#include "watched_job.h"

#include <math.h>

#define HASH_FACTOR UINT64_C(1099511628211)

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
    free(job->stays.items);
    hostlist_free(&job->unknown_hosts);
    json_decref(job->report);
    json_decref(job->told_polls);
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
    job->is_routed &= text_equal(json_get_text(job->report, "hosts"), report->hosts);
    json_decref(job->report);
    job->report = json_incref(report->record);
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

/* Of what gives places their numbers. */
static uint64_t layout_of(const struct link_table *table)
{
    uint64_t hash = 0;
    LIST_EACH(link, table)
        hash = hash * HASH_FACTOR + link->ends[0].guid * 257 + link->ends[0].port;
    return hash;
}

/* Of all else that the jobs' places and their names depend on. */
static uint64_t basis_of(const struct link_table *table, uint64_t hash)
{
    LIST_EACH(link, table)
        hash = hash * HASH_FACTOR + link->ends[1].guid * 2 + link_is_up(link) +
               text_hash(link->host) + text_hash(link->ends[0].name) * 3 +
               text_hash(link->ends[1].name) * 5;
    return hash;
}

static int compare_stays(const void *a, const void *b)
{
    const struct stay *x = a, *y = b;
    return (x->place > y->place) - (x->place < y->place);
}

static bool places_are_equal(const struct places *a, const struct places *b)
{
    return a->count == b->count && memcmp(a->items, b->items, a->count * sizeof *a->items) == 0;
}

/* The next poll also covers the time before the change. */
static void note_change(struct watched_job *job, const struct places *places, int64_t now_ms)
{
    if (!job->stays.count)
        LIST_EACH(place, &job->places)
            *LIST_ADD(&job->stays) = (struct stay){*place, 0, INT64_MAX};
    typeof(job->stays) known = job->stays, added = {0};
    LIST_EACH(stay, &known)
        stay->to_ms = MIN(stay->to_ms, now_ms);
    LIST_EACH(place, places) {
        struct stay *stay = LIST_SEARCH(&known, &(struct stay){*place}, compare_stays);
        if (stay)
            stay->to_ms = INT64_MAX;
        else
            *LIST_ADD(&added) = (struct stay){*place, now_ms, INT64_MAX};
    }
    LIST_EACH(stay, &added)
        *LIST_ADD(&job->stays) = *stay;
    LIST_SORT(&job->stays, compare_stays);
    free(added.items);
}

static void route(struct watched_job *job, const struct link_router *router, bool keeps_numbers,
                  int64_t now_ms)
{
    hostlist_free(&job->unknown_hosts);
    struct places places =
        link_places_among(router, json_get_text(job->report, "hosts"), &job->unknown_hosts);
    if (!keeps_numbers)
        job->stays.count = 0;
    else if (job->places.count && !places_are_equal(&places, &job->places))
        note_change(job, &places, now_ms);
    free(job->places.items);
    job->places = places;
    job->has_new_places = true;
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
    for (size_t i = watch->jobs.count; watch->jobs.items && i-- > 0;)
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

void job_watch_route(struct job_watch *watch, const struct link_router *router,
                     const struct job_facts *facts)
{
    uint64_t layout = layout_of(router->table),
             basis = basis_of(router->table, layout + (uint64_t)facts->tables_tag);
    bool is_outdated = basis != watch->basis || !watch->first_user;
    LIST_EACH(job, &watch->jobs) {
        (*job)->is_routed &= basis == watch->basis;
        is_outdated |= !(*job)->is_routed;
        if (!(*job)->is_routed)
            route(*job, router, layout == watch->layout, facts->now_ms);
    }
    watch->layout = layout;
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

/* Not if it ended early in the period, since what was counted then is likely its successor's. */
static bool is_in_period(const struct watched_job *job, const struct link_loads *loads)
{
    int64_t end = job->ended_ms ?: loads->to_ms;
    int64_t part = MIN(end, loads->to_ms) - MAX(job->added_ms, loads->from_ms);
    return part > 0 && 2 * part >= MIN(loads->to_ms - loads->from_ms, end - job->added_ms);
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
                               .from_ms = INT64_MAX, .is_doubtful = true, .others = json_array()};
    return least;
}

static bool ran_between(const struct watched_job *job, int64_t from_ms, int64_t to_ms)
{
    return job->added_ms < to_ms && (job->ended_ms ?: INT64_MAX) > from_ms;
}

static void note_hot(const struct job_watch *watch, struct watched_job *job,
                     const struct link_loads *loads, struct stay stay)
{
    const struct port_load *load = &loads->of[stay.place];
    int64_t from_ms = MAX(MAX(loads->from_ms, job->added_ms), stay.from_ms),
            to_ms = MIN(MIN(loads->to_ms, job->ended_ms ?: INT64_MAX), stay.to_ms);
    struct hot_port *hot = from_ms < to_ms ? hot_port_at(job, loads, stay.place) : NULL;
    if (!hot)
        return;
    if (load->is_congested && load->wait >= hot->wait)
        hot->origin = link_end_name(link_end_at_place(loads->table, load->origin));
    hot->wait = load->wait > hot->wait ? load->wait : hot->wait;
    hot->traffic = load->traffic > hot->traffic ? load->traffic : hot->traffic;
    hot->discards += load->discards;
    hot->hot_ms += to_ms - from_ms;
    hot->from_ms = MIN(hot->from_ms, from_ms);
    hot->to_ms = to_ms;
    hot->is_doubtful &= 2 * (to_ms - from_ms) < loads->to_ms - loads->from_ms;
    EACH_USER(other, watch, stay.place)
    if (*other != job && json_array_size(hot->others) < MOST_OTHERS_AT_A_PORT &&
        ran_between(*other, from_ms, to_ms))
        add_id(hot->others, (*other)->id, MOST_OTHERS_AT_A_PORT);
}

static void measure(const struct job_watch *watch, struct watched_job *job,
                    const struct link_loads *loads)
{
    size_t unread = 0;
    for (size_t i = 0; i < (job->stays.count ?: job->places.count); i++) {
        struct stay stay = job->stays.count ? job->stays.items[i]
                                            : (struct stay){job->places.items[i], 0, INT64_MAX};
        const struct port_load *load = &loads->of[stay.place];
        unread += isnan(load->wait);
        if (load->is_congested || load->discards)
            note_hot(watch, job, loads, stay);
    }
    job->is_measured = true;
    job->unread = MAX(job->unread, unread);
}

void job_watch_measure(struct job_watch *watch, const struct link_loads *loads)
{
    LIST_EACH(each, &watch->jobs) {
        struct watched_job *job = *each;
        job->is_polled_to_end = job->ended_ms && job->ended_ms <= loads->to_ms;
        if (loads->of && is_in_period(job, loads))
            measure(watch, job, loads);
        job->stays.count = 0;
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
