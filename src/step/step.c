#include "step/step.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "step/trap.h"

enum state { STEPPING, STOPPING, STOPPED, ABANDONED };

/* Mapped rather than allocated, since the handler frees one that has been abandoned. */
struct zs_step_capture {
    _Atomic enum state state;
    pid_t pid, tid;
    uint64_t base, size;
    bool gave_up, has_handler_inside;
    struct zs_stepper stepper;
};

/* This model of thread-local storage never allocates, so a handler may use it. */
static _Thread_local struct zs_step_capture *current __attribute__((tls_model("initial-exec")));

static struct {
    pthread_mutex_t lock;
    _Atomic unsigned users;
    struct sigaction displaced;
} handler = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void free_step(struct zs_step_capture *step)
{
    if (current == step)
        current = NULL;
    /* A new thread takes its one trap at a time that we cannot know, so the handler then stays. */
    if (!step->stepper.has_cloned)
        handler.users--;
    zs_step_log_free(&step->stepper.log);
    munmap(step, sizeof *step);
}

static void pass_on(int signal, siginfo_t *info, void *context)
{
    const struct sigaction *action = &handler.displaced;
    if (action->sa_handler == SIG_IGN && info->si_code <= 0)
        return;
    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
        sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(signal);
    } else if (action->sa_flags & SA_SIGINFO) {
        action->sa_sigaction(signal, info, context);
    } else {
        action->sa_handler(signal);
    }
}

static void run_free(const struct zs_step_capture *step, ucontext_t *context)
{
    context->uc_mcontext.gregs[REG_EFL] &= ~ZS_TRAP_FLAG;
    if (step && step->stepper.blocks_trap)
        sigaddset(&context->uc_sigmask, SIGTRAP);
}

static void take_step(struct zs_step_capture *step, ucontext_t *context)
{
    enum state state = step->state;
    if (state == STEPPING && zs_stepper_look_ahead(&step->stepper, context)) {
        context->uc_mcontext.gregs[REG_EFL] |= ZS_TRAP_FLAG;
        return;
    }
    run_free(step, context);
    step->gave_up = state == STEPPING;
    if (state == STOPPING)
        step->state = STOPPED;
    else if (state == ABANDONED)
        free_step(step);
}

static void on_trap(int signal, siginfo_t *info, void *argument)
{
    ucontext_t *context = argument;
    struct zs_step_capture *step = current;
    int saved_errno = errno;
    bool stepped = info->si_code == TRAP_TRACE;
    bool ours = step && step->tid == gettid() && !step->gave_up;
    bool breakpoint =
        info->si_code == SI_KERNEL && (context->uc_mcontext.gregs[REG_EFL] & ZS_TRAP_FLAG);
    if (ours && (stepped || breakpoint))
        zs_stepper_retire(&step->stepper, context);
    if (ours && breakpoint) {
        zs_step_log_mark(&step->stepper.log, ZS_MARKER_SIGNAL);
        zs_step_log_mark(&step->stepper.log, ZS_MARKER_SIGRETURN);
    }
    if (!stepped)
        pass_on(signal, info, context);
    if (ours && (stepped || breakpoint))
        take_step(step, context);
    else if (stepped)
        run_free(step, context);
    errno = saved_errno;
}

static bool is_installed(struct sigaction *found)
{
    sigaction(SIGTRAP, NULL, found);
    return found->sa_sigaction == on_trap;
}

static int install(struct zs_error *error)
{
    struct sigaction found, action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    int status = ZS_OK;
    pthread_mutex_lock(&handler.lock);
    if (!is_installed(&found)) {
        handler.displaced = found;
        if (sigaction(SIGTRAP, &action, NULL) != 0)
            status = zs_fail_errno(error, "cannot handle SIGTRAP");
    }
    handler.users += status == ZS_OK;
    pthread_mutex_unlock(&handler.lock);
    return status;
}

static void release(struct zs_step_capture *step)
{
    struct sigaction found;
    free_step(step);
    pthread_mutex_lock(&handler.lock);
    if (handler.users == 0 && is_installed(&found))
        sigaction(SIGTRAP, &handler.displaced, NULL);
    pthread_mutex_unlock(&handler.lock);
}

