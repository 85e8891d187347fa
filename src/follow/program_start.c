#include "follow/program_start.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "process/first_stack.h"

void zs_program_start_note(struct zs_task *task, struct user_regs_struct *registers)
{
    struct zs_first_stack stack;
    if (!task->session->options->memory || task->thread == ZS_NO_THREAD)
        return;
    if (registers->orig_rax != SYS_execve || registers->rax != 0)
        return;
    if (!zs_first_stack_read(&stack, &task->space->memory, registers->rsp))
        return;
    if (zs_first_stack_is_random(task->tid))
        zs_first_stack_align(&stack, &task->space->memory);
    char hash[sizeof "0123456789abcdef"];
    snprintf(hash, sizeof hash, "%016" PRIx64, stack.environment_hash);
    struct zs_annotation start = {
        .kind = ZS_ANNOTATION_START,
        .values = {[ZS_START_SPACE] = task->space->code.loads.space,
                   [ZS_START_STACK] = stack.pointer,
                   [ZS_START_KERNEL_STACK] = registers->rsp,
                   [ZS_START_STRINGS] = stack.strings,
                   [ZS_START_STRINGS_END] = stack.strings_end,
                   [ZS_START_HEAP] = zs_tracee_heap_start(task->tid)},
        .text = hash,
    };
    zs_writer_annotate(task->session->writer, &start);
    registers->rsp = stack.pointer;
    registers->orig_rax = ZS_NO_SYSCALL; /* so that another stop here does not look the same */
    zs_tracee_set_registers(task->tid, registers);
}
