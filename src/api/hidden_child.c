#include "api/hidden_child.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

enum { STACK_SIZE = 8 << 20, KEPT_FD = STDERR_FILENO + 1 };

/* At the top of the keeper's stack, so that it lasts as long as the keeper. */
struct launch {
    void (*run)(int fd);
    int fd;
    pid_t pid;
    int cause;
    _Atomic pid_t busy; /* cleared by the keeper, or by the kernel if it dies first */
};

static void become_hidden_child(const struct launch *launch)
{
    sigset_t none;
    sigemptyset(&none);
    setpgid(0, 0);
    prctl(PR_SET_NAME, ZS_HIDDEN_CHILD_NAME);
    /* Ignoring a signal discards it, if the caller's group had been sent one by now. */
    for (int number = 1; number < NSIG; number++) {
        signal(number, SIG_IGN);
        signal(number, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(launch->fd, KEPT_FD);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    closefrom(KEPT_FD + 1);
    launch->run(KEPT_FD);
}

/* It borrows the thread-local storage of the caller, who waits until `busy` is cleared. After that
 * it may touch none, so it makes only raw system calls that cannot fail, and never returns. */
__attribute__((no_sanitize("address"))) static int keep(void *argument)
{
    struct launch *launch = argument;
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid == 0) {
        become_hidden_child(launch);
        syscall(SYS_exit_group, 0);
    }
    launch->pid = pid;
    launch->cause = errno;
    closefrom(0);
    syscall(SYS_prctl, PR_SET_NAME, "zenscope-keeper");
    launch->busy = 0;
    syscall(SYS_futex, &launch->busy, FUTEX_WAKE, 1);
    if (pid > 0)
        syscall(SYS_wait4, pid, NULL, 0, NULL);
    return (int)syscall(SYS_exit, 0);
}

/* Returns the keeper's id, or -1 with the cause in `launch`. */
static pid_t start_keeper(struct launch *launch)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t keeper =
        clone(keep, launch, CLONE_VM | CLONE_CHILD_CLEARTID, launch, NULL, NULL, &launch->busy);
    if (keeper < 0)
        launch->cause = errno;
    while (keeper > 0 && launch->busy)
        syscall(SYS_futex, &launch->busy, FUTEX_WAIT, 1, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return keeper;
}

int zs_hidden_child_start(struct zs_hidden_child *hidden_child, void (*run)(int fd), int fd,
                          struct zs_error *error)
{
    enum { STACK_ALIGNMENT = 16 };
    char *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return zs_fail_memory(error);
    struct launch *launch =
        (void *)(stack + STACK_SIZE - zs_align_up(sizeof *launch, STACK_ALIGNMENT));
    *launch = (struct launch){.run = run, .fd = fd, .cause = ECHILD, .busy = 1};
    pid_t keeper = start_keeper(launch);
    *hidden_child = (struct zs_hidden_child){.pid = launch->pid, .keeper = keeper, .stack = stack};
    if (launch->pid > 0)
        return ZS_OK;
    int cause = launch->cause;
    zs_hidden_child_join(hidden_child);
    errno = cause;
    return zs_fail_errno(error, "cannot start a helper process");
}

void zs_hidden_child_join(struct zs_hidden_child *hidden_child)
{
    if (hidden_child->keeper > 0)
        TEMP_FAILURE_RETRY(waitpid(hidden_child->keeper, NULL, (int)__WCLONE));
    munmap(hidden_child->stack, STACK_SIZE);
}
