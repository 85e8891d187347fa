#include "engine/native/trap.h"

#include <sys/syscall.h>

#include "base/signal_bit.h"

void zs_trap_action_fetch(struct zs_trap_action *action, struct zs_injector *injector)
{
    uint64_t place = zs_inject_bytes(injector, action, sizeof *action);
    if (zs_inject(injector, SYS_rt_sigaction, SIGTRAP, 0, place, sizeof action->mask) == 0)
        zs_memory_read(injector->memory, place, action, sizeof *action);
    zs_inject_end(injector);
}

void zs_trap_action_observe(struct zs_trap_action *action, const struct zs_task *task,
                            const struct user_regs_struct *registers)
{
    if ((int)registers->orig_rax == SYS_rt_sigaction && (int)registers->rdi == SIGTRAP &&
        registers->rsi && registers->rax == 0)
        zs_memory_read(&task->space->memory, registers->rsi, action, sizeof *action);
}

void zs_trap_mend(struct zs_task *task, struct zs_trap_action action, uint64_t blocked)
{
    const uint64_t trap = zs_signal_bit(SIGTRAP);
    const uint64_t faults = zs_signal_bit(SIGILL) | zs_signal_bit(SIGABRT);
    uint64_t now = 0;
    if (!zs_tracee_get_blocked(task->tid, &now))
        return;
    /* The mask can change unseen while a thread runs freely. Programs that block SIGTRAP then do it
     * by blocking everything, and so block its neighbours too. */
    bool was_blocked = now == (blocked & ~trap) ? blocked & trap : (now & faults) == faults;
    if (was_blocked)
        zs_tracee_set_blocked(task->tid, now | trap);
    if (action.handler == (uint64_t)SIG_DFL ||
        (!was_blocked && action.handler != (uint64_t)SIG_IGN))
        return;
    struct zs_injector injector = zs_task_begin_injection(task);
    zs_inject(&injector, SYS_rt_sigaction, SIGTRAP,
              zs_inject_bytes(&injector, &action, sizeof action), 0, sizeof action.mask);
    zs_session_end_injection(task->session, &injector);
}
