#include "journal_state.h"

#include "smwarden/base/clock.h"
#include "smwarden/base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
    EVENT_FILES = 8,
    RECORD_FILES = 64,
    MEMORY_LIMIT = 2 << 20
};

struct appending {
    struct journal *journal;
    const char *path;
    int files;
    struct buf lines;
    bool failed;
};

static void forget(struct journal *journal, int64_t sequence)
{
    char **line = &journal->lines[sequence % JOURNAL_EVENTS];
    journal->size -= *line ? strlen(*line) : 0;
    free(*line);
    *line = NULL;
}

static void keep(struct journal *journal, int64_t sequence, const char *line)
{
    int64_t oldest = MAX(sequence - JOURNAL_EVENTS + 1, 0);
    for (int64_t i = MAX(journal->last + 1, oldest); i <= sequence; i++)
        forget(journal, i);
    journal->lines[sequence % JOURNAL_EVENTS] = xstrdup(line);
    journal->size += strlen(line);
    journal->last = sequence;
    while (journal->size > MEMORY_LIMIT && oldest < sequence)
        forget(journal, oldest++);
}

static char *name_file(const char *path, int age)
{
    return age ? xasprintf("%s.%d", path, age) : xstrdup(path);
}

void journal_read_file(const char *path, int age, struct buf *text)
{
    AUTO_FREE char *name = name_file(path, age);
    file_read(name, FILE_LIMIT + 2 * BACKLOG_LIMIT, text, NULL);
    for (char *at = text->data; at && (at += strlen(at)) < text->data + text->size;)
        *at = '\n';
}

/* A line that a crash cut short is passed over. */
static void load(struct journal *journal, int age)
{
    AUTO_BUF struct buf text = {0};
    journal_read_file(journal->path, age, &text);
    for (char *rest = text.data, *line; (line = text_next_line(&rest));) {
        json_auto_t *event = json_read(line, strlen(line), NULL);
        int64_t sequence = json_get_int(event, "seq");
        if (sequence > journal->last && sequence < INT64_MAX / 2)
            keep(journal, sequence, line);
    }
}

static struct journal *open_files(sd_event *loop, const char *state_dir, const char *node,
                                  const char *name, int files)
{
    struct journal *journal = xcalloc(1, sizeof *journal);
    journal->path = xasprintf("%s/%s.jsonl", state_dir, name);
    journal->files = files;
    journal->node = xstrdup(node);
    journal->loop = loop;
    load(journal, 1);
    load(journal, 0);
    return journal;
}

struct journal *journal_open(sd_event *loop, const char *state_dir, const char *node)
{
    return open_files(loop, state_dir, node, "journal", EVENT_FILES);
}

struct journal *journal_open_records(sd_event *loop, const char *state_dir, const char *node,
                                     const char *name)
{
    return open_files(loop, state_dir, node, name, RECORD_FILES);
}

static void rotate(const struct appending *job)
{
    for (int age = job->files - 1; age > 0; age--) {
        AUTO_FREE char *from = name_file(job->path, age - 1), *to = name_file(job->path, age);
        rename(from, to);
    }
}

static void append(void *context)
{
    struct appending *job = context;
    AUTO_CLOSE int fd = open(job->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    off_t size = lseek(fd, 0, SEEK_END);
    char last = '\n';
    const char *lead = !size                                                ? JOURNAL_HEADER
                       : pread(fd, &last, 1, size - 1) == 1 && last != '\n' ? "\n"
                                                                            : "";
    job->failed = !fd_write_all(fd, lead, strlen(lead)) ||
                  !fd_write_all(fd, job->lines.data, job->lines.size) || fdatasync(fd) != 0;
    /* The next attempt writes the same lines again. */
    if (job->failed && ftruncate(fd, size) == 0)
        return;
    if (lseek(fd, 0, SEEK_END) > FILE_LIMIT)
        rotate(job);
}

/* What could not be written waits for the next flush. */
static void appended(void *context)
{
    AUTO_FREE struct appending *job = context;
    struct journal *journal = job->journal;
    journal->writing_since = 0;
    if (job->failed && job->lines.size + journal->unwritten.size < BACKLOG_LIMIT) {
        buf_add(&job->lines, journal->unwritten.data, journal->unwritten.size);
        buf_free(&journal->unwritten);
        journal->unwritten = job->lines;
        return;
    }
    buf_free(&job->lines);
    journal_flush(journal);
}

void journal_flush(struct journal *journal)
{
    if (journal->writing_since || !journal->unwritten.size)
        return;
    struct appending job = {journal, journal->path, journal->files, journal->unwritten, false};
    journal->writing_since = clock_ms();
    journal->unwritten = (struct buf){0};
    loop_offload(journal->loop, append, appended, xmemdup(&job, sizeof job));
}

static void add(struct journal *journal, int level, const char *kind, json_t *data,
                const char *text)
{
    json_auto_t *event =
        json_pack("{sI ss ss ss ss so so*}", "seq", (json_int_t)journal->last + 1, "time",
                  clock_format(clock_wall_ms()).text, "node", journal->node, "level",
                  level <= LOG_ERR       ? "error"
                  : level == LOG_WARNING ? "warning"
                                         : "info",
                  "kind", kind, "text", json_text(text), "data", data);
    AUTO_BUF struct buf line = {0};
    json_write(&line, event);
    keep(journal, journal->last + 1, buf_text(&line));
    if (journal->unwritten.size < BACKLOG_LIMIT)
        buf_printf(&journal->unwritten, "%s\n", buf_text(&line));
    journal_flush(journal);
}

void journal_add(struct journal *journal, int level, const char *kind, json_t *data,
                 const char *format, ...)
{
    char text[1024];
    TEXT_FORMAT(text, format);
    log_write(level, kind, "%s", text);
    add(journal, level, kind, data, text);
}

void journal_record(struct journal *journal, const char *kind, json_t *data)
{
    add(journal, LOG_INFO, kind, data, "");
}
