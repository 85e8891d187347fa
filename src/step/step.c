#include "step/step.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "step/handlers.h"
#include "step/trap.h"

enum state { STEPPING, STOPPING, STOPPED, ABANDONED };

enum {
    HANDLER_STACK = 32 << 10, /* what traps need on top of a handler, with room to spare */
    MAX_STALLS = 64, /* handlers in a row, before their timer is taken to outpace the steps */
};

/* Mapped rather than allocated, since the handler frees one that has been abandoned. */
struct zs_step_capture {
    _Atomic enum state state;
    pid_t pid, tid;
    bool gave_up;
    volatile bool leaves_handler; /* so stepping is to pause at the next trap */
    unsigned stalls;
    size_t logged; /* by the end of the latest handler */
    struct zs_stepper stepper;
};

/* This model of thread-local storage never allocates, so a handler may use it. */
static _Thread_local struct zs_step_capture *current __attribute__((tls_model("initial-exec")));

static struct {
    pthread_mutex_t lock;
    _Atomic unsigned users;
    atomic_bool stays; /* a new thread takes its one trap at a time that we cannot know */
    struct sigaction displaced;
} handler = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void free_step(struct zs_step_capture *step)
{
    if (current == step)
        current = NULL;
    handler.stays |= step->stepper.has_cloned;
    handler.users--;
    zs_step_log_free(&step->stepper.log);
    munmap(step, sizeof *step);
}

static inline void set_trap_flag(void)
{
    __asm__ volatile("lea -128(%%rsp), %%rsp\n\t" /* past the red zone */
                     "pushfq\n\t"
                     "orq %0, (%%rsp)\n\t"
                     "popfq\n\t"
                     "lea 128(%%rsp), %%rsp"
                     :
                     : "i"(ZS_TRAP_FLAG)
                     : "memory", "cc");
}

static bool is_ours(const struct zs_step_capture *step)
{
    return step && step->tid == gettid() && !step->gave_up;
}

static bool can_step_handler(struct zs_step_capture *step)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    uintptr_t room = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)stack.ss_sp;
    if ((stack.ss_flags & SS_ONSTACK) && room < HANDLER_STACK)
        return false;
    step->stalls = step->stepper.log.used == step->logged ? step->stalls + 1 : 0;
    return step->stalls < MAX_STALLS && !(step->stepper.troubles & ZS_STEP_UNSTEPPED);
}

/* Every signal is blocked before and after. The handler runs under `mask`. */
static void step_handler(struct zs_step_capture *step, zs_handler *action, int signal,
                         siginfo_t *info, void *context, sigset_t mask)
{
    struct zs_stepper *stepper = &step->stepper;
    struct zs_step_ahead interrupted = stepper->ahead;
    bool blocked_trap = stepper->blocks_trap, is_stepped = can_step_handler(step);
    zs_step_log_mark(&stepper->log, ZS_MARKER_SIGNAL, (uint8_t)signal);
    stepper->ahead = (struct zs_step_ahead){0};
    stepper->troubles |= is_stepped ? 0 : ZS_STEP_UNSTEPPED;
    stepper->blocks_trap |= sigismember(&mask, SIGTRAP);
    sigdelset(&mask, SIGTRAP);
    sigset_t all;
    pthread_sigmask(SIG_SETMASK, &mask, &all);
    if (is_stepped)
        set_trap_flag();
    action(signal, info, context);
    if (current == step) /* the handler may have ended the capture */
        step->leaves_handler = true;
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    if (current != step)
        return;
    step->leaves_handler = false;
    zs_step_log_mark(&stepper->log, ZS_MARKER_SIGRETURN, 0);
    stepper->ahead = interrupted;
    stepper->blocks_trap = blocked_trap;
    step->logged = stepper->log.used;
}

void zs_step_on_signal(int signal, siginfo_t *info, void *context, zs_handler *stub,
                       const void *frame)
{
    struct zs_step_capture *step = current;
    /* If another handler calls the stub, it is a function like any other. */
    if (context != frame || !is_ours(step) || step->state != STEPPING) {
        zs_handlers_original(stub)(signal, info, context);
        return;
    }
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    zs_stepper_retire_syscall(&step->stepper, context);
    step_handler(step, zs_handlers_original(stub), signal, info, context, mask);
}

static void pass_on(struct zs_step_capture *step, int signal, siginfo_t *info, ucontext_t *context)
{
    const struct sigaction *action = &handler.displaced;
    if (action->sa_handler == SIG_IGN && info->si_code <= 0)
        return;
    if (action->sa_handler == SIG_DFL || action->sa_handler == SIG_IGN) {
        sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(signal);
    } else if (is_ours(step) && step->state == STEPPING) {
        zs_stepper_retire_syscall(&step->stepper, context);
        step_handler(step, action->sa_sigaction, signal, info, context, context->uc_sigmask);
    } else {
        action->sa_sigaction(signal, info, context);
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
    if (step->leaves_handler) {
        step->leaves_handler = false;
        run_free(NULL, context);
        return;
    }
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
    bool ours = is_ours(step);
    bool breakpoint =
        info->si_code == SI_KERNEL && (context->uc_mcontext.gregs[REG_EFL] & ZS_TRAP_FLAG);
    if (ours && (stepped || breakpoint))
        zs_stepper_retire(&step->stepper, context);
    if (!stepped)
        pass_on(step, signal, info, context);
    if (ours && current == step && (stepped || breakpoint))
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

/* Returns whether there was any to wrap. */
static bool wrap_handlers(void)
{
    bool found = false;
    for (int signal = 1; signal < NSIG; signal++)
        found |= zs_handlers_wrap(signal);
    return found;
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
    if (status == ZS_OK)
        wrap_handlers();
    pthread_mutex_unlock(&handler.lock);
    return status;
}

static void release(struct zs_step_capture *step)
{
    struct sigaction found;
    free_step(step);
    pthread_mutex_lock(&handler.lock);
    if (handler.users == 0 && !handler.stays && is_installed(&found))
        sigaction(SIGTRAP, &handler.displaced, NULL);
    for (int signal = 1; handler.users == 0 && signal < NSIG; signal++)
        zs_handlers_unwrap(signal);
    pthread_mutex_unlock(&handler.lock);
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

int zs_step_start(struct zs_step_capture **result, struct zs_error *error)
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
    sigset_t before;
    mask_trap(SIG_UNBLOCK, &before);
    step->stepper.blocks_trap = sigismember(&before, SIGTRAP);
    *result = current = step;
    set_trap_flag();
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
        zs_writer_truncate(
            writer, "signal",
            "stepping stopped early, as when a signal handler clears the trap flag; %s", remedy);
    if (troubles & ZS_STEP_DIVERTED)
        zs_writer_truncate(writer, "signal", "a signal handler moved the thread elsewhere; %s",
                           remedy);
    if (troubles & ZS_STEP_UNSTEPPED)
        zs_writer_truncate(writer, "signal",
                           "a signal handler ran unstepped, because its stack is small or its "
                           "timer outpaces the steps; %s",
                           remedy);
    if (!step->gave_up && wrap_handlers())
        zs_writer_truncate(writer, "signal",
                           "a signal handler that another thread set meanwhile may have run "
                           "unstepped; %s",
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
