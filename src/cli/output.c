#include "cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cli/signals.h"

#define MAX_LINKS 40
#define NEW_FILE_MODE 0666
#define TEMPORARY_NAME ".zenscope-XXXXXX"

static int directory_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* A link such as /dev/stdout leads through /proc to an open file, which is not ours to replace. */
static bool is_in_proc(const char *path)
{
    char directory[PATH_MAX + 1];
    struct statfs system;
    snprintf(directory, sizeof directory, "%.*s.", directory_length(path), path);
    return statfs(directory, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* Unlike realpath, this follows a link to a file that does not exist yet. */
static bool follow_links(const char *name, char path[PATH_MAX])
{
    bool fits = snprintf(path, PATH_MAX, "%s", name) < PATH_MAX;
    for (int links = 0; fits && links < MAX_LINKS; links++) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0 || is_in_proc(path))
            return true;
        int kept = target[0] == '/' ? 0 : directory_length(path);
        fits = snprintf(path + kept, (size_t)(PATH_MAX - kept), "%.*s", (int)length, target) <
               PATH_MAX - kept;
    }
    errno = fits ? ELOOP : ENAMETOOLONG;
    return false;
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return NEW_FILE_MODE & ~mask;
}

/* `old` is NULL if nothing is at `path` yet. */
static int open_temporary(struct zs_output *output, const char *path, const struct stat *old)
{
    char *temporary;
    if (old && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0)
        return -1;
    if (!(output->destination = strdup(path)) ||
        asprintf(&temporary, "%.*s" TEMPORARY_NAME, directory_length(path), path) < 0)
        return -1;
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0) {
        free(temporary);
        return -1;
    }
    output->temporary = temporary;
    zs_signals_remove_on_death(temporary);
    /* Only root can keep another user's ownership. If the group changes, its rights do not pass. */
    mode_t mode = old ? old->st_mode & ACCESSPERMS : new_file_mode();
    if (old && fchown(fd, old->st_uid, old->st_gid) != 0 && fchown(fd, (uid_t)-1, old->st_gid) != 0)
        mode &= ~(mode_t)S_IRWXG;
    fchmod(fd, mode);
    return fd;
}

static bool is_open_as(const struct stat *file, int fd)
{
    struct stat stream;
    return fstat(fd, &stream) == 0 && stream.st_dev == file->st_dev &&
           stream.st_ino == file->st_ino && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

static int open_descriptor(struct zs_output *output, const char *name)
{
    if (strcmp(name, "-") == 0)
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    char path[PATH_MAX];
    struct stat old;
    if (!follow_links(name, path))
        return -1;
    if (stat(name, &old) != 0)
        return errno == ENOENT && *name ? open_temporary(output, path, NULL) : -1;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (is_open_as(&old, fd))
            return fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (S_ISREG(old.st_mode) && !is_in_proc(path))
        return open_temporary(output, path, &old);
    return open(name, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
}

int zs_output_open(struct zs_output *output, const char *name, struct zs_error *error)
{
    *output = (struct zs_output){.name = name};
    output->fd = open_descriptor(output, name);
    if (output->fd >= 0 && (output->file = fdopen(output->fd, "w")))
        return ZS_OK;
    zs_error_set_errno(error, "cannot write '%s'", name);
    zs_error_advise(error, "choose another place with -o FILE");
    if (output->fd >= 0)
        close(output->fd);
    zs_output_discard(output);
    return ZS_ERR_SYSTEM;
}

static void forget_paths(struct zs_output *output)
{
    if (output->temporary)
        zs_signals_remove_on_death(NULL);
    free(output->temporary);
    free(output->destination);
    *output = (struct zs_output){.name = output->name, .fd = -1};
}

int zs_output_commit(struct zs_output *output, struct zs_error *error)
{
    if (!output->file)
        return ZS_OK;
    bool lost = ferror(output->file);
    bool closed = fclose(output->file) == 0;
    output->file = NULL;
    if (lost && closed)
        errno = EIO;
    if (lost || !closed) {
        zs_error_set_errno(error, "cannot write '%s'", output->name);
        zs_output_discard(output);
        return ZS_ERR_SYSTEM;
    }
    int status = ZS_OK;
    if (output->temporary && rename(output->temporary, output->destination) != 0) {
        status = zs_fail_errno(error, "cannot replace '%s'", output->name);
        zs_error_advise(error, "the output is kept as '%s'", output->temporary);
    }
    forget_paths(output);
    return status;
}

void zs_output_discard(struct zs_output *output)
{
    if (output->file)
        fclose(output->file);
    if (output->temporary)
        unlink(output->temporary);
    forget_paths(output);
}
