#include "process/child.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_NOT_RUN 127
#define STREAM_COUNT 3

/* Until the exec, the parent's handlers would swallow a signal that is meant for the program. */
static void drop_handlers(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN &&
            action.sa_handler != SIG_DFL)
            signal(number, SIG_DFL);
    }
}

static bool redirect(const struct zs_child_streams *streams)
{
    int sources[STREAM_COUNT] = {streams->input, streams->output, streams->errors};
    /* Copies come first, since one stream's source may be another's place. */
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (sources[i] == ZS_CHILD_INHERIT)
            continue;
        int fd = sources[i] == ZS_CHILD_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : sources[i];
        sources[i] = fcntl(fd, F_DUPFD_CLOEXEC, STREAM_COUNT);
        if (sources[i] < 0)
            return false;
    }
    for (int i = 0; i < STREAM_COUNT; i++)
        if (sources[i] != ZS_CHILD_INHERIT && dup2(sources[i], i) < 0)
            return false;
    return true;
}

static _Noreturn void hold_then_exec(int channel, char *const *argv,
                                     const struct zs_child_streams *streams)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(channel, &go, sizeof go)) == sizeof go) {
        if (!streams || redirect(streams))
            execvp(argv[0], argv);
        int cause = errno;
        send(channel, &cause, sizeof cause, MSG_NOSIGNAL);
    }
    _exit(EXIT_NOT_RUN);
}

/* While SIGCHLD is ignored the kernel reaps children itself, and their status is lost. */
static bool stop_ignoring_sigchld(void)
{
    struct sigaction action;
    if (sigaction(SIGCHLD, NULL, &action) != 0 || action.sa_handler != SIG_IGN)
        return false;
    signal(SIGCHLD, SIG_DFL);
    return true;
}

static void restore_sigchld(struct zs_child *child)
{
    if (child->sigchld_was_ignored)
        signal(SIGCHLD, SIG_IGN);
    child->sigchld_was_ignored = false;
}

int zs_child_start(struct zs_child *child, char *const *argv,
                   const struct zs_child_streams *streams, struct zs_error *error)
{
    *child = (struct zs_child){.channel = -1};
    if (!argv || !argv[0])
        return zs_fail(error, ZS_ERR_ARGUMENT, "there is no command to run");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return zs_fail_errno(error, "cannot start '%s'", argv[0]);
    child->program = argv[0];
    child->channel = ends[0];
    child->sigchld_was_ignored = stop_ignoring_sigchld();

    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        drop_handlers();
        restore_sigchld(child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        hold_then_exec(ends[1], argv, streams);
    }
    int status = pid < 0 ? zs_fail_errno(error, "cannot start '%s'", argv[0]) : ZS_OK;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    close(ends[1]);
    if (status == ZS_OK)
        child->pid = pid;
    else
        zs_child_close(child);
    return status;
}

int zs_child_go(struct zs_child *child, struct zs_error *error)
{
    /* A child that a signal has already ended is no failure of ours: its status tells of it. */
    if (TEMP_FAILURE_RETRY(send(child->channel, "", 1, MSG_NOSIGNAL)) < 0 && errno != EPIPE)
        return zs_fail_errno(error, "cannot start '%s'", child->program);
    return ZS_OK;
}

/* Finds the file that execvp tried. */
static bool locate(const char *program, char path[PATH_MAX], struct stat *facts)
{
    if (strchr(program, '/'))
        return snprintf(path, PATH_MAX, "%s", program) < PATH_MAX && stat(path, facts) == 0;
    for (const char *entry = getenv("PATH"); entry && *program;) {
        int length = (int)strcspn(entry, ":");
        if (snprintf(path, PATH_MAX, "%.*s%s%s", length, entry, length ? "/" : "", program) <
                PATH_MAX &&
            stat(path, facts) == 0)
            return true;
        entry = entry[length] ? entry + length + 1 : NULL;
    }
    return false;
}

