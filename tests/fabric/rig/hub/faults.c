#include "mad.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_FAULTS = 4096,
    LID_ROUTED_HOPS = 4,
    STATE_CHANGE_BIT = 0x04,
};

static struct fault faults[MAX_FAULTS];
static size_t fault_count;

void faults_set(const struct fault *fault)
{
    size_t i = 0;
    while (i < fault_count &&
           (faults[i].pid != fault->pid || strcmp(faults[i].host, fault->host) != 0))
        i++;
    if (i == MAX_FAULTS)
        errx(1, "more than %d faults", MAX_FAULTS);
    faults[i] = *fault;
    if (i == fault_count)
        fault_count++;
}

/* The faults of a process, of its host and of the whole fabric add up. */
static struct fault faults_of(const struct client *client)
{
    struct fault sum = {0};
    if (client->device == WIRE_OBSERVER)
        return sum;
    for (const struct fault *fault = faults; fault < faults + fault_count; fault++) {
        if ((fault->pid && fault->pid != client->pid) ||
            (strcmp(fault->host, "*") != 0 && strcmp(fault->host, client->host->name) != 0))
            continue;
        sum.loss += fault->loss;
        sum.delay_us += fault->delay_us;
        sum.hop_delay_us += fault->hop_delay_us;
        sum.drop_sa |= fault->drop_sa;
        sum.drop_counters |= fault->drop_counters;
        sum.neglect_ports |= fault->neglect_ports;
    }
    return sum;
}

bool faults_on_send(const struct client *client, uint8_t *mad, int64_t *delay_us)
{
    if (mad_is_local(mad))
        return true;
    struct fault fault = faults_of(client);
    if (fault.neglect_ports && smp_is(mad, UMAD_METHOD_SET, UMAD_SM_ATTR_PORT_INFO))
        mad[PORT_INFO_STATE] &= 0xf0;
    int hops = mad_is_directed(mad) ? mad[MAD_HOP_COUNT] : LID_ROUTED_HOPS;
    *delay_us = fault.delay_us + hops * fault.hop_delay_us;
    return drand48() >= fault.loss &&
           !(fault.drop_counters && mad[MAD_CLASS] == UMAD_CLASS_PERF_MGMT);
}

bool faults_on_receive(const struct client *client, uint8_t *mad)
{
    struct fault fault = faults_of(client);
    if (fault.drop_sa && mad[MAD_CLASS] == UMAD_CLASS_SUBN_ADM && !mad_is_answer(mad))
        return false;
    if (!fault.neglect_ports)
        return true;
    if (smp_is(mad, UMAD_METHOD_GET_RESP, UMAD_SM_ATTR_SWITCH_INFO))
        mad[SWITCH_INFO_STATE_CHANGE] &= ~STATE_CHANGE_BIT;
    return !smp_is(mad, UMAD_METHOD_TRAP, UMAD_ATTR_NOTICE);
}
