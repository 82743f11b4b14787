/* Preloaded in place of devices that answer NVIDIA's GeneralInfo, which ibsim's do not. The device
 * with the LID in OLD_FIRMWARE_LID has 12.8.1, in the short form, and all others have 28.39.1002.
 */
#include <endian.h>
#include <infiniband/mad.h>
#include <stdlib.h>
#include <string.h>

uint8_t *ib_vendor_call_via(void *data, ib_portid_t *portid, ib_vendor_call_t *call,
                            struct ibmad_port *srcport)
{
    const char *old = getenv("OLD_FIRMWARE_LID");
    const uint8_t short_version[] = {12, 8, 1};
    const uint32_t long_version[] = {htobe32(28), htobe32(39), htobe32(1002)};
    if (call->mgmt_class != 0x0a || call->attrid != 0x17)
        return NULL;
    if (old && portid->lid == strtol(old, NULL, 10))
        memcpy((uint8_t *)data + 41, short_version, sizeof(short_version));
    else
        memcpy((uint8_t *)data + 76, long_version, sizeof(long_version));
    return data;
}