/* The file exists, so what exec missed is the program that it asks to be run by. */
static int explain_interpreter(const char *program, const char *path, struct zs_error *error)
{
    char head[256] = "";
    FILE *file = fopen(path, "re");
    if (file) {
        head[fread(head, 1, sizeof head - 1, file)] = '\0';
        fclose(file);
    }
    if (strncmp(head, "#!", 2) != 0) {
        zs_error_set(error, ZS_ERR_NO_PROGRAM, "cannot run '%s': its dynamic loader is missing",
                     program);
        zs_error_advise(error, "`readelf -l` names the loader that it was built for");
        return ZS_ERR_NO_PROGRAM;
    }
    char *interpreter = head + 2 + strspn(head + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    zs_error_set(error, ZS_ERR_NO_PROGRAM, "cannot run '%s': its interpreter '%s' is missing",
                 program, interpreter);
    zs_error_advise(error, strchr(interpreter, '\r') ? "convert its line ends from CRLF to LF"
                                                     : "install that, or mend the #! line");
    return ZS_ERR_NO_PROGRAM;
}

static int explain_missing(const char *program, struct zs_error *error)
{
    bool searched = !strchr(program, '/');
    zs_error_set(error, ZS_ERR_NO_PROGRAM, "cannot run '%s': %s", program,
                 searched ? "command not found on PATH" : "no such file");
    if (searched && access(program, X_OK) == 0)
        zs_error_advise(error, "for the one in this directory, write ./%s", program);
    else if (strchr(program, ' '))
        zs_error_advise(error, "give the program and its arguments as separate words");
    return ZS_ERR_NO_PROGRAM;
}

static int explain(const char *program, int cause, struct zs_error *error)
{
    char path[PATH_MAX], text[128];
    struct stat facts;
    bool exists = locate(program, path, &facts);
    if (cause == ENOENT)
        return exists ? explain_interpreter(program, path, error) : explain_missing(program, error);
    if (exists && S_ISDIR(facts.st_mode))
        return zs_fail(error, ZS_ERR_CANNOT_RUN, "cannot run '%s': it is a directory", program);
    if (exists && cause == EACCES && !(facts.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH))) {
        zs_error_set(error, ZS_ERR_CANNOT_RUN, "cannot run '%s': it is not executable", program);
        zs_error_advise(error, "if it is a program, allow it with chmod +x");
        return ZS_ERR_CANNOT_RUN;
    }
    return zs_fail(error, ZS_ERR_CANNOT_RUN, "cannot run '%s': %s", program,
                   strerror_r(cause, text, sizeof text));
}

int zs_child_check_exec(struct zs_child *child, struct zs_error *error)
{
    if (child->channel < 0)
        return ZS_OK;
    int cause;
    ssize_t size = TEMP_FAILURE_RETRY(recv(child->channel, &cause, sizeof cause, MSG_WAITALL));
    close(child->channel);
    child->channel = -1;
    return size == sizeof cause ? explain(child->program, cause, error) : ZS_OK;
}

int zs_child_release(struct zs_child *child, struct zs_error *error)
{
    ZS_TRY(zs_child_go(child, error));
    return zs_child_check_exec(child, error);
}

static int reap(struct zs_child *child, int flags, int *wait_status, struct zs_error *error)
{
    if (child->pid <= 0)
        return zs_fail(error, ZS_ERR_STATE, "the program has already been waited for");
    long found = TEMP_FAILURE_RETRY(wait4(child->pid, wait_status, flags, &child->usage));
    if (found == 0)
        return 0;
    child->pid = 0;
    return found > 0 ? 1 : zs_fail_errno(error, "cannot wait for '%s'", child->program);
}

int zs_child_wait(struct zs_child *child, int *wait_status, struct zs_error *error)
{
    ZS_TRY(reap(child, 0, wait_status, error));
    return ZS_OK;
}

int zs_child_poll(struct zs_child *child, int *wait_status, struct zs_error *error)
{
    return reap(child, WNOHANG, wait_status, error);
}

void zs_child_close(struct zs_child *child)
{
    if (child->pid > 0) {
        int status;
        kill(child->pid, SIGKILL);
        /* A traced child may report a last stop before its death. */
        while (TEMP_FAILURE_RETRY(waitpid(child->pid, &status, __WALL)) > 0 && WIFSTOPPED(status))
            ptrace(PTRACE_CONT, child->pid, NULL, NULL);
    }
    if (child->program && child->channel >= 0)
        close(child->channel);
    child->pid = 0;
    child->channel = -1;
    restore_sigchld(child);
}
