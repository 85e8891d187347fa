#include "process/generated.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/prefix.h"
#include "base/util.h"
#include "host/sysfs.h"
#include "process/locate.h"

#define FOLDER "/tmp"
#define UNKNOWN_OWNER ((uid_t)-1)

/* A start time is known to a tick, and a file's to the kernel's coarse clock. */
#define CLOCK_SLACK 0.05

static pid_t innermost_pid(pid_t pid)
{
    char path[32], line[256];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return pid;
    while (fgets(line, sizeof line, file))
        if (zs_starts_with(line, "NStgid:\t"))
            pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
    fclose(file);
    return pid;
}

static void find_start_time(struct zs_generated *generated)
{
    enum { FIELDS_BEFORE_START = 20 }; /* counted from the end of the name */
    char text[1024];
    if (!zs_sysfs_text(text, sizeof text, "/proc/%d/stat", generated->pid))
        return;
    const char *at = strrchr(text, ')');
    for (int field = 0; at && field < FIELDS_BEFORE_START; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return;
    struct timespec since_boot;
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    double ticks = (double)strtoull(at, NULL, 10);
    generated->started =
        zs_wall_seconds() - zs_seconds_of(since_boot) + ticks / (double)sysconf(_SC_CLK_TCK);
}

struct zs_generated zs_generated_assume(pid_t pid, double started)
{
    struct zs_generated generated = {pid, .folder_fd = -1, UNKNOWN_OWNER, started};
    snprintf(generated.map_path, sizeof generated.map_path, FOLDER "/perf-%d.map", pid);
    return generated;
}

struct zs_generated zs_generated_open(pid_t pid, double started)
{
    char path[48];
    struct stat process, theirs, ours;
    snprintf(path, sizeof path, "/proc/%d/root" FOLDER, pid);
    if (stat(path, &theirs) != 0)
        return zs_generated_assume(pid, started);
    struct zs_generated generated = zs_generated_assume(innermost_pid(pid), started);
    generated.pid = pid;
    find_start_time(&generated);
    if (stat(FOLDER, &ours) != 0 || ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino)
        generated.folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    snprintf(path, sizeof path, "/proc/%d", pid);
    /* Root owns the entries of a process that has dropped its privileges. */
    if (stat(path, &process) == 0 && process.st_uid != 0)
        generated.owner = process.st_uid;
    return generated;
}

void zs_generated_close(struct zs_generated *generated)
{
    if (generated->folder_fd >= 0)
        close(generated->folder_fd);
    if (generated->jitdump)
        fclose(generated->jitdump);
    generated->folder_fd = -1;
    generated->jitdump = NULL;
}

void zs_generated_offer(struct zs_generated *generated, const struct zs_mapping *mapping)
{
    char path[PATH_MAX];
    struct stat status;
    if (!generated->jitdump && zs_listing_is_jitdump(mapping->path) &&
        zs_mapping_locate(generated->pid, mapping, path, &status))
        generated->jitdump = zs_listing_open("%s", path);
}

static const char *name_in_folder(const struct zs_generated *generated)
{
    return generated->folder_fd < 0 ? generated->map_path : basename(generated->map_path);
}

/* Anyone may write to /tmp, and pids come round again. */
static bool has_own_map(const struct zs_generated *generated, struct stat *status)
{
    if (fstatat(generated->folder_fd, name_in_folder(generated), status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    bool is_trusted = generated->owner == UNKNOWN_OWNER || status->st_uid == generated->owner ||
                      status->st_uid == geteuid() || status->st_uid == 0;
    return S_ISREG(status->st_mode) && is_trusted &&
           zs_seconds_of(status->st_mtim) + CLOCK_SLACK >= generated->started;
}

uint64_t zs_generated_map_size(const struct zs_generated *generated)
{
    struct stat status;
    return has_own_map(generated, &status) ? (uint64_t)status.st_size : 0;
}

int zs_generated_read(const struct zs_generated *generated, struct zs_symtab *table, bool *is_timed,
                      struct zs_error *error)
{
    if (generated->jitdump) {
        rewind(generated->jitdump);
        ZS_TRY(zs_listing_read_jitdump(generated->jitdump, table, error));
    }
    *is_timed = table->symbols.count;
    if (*is_timed || !zs_generated_map_size(generated))
        return ZS_OK;
    int fd = openat(generated->folder_fd, name_in_folder(generated),
                    O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return ZS_OK;
    FILE *file = fdopen(fd, "r");
    if (!file) {
        close(fd);
        return zs_fail_memory(error);
    }
    int status = zs_listing_read_perf_map(file, table, error);
    fclose(file);
    return status;
}
