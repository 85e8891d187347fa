#include "cli/rerun.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

int zs_scratch_file(FILE **file, struct zs_error *error)
{
    /* /tmp is often in memory, and a trace can be large. */
    const char *folder = getenv("TMPDIR");
    if (!folder || !folder[0])
        folder = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/zenscope.XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        zs_error_set_errno(error, "cannot make a temporary file in %s", folder);
        zs_error_advise(error, "set TMPDIR to a folder that you can write to");
        return ZS_ERR_SYSTEM;
    }
    unlink(path);
    if ((*file = fdopen(fd, "w+")))
        return ZS_OK;
    close(fd);
    return zs_fail_memory(error);
}

static bool wait_for(const struct zs_rerun *rerun, int fd, short event)
{
    struct pollfd fds[] = {{.fd = fd, .events = event}, {.fd = rerun->stop, .events = POLLIN}};
    return poll(fds, 2, -1) > 0 && !fds[1].revents;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static void *copy_input(void *context)
{
    struct zs_rerun *rerun = context;
    char bytes[PIPE_BUF];
    while (wait_for(rerun, rerun->feed, POLLOUT) && wait_for(rerun, rerun->source, POLLIN)) {
        ssize_t count = read(rerun->source, bytes, sizeof bytes);
        rerun->copied_all = count == 0;
        if (count <= 0)
            break;
        if (fwrite(bytes, (size_t)count, 1, rerun->copy) != 1)
            rerun->copy_errno = errno;
        if (write(rerun->feed, bytes, (size_t)count) != count)
            break;
    }
    close(rerun->feed);
    return NULL;
}

static int start_copier(struct zs_rerun *rerun, struct zs_error *error)
{
    int ends[2];
    ZS_TRY(zs_scratch_file(&rerun->copy, error));
    if ((rerun->stop = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (rerun->source = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        pipe2(ends, O_CLOEXEC) != 0)
        return zs_fail_errno(error, "cannot copy the standard input");
    rerun->feed = ends[1];
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&rerun->copier, NULL, copy_input, rerun);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    rerun->copying = failure == 0;
    if (rerun->copying)
        return ZS_OK;
    close(rerun->feed);
    errno = failure;
    return zs_fail_errno(error, "cannot start a thread");
}

static void stop_copier(struct zs_rerun *rerun)
{
    if (!rerun->copying)
        return;
    eventfd_write(rerun->stop, 1);
    pthread_join(rerun->copier, NULL);
    rerun->copying = false;
    if (fflush(rerun->copy) != 0)
        rerun->copy_errno = errno;
}

int zs_rerun_begin(struct zs_rerun *rerun, struct zs_error *error)
{
    *rerun = (struct zs_rerun){.source = -1, .stop = -1};
    ZS_TRY(zs_scratch_file(&rerun->output, error));
    ZS_TRY(zs_scratch_file(&rerun->errors, error));
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0)
        return ZS_OK;
    if (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)) {
        rerun->kind = ZS_REPEAT_PIPE;
        return start_copier(rerun, error);
    }
    rerun->start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    rerun->kind = isatty(STDIN_FILENO) ? ZS_REPEAT_TERMINAL
                  : rerun->start >= 0  ? ZS_REPEAT_FILE
                                       : ZS_REPEAT_DEVICE;
    return ZS_OK;
}

static bool empty(int fd)
{
    return ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0;
}

int zs_rerun_first(struct zs_rerun *rerun, struct zs_child_streams *streams, struct zs_error *error)
{
    *streams =
        (struct zs_child_streams){ZS_CHILD_INHERIT, fileno(rerun->output), fileno(rerun->errors)};
    if (!empty(streams->output) || !empty(streams->errors))
        return zs_fail_errno(error, "cannot empty a temporary file");
    return ZS_OK;
}

int zs_rerun_next(struct zs_rerun *rerun, struct zs_child_streams *streams, struct zs_error *error)
{
    ZS_TRY(zs_rerun_first(rerun, streams, error));
    stop_copier(rerun);
    if ((errno = rerun->copy_errno))
        return zs_fail_errno(error, "cannot keep a copy of the standard input");
    if (rerun->kind == ZS_REPEAT_TERMINAL)
        streams->input = ZS_CHILD_NULL;
    if (rerun->kind == ZS_REPEAT_PIPE)
        streams->input = fileno(rerun->copy);
    if ((rerun->kind == ZS_REPEAT_PIPE && lseek(streams->input, 0, SEEK_SET) < 0) ||
        (rerun->kind == ZS_REPEAT_FILE && lseek(STDIN_FILENO, rerun->start, SEEK_SET) < 0))
        return zs_fail_errno(error, "cannot rewind the standard input");
    return ZS_OK;
}

bool zs_rerun_ran_dry(const struct zs_rerun *rerun)
{
    struct stat copy;
    return rerun->kind == ZS_REPEAT_PIPE && !rerun->copying && !rerun->copied_all &&
           fstat(fileno(rerun->copy), &copy) == 0 && copy.st_size > 0 &&
           lseek(fileno(rerun->copy), 0, SEEK_CUR) == copy.st_size;
}

void zs_rerun_end(struct zs_rerun *rerun)
{
    stop_copier(rerun);
    if (rerun->source >= 0) {
        dup2(rerun->source, STDIN_FILENO);
        close(rerun->source);
    }
    if (rerun->stop >= 0)
        close(rerun->stop);
    FILE *files[] = {rerun->copy, rerun->output, rerun->errors};
    for (size_t i = 0; i < 3; i++)
        if (files[i])
            fclose(files[i]);
}
