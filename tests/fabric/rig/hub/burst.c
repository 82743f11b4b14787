/* SA queries from more hosts than ibsim can attach. They wait for their reader as in the kernel's
 * queue, and their answers are counted here. */
#include "mad.h"

#include <err.h>
#include <stdio.h>
#include <string.h>

static FILE *source;
static struct host *target;
static struct packet next;
static bool has_next;
static uint64_t answers;

void burst_start(const char *host, const char *path)
{
    if (source)
        fclose(source);
    has_next = false;
    source = fopen(path, "re");
    target = ibsim_attach(host);
    if (!source || !target)
        err(1, "cannot send %s to %s", path, host);
    answers = 0;
}

static bool read_next(void)
{
    uint16_t lid;
    next = (struct packet){.sqp = htobe32(1), .length = htobe64(MAD_SIZE)};
    if (fread(&lid, sizeof lid, 1, source) != 1 || fread(next.mad, MAD_SIZE, 1, source) != 1)
        return false;
    next.slid = lid;
    memset(next.mad + MAD_TID, UINT8_MAX, 4);
    return true;
}

bool burst_run(void)
{
    while (source && (has_next || (has_next = read_next()))) {
        if (transport_deliver_request(&next, target) == DELIVERY_MUST_WAIT)
            return true;
        has_next = false;
    }
    if (source)
        fclose(source);
    source = NULL;
    return false;
}

bool burst_takes_answer(const uint8_t *mad)
{
    if (!mad_is_answer(mad) || big_endian(mad + MAD_TID, 4) != UINT32_MAX)
        return false;
    answers += big_endian(mad + MAD_STATUS, 2) == 0;
    return true;
}

uint64_t burst_answers(void)
{
    return answers;
}
