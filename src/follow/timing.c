/* The times that the tracer records of a task: its own pauses, and system calls made in place. */
#include "follow/session.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

void zs_timing_add(struct zs_task *task, uint32_t header, const uint64_t *values)
{
    const struct zs_session *session = task->session;
    if (session->engine->add_event && task->thread != ZS_NO_THREAD && session->budget > 0 &&
        (zs_task_is_in_scope(task) || zs_event_outlasts_scope(header, values)))
        session->engine->add_event(task, zs_word_event_kind(header), values,
                                   zs_word_event_values(header));
}

uint32_t zs_timing_syscall_header(const struct zs_session *session, bool is_futex)
{
    return zs_event_word(ZS_EVENT_SYSCALL, session->options->memory ? ZS_SYSCALL_MAX_VALUES
                                           : is_futex               ? ZS_SYSCALL_FUTEX_VALUES
                                                                    : ZS_SYSCALL_ARGUMENTS);
}

static void end_syscall(struct zs_task *task, uint64_t duration, uint64_t result)
{
    const struct user_regs_struct *call = &task->before;
    const uint64_t values[] = {task->timing.since, duration,  call->orig_rax, result,   call->rdi,
                               call->rsi,          call->rdx, call->r10,      call->r8, call->r9};
    /* A call that we have put off until the task is let go has no number. */
    if ((int)call->orig_rax >= 0)
        zs_timing_add(task, zs_timing_syscall_header(task->session, call->orig_rax == SYS_futex),
                      values);
}

/* Records what has been going on, and returns when it ended. `result` is that of a system call. */
static uint64_t end_phase(struct zs_task *task, uint64_t result)
{
    struct zs_timing timing = task->timing;
    if (timing.phase == ZS_TIMING_RUNNING)
        return zs_clock_now(&task->session->clock);
    uint64_t duration = zs_clock_since(timing.since);
    const uint64_t values[] = {timing.since, duration, true};
    if (timing.phase == ZS_TIMING_IN_SYSCALL)
        end_syscall(task, duration, result);
    else if (timing.phase == ZS_TIMING_PAUSED)
        zs_timing_add(task, zs_event_word(ZS_EVENT_PAUSE, 2), values);
    else
        zs_timing_add(task, zs_event_word(ZS_EVENT_PREEMPTED, 3), values);
    return timing.since + duration;
}

void zs_timing_change(struct zs_task *task, enum zs_timing_phase phase)
{
    if (task->timing.phase != phase)
        task->timing = (struct zs_timing){phase, end_phase(task, (uint64_t)-EINTR)};
}

void zs_timing_enter_syscall(struct zs_task *task)
{
    zs_timing_change(task, ZS_TIMING_IN_SYSCALL);
    if (task->before.orig_rax == SYS_prctl && (int)task->before.rdi == PR_SET_TSC)
        task->session->clock.reads_tsc = false;
    /* These two never return. */
    if (task->before.orig_rax == SYS_exit || task->before.orig_rax == SYS_exit_group)
        zs_timing_exit_syscall(task, 0);
}

void zs_timing_exit_syscall(struct zs_task *task, uint64_t result)
{
    task->timing = (struct zs_timing){ZS_TIMING_PAUSED, end_phase(task, result)};
}

void zs_timing_stamp(struct zs_task *task)
{
    uint64_t now = zs_clock_now(&task->session->clock);
    zs_timing_add(task, zs_event_word(ZS_EVENT_TIME, 1), &now);
}
