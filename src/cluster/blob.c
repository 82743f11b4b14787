/* Packed, a blob is a line of JSON and then a zlib stream. A difference is the exclusive or with
 * the base, which is mostly zeros and so compresses to almost nothing. */
#include "smwarden/cluster/blob.h"

#include "smwarden/base/file.h"
#include "smwarden/base/text.h"

#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

enum {
    FORMAT = 1
};

struct blob *blob_new(struct buf *data)
{
    struct blob *blob = xcalloc(1, sizeof *blob);
    blob->size = data->size;
    blob->data = xreallocarray(buf_take(data), blob->size + 1, 1);
    blob->digest = digest_of(blob->data, blob->size);
    blob->references = 1;
    return blob;
}

struct blob *blob_from_json(json_t *value)
{
    struct buf text = {0};
    json_write(&text, value);
    json_decref(value);
    return blob_new(&text);
}

json_t *blob_json(const struct blob *blob)
{
    return blob ? json_read(blob->data, blob->size, NULL) : NULL;
}

static void free_json(void *value)
{
    json_decref(value);
}

bool blob_decode_json(struct blob *blob, struct error *error)
{
    blob->free_value = free_json;
    blob->value = json_read(blob->data, blob->size, error);
    return blob->value != NULL;
}

bool blob_equal(const struct blob *a, const struct blob *b)
{
    return b && memcmp(&a->digest, &b->digest, sizeof a->digest) == 0;
}

struct blob *blob_ref(struct blob *blob)
{
    if (blob)
        blob->references++;
    return blob;
}

void blob_unref(struct blob *blob)
{
    if (!blob || --blob->references > 0)
        return;
    if (blob->value)
        blob->free_value(blob->value);
    free(blob->data);
    free(blob);
}

void blob_replace(struct blob **held, struct blob *blob)
{
    blob_unref(*held);
    *held = blob;
}

int64_t blob_tag(const struct blob *blob)
{
    int64_t tag = 0;
    for (int i = 0; blob && i < 6; i++)
        tag = tag << 8 | blob->digest.bytes[i];
    return tag;
}

static void exclusive_or(char *data, size_t size, const struct blob *base)
{
    for (size_t i = 0, common = MIN(size, base->size); i < common; i++)
        data[i] ^= base->data[i];
}

void blob_pack(const struct blob *blob, struct version version, const struct blob *base,
               struct buf *out)
{
    AUTO_BUF struct buf digest = {0};
    hex_encode(&digest, &blob->digest, sizeof blob->digest);
    json_auto_t *header =
        json_pack("{si sI sI sI ss sI}", "format", FORMAT, "epoch", (json_int_t)version.epoch,
                  "generation", (json_int_t)version.generation, "size", (json_int_t)blob->size,
                  "sha256", digest.data, "base", (json_int_t)blob_tag(base));
    json_write(out, header);
    buf_puts(out, "\n");
    AUTO_FREE char *difference = base ? xmemdup(blob->data, blob->size) : NULL;
    if (base)
        exclusive_or(difference, blob->size, base);
    uLongf packed = compressBound(blob->size);
    size_t start = out->size;
    compress2(buf_extend(out, packed), &packed, (const Bytef *)(base ? difference : blob->data),
              blob->size, Z_BEST_SPEED);
    buf_truncate(out, start + packed);
}

static json_t *read_header(const char *packed, size_t size)
{
    const char *newline = size ? memchr(packed, '\n', MIN(size, 1024)) : NULL;
    return newline ? json_read(packed, newline - packed, NULL) : NULL;
}

bool blob_is_difference(const void *packed, size_t size)
{
    json_auto_t *header = read_header(packed, size);
    return json_get_int(header, "base");
}

struct blob *blob_unpack(const void *data, size_t size, const struct blob *base,
                         struct version *version, struct error *error)
{
    json_auto_t *header = read_header(data, size);
    struct digest digest;
    if (json_get_int(header, "format") != FORMAT ||
        !hex_decode(json_get_text(header, "sha256"), &digest, sizeof digest))
        return FAIL_NULL(error, "it is damaged or in an unknown format");
    uLongf length = json_get_int(header, "size");
    int64_t base_tag = json_get_int(header, "base");
    if (length > BLOB_LIMIT || (base_tag && base_tag != blob_tag(base)))
        return FAIL_NULL(error, "it is too large, or a difference from a copy that is not here");
    AUTO_BUF struct buf plain = {0};
    const Bytef *stream = (const Bytef *)memchr(data, '\n', size) + 1;
    if (uncompress(buf_extend(&plain, length), &length, stream,
                   (const Bytef *)data + size - stream) != Z_OK ||
        length != plain.size)
        return FAIL_NULL(error, "it is damaged or cut short");
    if (base_tag)
        exclusive_or(plain.data, plain.size, base);
    struct blob *blob = blob_new(&plain);
    if (memcmp(&blob->digest, &digest, sizeof digest) != 0) {
        blob_unref(blob);
        return FAIL_NULL(error, "its checksum is wrong");
    }
    *version = (struct version){json_get_int(header, "epoch"), json_get_int(header, "generation")};
    return blob;
}

bool blob_store(const char *path, const struct blob *blob, struct version version,
                struct error *error)
{
    AUTO_BUF struct buf packed = {0};
    AUTO_FREE char *previous = xasprintf("%s.previous", path), *spare = xasprintf("%s.spare", path);
    blob_pack(blob, version, NULL, &packed);
    unlink(spare);
    bool kept = link(path, spare) == 0;
    bool written = file_write(path, packed.data, packed.size, 0600, error);
    if (kept && (!written || rename(spare, previous) != 0))
        unlink(spare);
    return written;
}

static struct blob *load_one(const char *path, struct version *version, struct error *error)
{
    AUTO_BUF struct buf packed = {0};
    return file_read(path, BLOB_LIMIT, &packed, error)
               ? blob_unpack(packed.data, packed.size, NULL, version, error)
               : NULL;
}

struct blob *blob_load(const char *path, struct version *version, struct error *error)
{
    AUTO_FREE char *previous = xasprintf("%s.previous", path);
    struct blob *blob = load_one(path, version, error);
    return blob ? blob : load_one(previous, version, NULL);
}
