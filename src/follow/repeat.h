/* The data accesses of a `rep` that is interrupted part way. It retires only when it has been taken
 * up again, perhaps on another thread, and its pointers have moved on by then. So how far they came
 * is kept, and taken off the values of its record. */
#ifndef ZS_FOLLOW_REPEAT_H
#define ZS_FOLLOW_REPEAT_H

#include "code/insn.h"
#include "process/control.h"

struct zs_repeat {
    uint64_t rip, rcx, rsi, rdi; /* where it stopped */
    uint64_t moved;              /* by each pointer; 0 if this is no repeat */
    uint32_t pointers;           /* a bit for each of its own values that is one */
};

/* Those of an address space that wait to be taken up. A zeroed one is empty. */
struct zs_repeats {
    struct zs_repeat waiting[64];
    size_t count;
    bool overflowed;
};

/* The thread has stopped in `insn`. `start` is the last value that was captured before it. */
void zs_repeats_suspend(struct zs_repeats *repeats, pid_t tid, struct user_regs_struct *registers,
                        const struct zs_insn *insn, uint64_t start);
void zs_repeats_add(struct zs_repeats *repeats, struct zs_repeat repeat);
/* Takes out the one that a thread with these registers goes on with, if there is one. */
struct zs_repeat zs_repeats_resume(struct zs_repeats *repeats,
                                   const struct user_regs_struct *registers);
/* At the end: whether any was never taken up. */
bool zs_repeats_have_losses(const struct zs_repeats *repeats);

bool zs_repeat_is_at(const struct zs_repeat *repeat, const struct user_regs_struct *registers);
/* Turns the values that were captured on resuming into those of the start. */
void zs_repeat_rewind(const struct zs_repeat *repeat, void *values);

#endif
