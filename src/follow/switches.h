/* The changes of stack that both engines record. */
#ifndef ZS_FOLLOW_SWITCHES_H
#define ZS_FOLLOW_SWITCHES_H

#include "follow/session.h"
#include "trace/contexts.h"

/* The module that has Go's runtime, or NULL. */
const struct zs_loaded_module *zs_go_load(const struct zs_codemap *code);

/* What an instruction of this address space does to the stack, if it has to be recorded. */
enum zs_switch_kind zs_switch_kind_of(struct zs_codemap *code, const struct zs_insn *insn);

static inline bool zs_switch_has_owner(uint64_t kind)
{
    return kind == ZS_SWITCH_PARK || kind == ZS_SWITCH_RESUME;
}

/* Applies a switch to the task's scope, if it has one. Returns how many values of `change` belong
 * in the trace, and in `left` whether a call ended just before. */
unsigned zs_task_switch(struct zs_task *task, struct zs_switch *change, bool *left);
/* Checks that a sigreturn at `sp` has not taken a call of the function to another stack. */
void zs_task_leave_handler(struct zs_task *task, uint64_t sp, uint64_t resumed_sp);

#endif
