/* Keeping secrets out of a bundle: each is blanked where it is configured, and then its value is
 * looked for everywhere else, since a fence agent or OpenSM may have echoed it into a log. */
#include "bundle.h"

#include "smwarden/base/file.h"
#include "smwarden/opensm/options.h"

#include <byteswap.h>
#include <ctype.h>
#include <yaml.h>

enum {
    FILE_LIMIT = 1 << 20,
    /* Anything shorter would match all over a log, and so give itself away. */
    SHORTEST_PASSWORD = 4,
    SMALLEST_KEY = 0x10000,
};

static void learn(struct secrets *secrets, const char *text)
{
    if (strlen(text) < SHORTEST_PASSWORD)
        return;
    *LIST_ADD(&secrets->list) = xstrdup(text);
    json_auto_t *string = json_text(text);
    AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    *LIST_ADD(&secrets->list) = xmemdup(quoted + 1, strlen(quoted) - 2);
}

/* Each line is a secret or, with `named`, NAME=SECRET. */
static void learn_file(struct secrets *secrets, const char *path, bool named)
{
    AUTO_BUF struct buf text = {0};
    if (!path || !file_read(path, FILE_LIMIT, &text, NULL))
        return;
    for (char *rest = text.data, *line; (line = text_next_line(&rest));)
        learn(secrets, text_trim(named && strchr(line, '=') ? strchr(line, '=') + 1 : line));
}

void secrets_learn_config(struct secrets *secrets, const struct config *config)
{
    const char *const files[] = {config->key_file, config->second_key_file, config->api.token_file,
                                 config->api.job_token_file};
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        learn_file(secrets, files[i], false);
    LIST_EACH(fence, &config->fencing)
        learn_file(secrets, fence->secrets_file, true);
}

static void learn_key(struct secrets *secrets, const char *value)
{
    uint64_t key = strtoull(value, NULL, 0);
    if (!isdigit((unsigned char)*value))
        learn(secrets, value);
    if (key < SMALLEST_KEY)
        return;
    *LIST_ADD(&secrets->list) = xasprintf("%" PRIx64, key);
    *LIST_ADD(&secrets->list) = xasprintf("%" PRIu64, key);
    /* Some of OpenSM's messages print a key in the wire's byte order. */
    *LIST_ADD(&secrets->list) = xasprintf("%" PRIx64, (uint64_t)bswap_64(key));
}

static void rewrite_lines(struct buf *text, struct secrets *secrets)
{
    AUTO_FREE char *old = buf_take(text);
    for (char *rest = old, *line; (line = text_next_line(&rest));) {
        AUTO_OPTIONS struct opensm_options parsed = {0};
        if (secrets)
            opensm_options_parse(&parsed, line);
        const struct opensm_option *option = parsed.list.items;
        if (option && opensm_option_is_secret(option->name)) {
            learn_key(secrets, option->value);
            buf_printf(text, "%s (hidden)\n", option->name);
        } else {
            opensm_redact(line);
            buf_printf(text, "%s\n", line);
        }
    }
}

void secrets_take_opensm(struct secrets *secrets, struct buf *text)
{
    rewrite_lines(text, secrets);
}

void secrets_redact_log(struct buf *text)
{
    rewrite_lines(text, NULL);
}

static const char *scalar_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : "";
}

static bool names_a_password(const char *name)
{
    static const char *const marks[] = {"pass", "secret", "token", "key", "community", "auth"};
    for (size_t i = 0; i < ARRAY_LEN(marks); i++)
        if (strcasestr(name, marks[i]))
            return true;
    return false;
}

/* Agents name their options freely, so every value goes; their length too. */
static void hide_values(struct secrets *secrets, yaml_document_t *document, yaml_node_t *mapping)
{
    for (yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
         pair < mapping->data.mapping.pairs.top; pair++) {
        yaml_node_t *value = yaml_document_get_node(document, pair->value);
        if (value->type != YAML_SCALAR_NODE || text_equal(scalar_of(value), "(hidden)"))
            continue;
        if (names_a_password(scalar_of(yaml_document_get_node(document, pair->key))))
            learn(secrets, scalar_of(value));
        free(value->data.scalar.value);
        value->data.scalar.value = (yaml_char_t *)xstrdup("(hidden)");
        value->data.scalar.length = strlen("(hidden)");
    }
}

static void hide_user_of_url(struct secrets *secrets, char *text)
{
    char *user = strstr(text, "://");
    char *end = user ? memrchr(user + 3, '@', strcspn(user + 3, "/")) : NULL;
    if (!end)
        return;
    user += strlen("://");
    AUTO_FREE char *credentials = xmemdup(user, end - user);
    learn(secrets, credentials);
    memset(user, '*', end - user);
}

static void hide_in_node(struct secrets *secrets, yaml_document_t *document, yaml_node_t *node)
{
    if (node->type == YAML_SCALAR_NODE)
        hide_user_of_url(secrets, (char *)node->data.scalar.value);
    if (node->type != YAML_MAPPING_NODE)
        return;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        yaml_node_t *value = yaml_document_get_node(document, pair->value);
        if (value->type == YAML_MAPPING_NODE &&
            strstr(scalar_of(yaml_document_get_node(document, pair->key)), "options"))
            hide_values(secrets, document, value);
    }
}

static int append(void *text, unsigned char *data, size_t size)
{
    buf_add(text, data, size);
    return 1;
}

bool secrets_take_yaml(struct secrets *secrets, struct buf *text, struct error *error)
{
    AUTO_BUF struct buf old = *text;
    CLEANUP(yaml_parser_delete) yaml_parser_t parser;
    CLEANUP(yaml_emitter_delete) yaml_emitter_t emitter;
    yaml_document_t document;
    *text = (struct buf){0};
    yaml_parser_initialize(&parser);
    yaml_emitter_initialize(&emitter);
    yaml_parser_set_input_string(&parser, (const unsigned char *)buf_text(&old), old.size);
    if (!yaml_parser_load(&parser, &document))
        return FAIL(error, "it is not YAML");
    for (yaml_node_t *node = document.nodes.start; node < document.nodes.top; node++)
        hide_in_node(secrets, &document, node);
    yaml_emitter_set_output(&emitter, append, text);
    yaml_emitter_set_width(&emitter, -1);
    return yaml_emitter_dump(&emitter, &document) || FAIL(error, "it cannot be rewritten");
}

void secrets_scrub(const struct secrets *secrets, struct buf *text)
{
    /* Matching in a copy keeps one secret from breaking up another that contains it. */
    AUTO_FREE char *original = xstrdup(buf_text(text));
    LIST_EACH(secret, &secrets->list)
        for (const char *at = original; (at = strcasestr(at, *secret)); at++)
            memset(text->data + (at - original), '*', strlen(*secret));
}

void secrets_free(struct secrets *secrets)
{
    LIST_EACH(secret, &secrets->list)
        free(*secret);
    free(secrets->list.items);
}
