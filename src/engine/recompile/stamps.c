#include "engine/recompile/stamps.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "engine/recompile/layout.h"
#include "engine/recompile/stamps_layout.h"

void zs_stamps_prepare(struct zs_task *task, const struct zs_window *block,
                       struct zs_injector *injector)
{
    struct zs_session *session = task->session;
    *zs_word(block, ZS_BLOCK_START_CALL + ZS_CALL_KIND) = ZS_KIND_START;
    *zs_word(block, ZS_BLOCK_SYSCALL_HEADER) = zs_timing_syscall_header(session, false);
    *zs_word(block, ZS_BLOCK_FUTEX_HEADER) = zs_timing_syscall_header(session, true);
    /* A thread that was there before us may have forbidden itself the counter. */
    if (!session->options->command && session->clock.reads_tsc &&
        zs_inject(injector, SYS_prctl, PR_GET_TSC, block->address + ZS_BLOCK_TIMESPEC) == 0)
        session->clock.reads_tsc = *zs_word(block, ZS_BLOCK_TIMESPEC) == PR_TSC_ENABLE;
}

void zs_stamps_enter(struct zs_task *task, const struct zs_window *block, uint64_t pc,
                     struct user_regs_struct *registers)
{
    const struct zs_clock *clock = &task->session->clock;
    /* The runtime can only end a pause that began by the clock that it reads. */
    if (clock->reads_tsc != !(task->timing.since & ZS_TIME_IN_NS))
        zs_timing_change(task, ZS_TIMING_RUNNING);
    zs_timing_change(task, ZS_TIMING_PAUSED);
    *zs_field(block, ZS_BLOCK_EVENT) = task->timing.since;
    *zs_word(block, ZS_BLOCK_EVENT_HEADER) = ZS_HEADER_PAUSE;
    *zs_word(block, ZS_BLOCK_PREEMPTION_HEADER) = 0;
    task->timing.phase = ZS_TIMING_RUNNING;

    *zs_word(block, ZS_BLOCK_READS_TSC) = clock->reads_tsc;
    *zs_field(block, ZS_BLOCK_RATE) = (uint64_t)(zs_clock_rate(clock) * (1 << ZS_RATE_BITS));
    *zs_field(block, ZS_BLOCK_SLOT_END) = *zs_field(block, ZS_BLOCK_LIMIT);
    *zs_field(block, ZS_BLOCK_START_CALL + ZS_CALL_PC) = pc;
    *zs_field(block, ZS_BLOCK_ENTRY) = registers->rip;
    *zs_field(block, ZS_BLOCK_SPILL_RCX) = registers->rcx;
    registers->rcx = block->address + ZS_BLOCK_START_CALL;
    registers->rip = *zs_field(block, ZS_BLOCK_CALLOUT);
}

/* Returns when the pause began. The program can write to the block, so a header is only compared.
 */
static uint64_t end_events(struct zs_task *task, const struct zs_window *block,
                           const struct user_regs_struct *registers)
{
    uint32_t header = *zs_word(block, ZS_BLOCK_EVENT_HEADER);
    uint64_t values[ZS_SYSCALL_MAX_VALUES];
    memcpy(values, block->view + ZS_BLOCK_PREEMPTION, 2 * sizeof *values);
    if (*zs_word(block, ZS_BLOCK_PREEMPTION_HEADER) == ZS_HEADER_PREEMPTED)
        zs_timing_add(task, ZS_HEADER_PREEMPTED, values);
    if (header == 0)
        return zs_clock_now(&task->session->clock);
    memcpy(values, block->view + ZS_BLOCK_EVENT, sizeof values);
    uint32_t syscall_header =
        zs_timing_syscall_header(task->session, values[ZS_SYSCALL_NUMBER] == SYS_futex);
    if (header != syscall_header || registers->rip == *zs_field(block, ZS_BLOCK_EVENT_PC))
        return values[ZS_SYSCALL_START];
    values[ZS_SYSCALL_DURATION] = zs_clock_since(values[ZS_SYSCALL_START]);
    values[ZS_SYSCALL_RESULT] = registers->rax;
    zs_timing_add(task, header, values);
    return values[ZS_SYSCALL_START] + values[ZS_SYSCALL_DURATION];
}

void zs_stamps_halt(struct zs_task *task, const struct zs_window *block, bool is_in_slot,
                    const struct user_regs_struct *registers)
{
    uint64_t since =
        is_in_slot ? zs_clock_now(&task->session->clock) : end_events(task, block, registers);
    task->timing = (struct zs_timing){ZS_TIMING_PAUSED, since};
}
