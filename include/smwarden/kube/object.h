/* Reading Kubernetes objects. What is missing or mistyped reads as NULL, "" or 0. */
#pragma once

#include "smwarden/base/json.h"
#include "smwarden/base/text.h"

/* Unlike json_read this allows \u0000, which anybody can put in a Pod. */
json_t *object_parse(const char *text, size_t size, struct error *error);

/* `path` is keys between dots, such as "spec.template.spec". */
json_t *object_at(const json_t *object, const char *path);
const char *object_text(const json_t *object, const char *path) __attribute__((returns_nonnull));
const char *object_label(const json_t *object, const char *key) __attribute__((returns_nonnull));
const char *object_annotation(const json_t *object, const char *key)
    __attribute__((returns_nonnull));
/* In a list of objects with a `name`: the last of that name, which is the one that counts. */
json_t *object_find_named(const json_t *list, const char *name);
/* Makes `item` the only one of its name in such a list, or removes them all if it is NULL. It takes
 * the place of the first, since later variables may refer to it. Takes over `item`. */
void object_put_named(json_t *list, const char *name, json_t *item);
/* The member `key`, which is first set to `empty` if it is of another type. Takes over `empty`. */
json_t *object_ensure(json_t *object, const char *key, json_t *empty);

/* Kubernetes has bytes as base64. The second gives no text for what is not. */
json_t *object_from_bytes(const char *text);
char *object_to_bytes(const char *base64);

bool is_label_key(const char *text);
bool is_dns_label(const char *text);
