#include "follow/first_frames.h"

#include "base/util.h"

enum { COPIED_BYTES = 256 << 10, MOST_FRAMES = 256 };

static struct zs_unwind_frame frame_of(const struct user_regs_struct *r)
{
    return (struct zs_unwind_frame){.registers = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                                                  r->rbp, r->rsp, r->r8, r->r9, r->r10, r->r11,
                                                  r->r12, r->r13, r->r14, r->r15, r->rip},
                                    .known = (UINT32_C(1) << ZS_DWARF_REGISTERS) - 1,
                                    .stack_start = r->rsp};
}

/* NULL for code with no file. */
static struct zs_unwind_table *table_of(struct zs_module_file *file)
{
    if (file->image && !file->unwind)
        file->unwind = zs_unwind_table_new(file->image);
    return file->unwind;
}

/* Returns how many it found, innermost first. */
static size_t unwind(struct zs_task *task, struct zs_unwind_frame *frame,
                     struct zs_annotation found[MOST_FRAMES])
{
    size_t count = 0;
    for (bool is_return = false; count < MOST_FRAMES;) {
        uint64_t pc = frame->registers[ZS_DWARF_PC];
        struct zs_region region;
        if (!zs_codemap_find(&task->space->code, pc - is_return, &region))
            break;
        found[count++] =
            (struct zs_annotation){.kind = ZS_ANNOTATION_FIRST_FRAME,
                                   .values = {[ZS_FRAME_THREAD] = task->thread,
                                              [ZS_FRAME_MODULE] = region.module,
                                              [ZS_FRAME_ADDRESS] = pc - is_return - region.bias}};
        const struct zs_unwind_rule *rule =
            zs_unwind_table_find(table_of(region.file), pc - region.bias, is_return);
        enum zs_unwind_result step = rule ? zs_unwind_step(rule, frame) : ZS_UNWIND_LOST;
        if (step != ZS_UNWIND_CALLER && step != ZS_UNWIND_INTERRUPTED)
            break;
        is_return = step == ZS_UNWIND_CALLER;
    }
    return count;
}

void zs_first_frames_note(struct zs_task *task, const struct user_regs_struct *registers)
{
    if (task->thread == ZS_NO_THREAD || task->session->options->function ||
        !zs_syscall_will_restart(registers))
        return;
    struct {
        uint8_t stack[COPIED_BYTES];
        struct zs_annotation frames[MOST_FRAMES];
    } *work = malloc(sizeof *work);
    if (!work) {
        zs_writer_fail_memory(task->session->writer);
        return;
    }
    struct zs_unwind_frame frame = frame_of(registers);
    frame.stack = work->stack;
    frame.stack_size =
        zs_memory_read(&task->space->memory, registers->rsp, work->stack, COPIED_BYTES);
    for (size_t i = unwind(task, &frame, work->frames); i-- > 0;)
        zs_writer_annotate(task->session->writer, &work->frames[i]);
    free(work);
}
