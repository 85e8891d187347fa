#include "cli/repeat.h"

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

static bool wait_for(const struct zs_repeat *repeat, int fd, short event)
{
    struct pollfd fds[] = {{.fd = fd, .events = event}, {.fd = repeat->stop, .events = POLLIN}};
    return poll(fds, 2, -1) > 0 && !fds[1].revents;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static void *copy_input(void *context)
{
    struct zs_repeat *repeat = context;
    char bytes[PIPE_BUF];
    while (wait_for(repeat, repeat->feed, POLLOUT) && wait_for(repeat, repeat->source, POLLIN)) {
        ssize_t count = read(repeat->source, bytes, sizeof bytes);
        repeat->copied_all = count == 0;
        if (count <= 0)
            break;
        if (fwrite(bytes, (size_t)count, 1, repeat->copy) != 1)
            repeat->copy_errno = errno;
        if (write(repeat->feed, bytes, (size_t)count) != count)
            break;
    }
    close(repeat->feed);
    return NULL;
}

static int start_copier(struct zs_repeat *repeat, struct zs_error *error)
{
    int ends[2];
    ZS_TRY(zs_scratch_file(&repeat->copy, error));
    if ((repeat->stop = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (repeat->source = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) < 0 ||
        pipe2(ends, O_CLOEXEC) != 0)
        return zs_fail_errno(error, "cannot copy the standard input");
    repeat->feed = ends[1];
    dup2(ends[0], STDIN_FILENO);
    close(ends[0]);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&repeat->copier, NULL, copy_input, repeat);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    repeat->copying = failure == 0;
    if (repeat->copying)
        return ZS_OK;
    close(repeat->feed);
    errno = failure;
    return zs_fail_errno(error, "cannot start a thread");
}

static void stop_copier(struct zs_repeat *repeat)
{
    if (!repeat->copying)
        return;
    eventfd_write(repeat->stop, 1);
    pthread_join(repeat->copier, NULL);
    repeat->copying = false;
    if (fflush(repeat->copy) != 0)
        repeat->copy_errno = errno;
}

int zs_repeat_begin(struct zs_repeat *repeat, struct zs_error *error)
{
    *repeat = (struct zs_repeat){.source = -1, .stop = -1};
    ZS_TRY(zs_scratch_file(&repeat->output, error));
    ZS_TRY(zs_scratch_file(&repeat->errors, error));
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0)
        return ZS_OK;
    if (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)) {
        repeat->kind = ZS_REPEAT_PIPE;
        return start_copier(repeat, error);
    }
    repeat->start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    repeat->kind = isatty(STDIN_FILENO) ? ZS_REPEAT_TERMINAL
                   : repeat->start >= 0 ? ZS_REPEAT_FILE
                                        : ZS_REPEAT_DEVICE;
    return ZS_OK;
}

static bool empty(int fd)
{
    return ftruncate(fd, 0) == 0 && lseek(fd, 0, SEEK_SET) == 0;
}

int zs_repeat_first(struct zs_repeat *repeat, struct zs_child_streams *streams,
                    struct zs_error *error)
{
    *streams =
        (struct zs_child_streams){ZS_CHILD_INHERIT, fileno(repeat->output), fileno(repeat->errors)};
    if (!empty(streams->output) || !empty(streams->errors))
        return zs_fail_errno(error, "cannot empty a temporary file");
    return ZS_OK;
}

int zs_repeat_next(struct zs_repeat *repeat, struct zs_child_streams *streams,
                   struct zs_error *error)
{
    ZS_TRY(zs_repeat_first(repeat, streams, error));
    stop_copier(repeat);
    if ((errno = repeat->copy_errno))
        return zs_fail_errno(error, "cannot keep a copy of the standard input");
    if (repeat->kind == ZS_REPEAT_TERMINAL)
        streams->input = ZS_CHILD_NULL;
    if (repeat->kind == ZS_REPEAT_PIPE)
        streams->input = fileno(repeat->copy);
    if ((repeat->kind == ZS_REPEAT_PIPE && lseek(streams->input, 0, SEEK_SET) < 0) ||
        (repeat->kind == ZS_REPEAT_FILE && lseek(STDIN_FILENO, repeat->start, SEEK_SET) < 0))
        return zs_fail_errno(error, "cannot rewind the standard input");
    return ZS_OK;
}

bool zs_repeat_ran_dry(const struct zs_repeat *repeat)
{
    struct stat copy;
    return repeat->kind == ZS_REPEAT_PIPE && !repeat->copying && !repeat->copied_all &&
           fstat(fileno(repeat->copy), &copy) == 0 && copy.st_size > 0 &&
           lseek(fileno(repeat->copy), 0, SEEK_CUR) == copy.st_size;
}

void zs_repeat_end(struct zs_repeat *repeat)
{
    stop_copier(repeat);
    if (repeat->source >= 0) {
        dup2(repeat->source, STDIN_FILENO);
        close(repeat->source);
    }
    if (repeat->stop >= 0)
        close(repeat->stop);
    FILE *files[] = {repeat->copy, repeat->output, repeat->errors};
    for (size_t i = 0; i < 3; i++)
        if (files[i])
            fclose(files[i]);
}
