/* sign KEY < BODY: prints a signed QoS document, whatever the body. Makes the key if need be. */
#include "smwarden/base/file.h"
#include "smwarden/base/text.h"
#include "smwarden/qos/document.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    struct error error = {"usage: sign KEY < BODY"};
    struct cluster_key key;
    AUTO_BUF struct buf body = {0}, digits = {0};
    if (argc != 2 || (!file_exists(argv[1]) && !key_generate(argv[1], &error)) ||
        !key_load(argv[1], &key, &error) ||
        !file_read("/dev/stdin", 2 * QOS_DOCUMENT_LIMIT, &body, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return 1;
    }
    uint8_t signature[SIGNATURE_SIZE];
    key_sign(&key, body.data, body.size, signature);
    hex_encode(&digits, signature, sizeof signature);
    printf(QOS_DOCUMENT_LABEL "%s\n%s", digits.data, body.data);
    return 0;
}
