#include "cli/signals.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/util.h"

volatile sig_atomic_t zs_interrupted;

static bool is_attached;
static _Atomic pid_t launched;
static const char *_Atomic doomed_file;

static void on_interrupt(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    pid_t pid = launched;
    zs_interrupted = number;
    if (pid > 0 && info->si_code != SI_KERNEL && info->si_pid != pid)
        kill(pid, number);
    errno = saved;
}

static void on_death(int number, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    const char *path = doomed_file;
    if (path)
        unlink(path);
    signal(number, SIG_DFL);
    raise(number);
}

/* The write that raised it fails, and is reported as any other. */
static void on_failed_write(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
}

static void catch_unless_ignored(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction given, action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
    if (sigaction(number, NULL, &given) == 0 && given.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

void zs_signals_install(bool has_target, bool attaches)
{
    static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    is_attached = attaches;
    /* A script's background job ignores SIGINT, but that is how an attachment is ended. */
    if (is_attached)
        signal(SIGINT, SIG_DFL);
    for (size_t i = 0; i < ZS_COUNT(interrupts); i++)
        catch_unless_ignored(interrupts[i], has_target ? on_interrupt : on_death);
    /* A filter ends quietly when its reader leaves, but a target must first be let go. */
    catch_unless_ignored(SIGPIPE, has_target ? on_failed_write : on_death);
    catch_unless_ignored(SIGXFSZ, on_failed_write);
}

void zs_signals_forward_to(pid_t pid)
{
    launched = pid;
    if (pid > 0 && zs_interrupted)
        kill(pid, zs_interrupted);
}

void zs_signals_on_start(void *context, pid_t pid)
{
    (void)context;
    if (!is_attached)
        zs_signals_forward_to(pid);
}

void zs_signals_remove_on_death(const char *temporary)
{
    doomed_file = temporary;
}
