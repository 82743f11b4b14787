#include "smwarden/paths/trust.h"

enum {
    LONGEST_UNCHECKED_MS = 600000
};

void trust_agree(struct trust *trust, struct table_id table, int64_t now)
{
    *trust = (struct trust){table, .agreed_at = now, .current_at = now};
}

void trust_doubt(struct trust *trust, const char *why, bool disproved)
{
    *trust = (struct trust){.disproved = disproved};
    error_set(&trust->doubt, "%s", why);
}

static void follow_leader(struct trust *trust, const struct trust_facts *facts)
{
    const struct paths_status *status = facts->leader;
    if (status->table && status->table == trust->table.tag)
        trust_agree(trust, trust->table, facts->now);
    else if (status->table && status->table == facts->replicated.tag)
        trust_agree(trust, facts->replicated, facts->now);
    else if (*status->objection)
        trust_doubt(trust, status->objection, status->disproved);
    else if (!status->told && !trust->table.tag)
        trust_doubt(trust, "the leader does not run with opensm.path_bridge", false);
}

static const char *find_doubt(const struct trust *trust, const struct trust_facts *facts)
{
    if (trust->table.settings != facts->settings)
        return "the table is for other partitions or options, and has yet to catch up";
    if (facts->is_cut_off)
        return "this member is cut off from most of the fabric";
    if (facts->now - trust->agreed_at > LONGEST_UNCHECKED_MS)
        return "there has been no SA to compare the table with for ten minutes";
    if (facts->now - trust->current_at > TRUST_LAPSES_MS + facts->freeze_timeout)
        return "no leader has confirmed the table lately";
    return NULL;
}

void trust_step(struct trust *trust, const struct trust_facts *facts)
{
    if (facts->leader)
        follow_leader(trust, facts);
    const char *doubt = trust->table.tag ? find_doubt(trust, facts) : NULL;
    if (doubt)
        trust_doubt(trust, doubt, false);
    else if (facts->cannot_check)
        trust->current_at = facts->now;
}

void trust_tell(const struct trust *trust, struct paths_status *status)
{
    status->told = true;
    status->table = trust->table.tag;
    status->disproved = trust->disproved;
    TEXT_COPY(status->objection, trust->doubt.text);
}