static bool has_handler_inside(const struct zs_step_capture *step)
{
    struct sigaction action;
    for (int signal = 1; signal < NSIG; signal++) {
        if (signal == SIGTRAP)
            action = handler.displaced;
        else if (sigaction(signal, NULL, &action) != 0)
            continue;
        if ((uint64_t)action.sa_handler - step->base < step->size)
            return true;
    }
    return false;
}

static void mask_trap(int how, sigset_t *before)
{
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    pthread_sigmask(how, &trap, before);
}

bool zs_step_is_active(void)
{
    return current && current->state != ABANDONED && current->tid == gettid();
}

int zs_step_start(uint64_t base, uint64_t size, struct zs_step_capture **result,
                  struct zs_error *error)
{
    if (current)
        release(current);
    struct zs_step_capture *step =
        mmap(NULL, sizeof *step, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (step == MAP_FAILED)
        return zs_fail_memory(error);
    int status = install(error);
    if (status != ZS_OK) {
        munmap(step, sizeof *step);
        return status;
    }
    step->pid = getpid();
    step->tid = gettid();
    step->base = base;
    step->size = size;
    step->has_handler_inside = has_handler_inside(step);
    sigset_t before;
    mask_trap(SIG_UNBLOCK, &before);
    step->stepper.blocks_trap = sigismember(&before, SIGTRAP);
    *result = current = step;
    __asm__ volatile("lea -128(%%rsp), %%rsp\n\t" /* past the red zone */
                     "pushfq\n\t"
                     "orq %0, (%%rsp)\n\t"
                     "popfq\n\t"
                     "lea 128(%%rsp), %%rsp"
                     :
                     : "i"(ZS_TRAP_FLAG)
                     : "memory", "cc");
    return ZS_OK;
}

void zs_step_stop(struct zs_step_capture *step)
{
    enum state stepping = STEPPING;
    /* If the thread is still being stepped, the handler answers before the next instruction. */
    if (atomic_compare_exchange_strong(&step->state, &stepping, STOPPING) &&
        step->state != STOPPED && step->stepper.blocks_trap && !step->gave_up)
        mask_trap(SIG_BLOCK, NULL);
}

static void explain(const struct zs_step_capture *step, bool to_the_end, struct zs_writer *writer)
{
    static const char remedy[] = "the recompile and ptrace backends follow that";
    unsigned troubles = step->stepper.troubles;
    if (troubles & ZS_STEP_TRAP_TAKEN)
        zs_writer_truncate(writer, "sigtrap",
                           "stepping stopped where the code replaced the SIGTRAP handler; %s",
                           remedy);
    else if (!to_the_end)
        zs_writer_truncate(writer, "signal",
                           "stepping stopped early, as when a signal handler leaves by longjmp; %s",
                           remedy);
    if (troubles & ZS_STEP_DIVERTED)
        zs_writer_truncate(writer, "signal", "a signal handler moved the thread elsewhere; %s",
                           remedy);
    if (step->has_handler_inside || has_handler_inside(step))
        zs_writer_truncate(writer, "signal",
                           "the region holds a signal handler, and handlers run unstepped; %s",
                           remedy);
    if (troubles & ZS_STEP_UNDECODABLE)
        zs_writer_truncate(writer, "undecodable",
                           "an instruction that could not be decoded is missing");
    if (step->stepper.log.full)
        zs_writer_truncate(writer, "memory",
                           "memory ran out while stepping; capture a shorter run");
}

void zs_step_finish(struct zs_step_capture *step, const struct zs_step_output *output)
{
    explain(step, step->state == STOPPED, output->writer);
    zs_step_log_write(&step->stepper.log, output);
    release(step);
}

void zs_step_abandon(struct zs_step_capture *step)
{
    if (step->pid == getpid() && step->tid != gettid()) {
        step->state = ABANDONED;
        return;
    }
    if (step->tid == gettid())
        zs_step_stop(step);
    release(step);
}
