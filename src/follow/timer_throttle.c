/* A timer that fires again before the tracer has dealt with its last signal would starve the
 * thread. So would a thread that repeats its signal until this one gets on, as Go's runtime does.
 * Such a signal is blocked for a moment, unseen: the thread gets its own mask back before any
 * system call or other signal. Repeats merge meanwhile, as they do on any busy machine. */
#include "follow/session.h"

#include "base/util.h"

enum { RESPITE_NS = 150000 };

static bool may_repeat(const siginfo_t *signal)
{
    int number = signal->si_signo;
    if (signal->si_code == SI_KERNEL)
        return number == SIGALRM || number == SIGVTALRM || number == SIGPROF;
    return signal->si_code == SI_TIMER || (signal->si_code == SI_TKILL && number <= SIGSYS);
}

static bool is_starving(const struct zs_task *task, const struct user_regs_struct *registers,
                        const siginfo_t *signal)
{
    return may_repeat(signal) && signal->si_signo == task->signal.si_signo &&
           registers->rip == task->resumed_pc && registers->rsp == task->resumed_sp &&
           (int)registers->orig_rax < 0;
}

void zs_timer_throttle_consider(struct zs_task *task, const struct user_regs_struct *registers,
                                const siginfo_t *signal)
{
    zs_timer_throttle_end(task);
    bool starves = is_starving(task, registers, signal);
    /* The handler's return is not seen if the thread runs freely. */
    task->resumed_pc = registers->rip;
    task->resumed_sp = registers->rsp;
    if (!starves || task->releasing || !zs_tracee_block(task->tid, signal->si_signo, true))
        return;
    task->resumed_pc = 0;
    task->deferred_signal = signal->si_signo;
    task->deferred_until = zs_now_ns() + RESPITE_NS;
    task->session->deferring_tasks++;
}

void zs_timer_throttle_end(struct zs_task *task)
{
    if (!task->deferred_signal)
        return;
    zs_tracee_block(task->tid, task->deferred_signal, false);
    task->deferred_signal = 0;
    task->session->deferring_tasks--;
}

void zs_timer_throttle_expire(struct zs_session *session, uint64_t now)
{
    zs_vec_each (at, &session->tasks) {
        struct zs_task *task = *at;
        if (task->deferred_signal && task->deferred_until && now >= task->deferred_until) {
            task->deferred_until = 0;
            zs_tracee_request(task->tid, PTRACE_INTERRUPT, 0);
        }
    }
}
