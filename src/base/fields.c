#include "smwarden/base/fields.h"

#include "smwarden/base/text.h"

static json_t *write_field(const struct field *field, const void *at)
{
    switch (field->type) {
    case FIELD_INT:
        return json_integer(field->size == sizeof(int64_t) ? *(const int64_t *)at
                                                           : *(const uint32_t *)at);
    case FIELD_BOOL:
        return json_boolean(*(const bool *)at);
    case FIELD_GUID:
        return json_guid(*(const uint64_t *)at);
    case FIELD_TEXT:
        return json_text(at);
    default:
        return json_string(field->choices[*(const unsigned *)at]);
    }
}

json_t *fields_to_json(const struct field *fields, const void *from)
{
    json_t *json = json_object();
    for (const struct field *field = fields; field->name; field++)
        json_object_set_new(json, field->name,
                            write_field(field, (const char *)from + field->offset));
    return json;
}

static unsigned find_choice(const char *const *choices, const char *name)
{
    for (unsigned i = 0; choices[i]; i++)
        if (text_equal(choices[i], name))
            return i;
    return 0;
}

void fields_from_json(const struct field *fields, const json_t *json, void *to)
{
    for (const struct field *field = fields; field->name; field++) {
        void *at = (char *)to + field->offset;
        if (field->type == FIELD_INT && field->size == sizeof(int64_t))
            *(int64_t *)at = json_get_int(json, field->name);
        else if (field->type == FIELD_INT)
            *(uint32_t *)at = (uint32_t)json_get_int(json, field->name);
        else if (field->type == FIELD_BOOL)
            *(bool *)at = json_get_bool(json, field->name);
        else if (field->type == FIELD_GUID)
            *(uint64_t *)at = json_get_guid(json, field->name);
        else if (field->type == FIELD_TEXT)
            text_copy(at, field->size, json_get_text(json, field->name));
        else
            *(unsigned *)at = find_choice(field->choices, json_get_text(json, field->name));
    }
}
