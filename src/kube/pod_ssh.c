/* sshd gives a session none of its own environment. So the launcher's ssh sends the variables, and
 * the workers' sshd accepts them. Both settings add to the image's, and every release of OpenSSH
 * knows them, so they can stop no job. */
#include "smwarden/base/embed.h"
#include "smwarden/kube/color_pod.h"
#include "smwarden/kube/object.h"

#define VOLUME "smwarden-ssh"

EMBED(ssh_client_settings, EMBEDDED("etc/ssh/ssh_config.d/smwarden.conf"));
EMBED(ssh_server_settings, EMBEDDED("etc/ssh/sshd_config.d/smwarden.conf"));

static const struct side {
    const char *name, *text, *keyword;
} client = {"ssh", ssh_client_settings, "SendEnv"},
  server = {"sshd", ssh_server_settings, "AcceptEnv"};

static char *setting_of(const struct side *side, bool has_library)
{
    const char *line = strstr(side->text, side->keyword);
    return xasprintf("%.*s%s", (int)strcspn(line, "\n"), line, has_library ? " LD_PRELOAD" : "");
}

/* Inside another volume our file could not be mounted, and the container would not start. */
static bool is_covered(const json_t *mounts, const char *path)
{
    JSON_EACH(mount, mounts) {
        const char *above = json_get_text(mount, "mountPath"), *rest = text_after(path, above);
        if (rest && (!*rest || *rest == '/' || text_ends_with(above, "/")))
            return true;
    }
    return false;
}

/* The kubelet makes a file of an annotation. Returns that item of the volume. */
static json_t *add_file(json_t *pod, const struct side *side, bool has_library)
{
    AUTO_FREE char *key = xasprintf("smwarden/%s", side->name);
    AUTO_FREE char *path = xasprintf("/etc/ssh/%s_config.d/smwarden.conf", side->name);
    AUTO_FREE char *setting = setting_of(side, has_library);
    json_object_set_new(
        object_ensure(json_object_get(pod, "metadata"), "annotations", json_object()), key,
        json_pack("s+", setting, "\n"));
    JSON_EACH(container, object_at(pod, "spec.containers")) {
        json_t *mounts = object_ensure(container, "volumeMounts", json_array());
        if (!is_covered(mounts, path))
            json_array_append_new(mounts, json_pack("{ss ss ss sb}", "name", VOLUME, "mountPath",
                                                    path, "subPath", side->name, "readOnly", true));
    }
    return json_pack("{ss s{so}}", "path", side->name, "fieldRef", "fieldPath",
                     json_textf("metadata.annotations['%s']", key));
}

/* An sshd with a file of its own, or from before OpenSSH 8.2, reads no sshd_config.d. */
static void add_argument(json_t *container, bool has_library)
{
    const char *program =
        json_string_value(json_array_get(json_object_get(container, "command"), 0));
    if (!program || !text_equal(basename(program), "sshd"))
        return;
    AUTO_FREE char *setting = setting_of(&server, has_library);
    json_auto_t *argument = json_pack("s+", "-o", setting);
    json_t *arguments = object_ensure(container, "args", json_array());
    JSON_EACH(given, arguments)
        if (json_equal(given, argument))
            return;
    json_array_append(arguments, argument);
}

void pod_pass_through_ssh(json_t *pod, bool has_library)
{
    json_auto_t *items = json_array();
    json_array_append_new(items, add_file(pod, &client, has_library));
    json_array_append_new(items, add_file(pod, &server, has_library));
    json_t *volumes = object_ensure(json_object_get(pod, "spec"), "volumes", json_array());
    if (!object_find_named(volumes, VOLUME))
        json_array_append_new(
            volumes, json_pack("{ss s{sO}}", "name", VOLUME, "downwardAPI", "items", items));
    JSON_EACH(container, object_at(pod, "spec.containers"))
        add_argument(container, has_library);
}
