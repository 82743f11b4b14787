/* A SPANK plugin that stands in for pyxis. With `srun --image=DIR`, its task hook gives the task
 * the variables in DIR/environment, over its own, and moves it into a mount namespace whose root
 * is DIR. It first binds what DIR/fstab lists, as enroot does for its mounts.d. Like pyxis it has
 * no privileges by then, so it makes a user namespace first. */
#include <limits.h>
#include <mntent.h>
#include <sched.h>
#include <slurm/spank.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

SPANK_PLUGIN(container, 1)

static char image[PATH_MAX];

static int take_image(int value, const char *argument, int remote)
{
    snprintf(image, sizeof image, "%s", argument);
    return 0;
}

struct spank_option spank_options[] = {
    {"image", "DIR", "Run in this root directory", 1, 0, take_image}, SPANK_OPTIONS_TABLE_END};

static void import_environment(spank_t spank)
{
    char name[256], value[256];
    FILE *file = fopen("environment", "re");
    while (file && fscanf(file, " %255[^=]=%255s", name, value) == 2)
        spank_setenv(spank, name, value, 1);
    if (file)
        fclose(file);
}

static bool write_map(const char *path, const char *format, unsigned id)
{
    FILE *file = fopen(path, "we");
    return file && (fprintf(file, format, id, id) > 0) & (fclose(file) == 0);
}

/* Without its own IDs there, the task could create nothing. */
static bool enter_namespaces(void)
{
    unsigned user = geteuid(), group = getegid();
    return prctl(PR_SET_DUMPABLE, 1) == 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           write_map("/proc/self/setgroups", "deny", 0) &&
           write_map("/proc/self/uid_map", "%u %u 1", user) &&
           write_map("/proc/self/gid_map", "%u %u 1", group);
}

static void make_directories(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

static bool bind_listed(void)
{
    FILE *fstab = setmntent("fstab", "re");
    bool good = true;
    for (struct mntent *entry; fstab && (entry = getmntent(fstab));) {
        char target[PATH_MAX];
        snprintf(target, sizeof target, ".%s/", entry->mnt_dir);
        if (strstr(entry->mnt_opts, "x-create=dir"))
            make_directories(target);
        good &=
            hasmntopt(entry, "bind") && mount(entry->mnt_fsname, target, NULL, MS_BIND, NULL) == 0;
    }
    if (fstab)
        endmntent(fstab);
    return good;
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    if (!*image)
        return 0;
    bool entered = enter_namespaces() && mount(image, image, NULL, MS_BIND, NULL) == 0 &&
                   chdir(image) == 0 && bind_listed() && syscall(SYS_pivot_root, ".", ".") == 0 &&
                   umount2(".", MNT_DETACH) == 0 && chdir("/") == 0;
    if (entered)
        import_environment(spank);
    else
        slurm_error("container: cannot enter %s: %m", image);
    return entered ? 0 : -1;
}
