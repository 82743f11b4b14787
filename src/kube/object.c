#include "smwarden/kube/object.h"

#include <ctype.h>
#include <gnutls/gnutls.h>

enum {
    LONGEST_LABEL = 63,
    LONGEST_PREFIX = 253
};

json_t *object_parse(const char *text, size_t size, struct error *error)
{
    json_error_t cause;
    return json_loadb(text ?: "", size, JSON_ALLOW_NUL, &cause)
               ?: FAIL_NULL(error, "not valid JSON: %s", cause.text);
}

json_t *object_at(const json_t *object, const char *path)
{
    char keys[128], *rest = keys;
    TEXT_COPY(keys, path);
    while (object && rest)
        object = json_object_get(object, strsep(&rest, "."));
    return (json_t *)object;
}

const char *object_text(const json_t *object, const char *path)
{
    return json_string_value(object_at(object, path)) ?: "";
}

const char *object_label(const json_t *object, const char *key)
{
    return json_get_text(object_at(object, "metadata.labels"), key);
}

const char *object_annotation(const json_t *object, const char *key)
{
    return json_get_text(object_at(object, "metadata.annotations"), key);
}

void object_put_named(json_t *list, const char *name, json_t *item)
{
    for (size_t i = 0; i < json_array_size(list);) {
        if (!text_equal(json_get_text(json_array_get(list, i), "name"), name)) {
            i++;
        } else if (item) {
            json_array_set_new(list, i++, item);
            item = NULL;
        } else {
            json_array_remove(list, i);
        }
    }
    if (item)
        json_array_append_new(list, item);
}

json_t *object_find_named(const json_t *list, const char *name)
{
    json_t *found = NULL;
    JSON_EACH(item, list)
        if (text_equal(json_get_text(item, "name"), name))
            found = item;
    return found;
}

json_t *object_from_bytes(const char *text)
{
    gnutls_datum_t encoded;
    if (gnutls_base64_encode2(&(gnutls_datum_t){(void *)text, strlen(text)}, &encoded) < 0)
        abort();
    json_t *string = json_stringn((const char *)encoded.data, encoded.size);
    gnutls_free(encoded.data);
    return string;
}

char *object_to_bytes(const char *base64)
{
    gnutls_datum_t bytes;
    if (gnutls_base64_decode2(&(gnutls_datum_t){(void *)base64, strlen(base64)}, &bytes) < 0)
        return xstrdup("");
    char *text = xmemdup(bytes.data, bytes.size);
    gnutls_free(bytes.data);
    return text;
}

json_t *object_ensure(json_t *object, const char *key, json_t *empty)
{
    const json_t *member = json_object_get(object, key);
    if (member && json_typeof(member) == json_typeof(empty))
        json_decref(empty);
    else
        json_object_set_new(object, key, empty);
    return json_object_get(object, key);
}

static bool is_word(const char *text, size_t longest, const char *forbidden)
{
    return text_is_name(text, longest) && isalnum((unsigned char)text[strlen(text) - 1]) &&
           !strpbrk(text, forbidden);
}

#define NOT_IN_DNS "_ABCDEFGHIJKLMNOPQRSTUVWXYZ"

bool is_label_key(const char *text)
{
    AUTO_FREE char *prefix = xstrdup(text);
    char *name = prefix;
    strsep(&name, "/");
    return is_word(name ?: text, LONGEST_LABEL, "") &&
           (!name || is_word(prefix, LONGEST_PREFIX, NOT_IN_DNS));
}

bool is_dns_label(const char *text)
{
    return is_word(text, LONGEST_LABEL, "." NOT_IN_DNS);
}
