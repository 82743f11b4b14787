/* M_Keys, which ibsim neither keeps nor checks. Ports behave as at protection level 2. */
#include "mad.h"
#include "nodes.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum {
    PROTECTION_LEVEL_2 = 0x80,
};

static uint64_t shared_key, first_port_key, violations;
static bool *keyed; /* by the node's number */

void keys_require(uint64_t key)
{
    shared_key = key;
}

void keys_per_port(uint64_t first_key)
{
    first_port_key = first_key;
    free(keyed);
    keyed = allocate(nodes_count() + 1, sizeof *keyed);
}

uint64_t keys_violations(void)
{
    return violations;
}

static uint64_t key_of(const struct port *port)
{
    return port && keyed && keyed[port->node->number] ? first_port_key + port->node->number
                                                      : shared_key;
}

/* OpenSM is exempt: upstream's cannot work out a key that it is yet to be shown. The observer is
 * given the key, because OpenSM checks that of an SMInfo request itself. */
bool keys_admit(const struct client *client, struct packet *packet)
{
    uint8_t *mad = packet->mad;
    if (!mad_is_smp(mad) ||
        (mad[MAD_METHOD] != UMAD_METHOD_GET && mad[MAD_METHOD] != UMAD_METHOD_SET) ||
        strcmp(client->counters->program, "opensm") == 0)
        return true;
    uint64_t key = key_of(nodes_destination(client->host->node, packet));
    if (client->device == WIRE_OBSERVER)
        memcpy(mad + SMP_M_KEY, &(uint64_t){htobe64(key)}, sizeof key);
    bool admitted = !key || big_endian(mad + SMP_M_KEY, 8) == key;
    violations += !admitted;
    return admitted;
}

/* OpenSM records the key that a port shows, and checks orders against that of its own port. */
void keys_show(const struct port *to, const struct packet *request, uint8_t *answer)
{
    if (!smp_is(answer, UMAD_METHOD_GET_RESP, UMAD_SM_ATTR_PORT_INFO))
        return;
    if (keyed && request->mad[MAD_METHOD] == UMAD_METHOD_SET)
        keyed[to->node->number] = true;
    if (key_of(to))
        memcpy(answer + SMP_DATA, &(uint64_t){htobe64(key_of(to))}, sizeof(uint64_t));
    if (keyed && keyed[to->node->number])
        answer[PORT_INFO_PROTECTION] |= PROTECTION_LEVEL_2;
}
