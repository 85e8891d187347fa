/* The simulated LbrExtV2 branch stack, fed by real executions.
 *
 * While a stack records, the simulation steps the thread: the calling one with the trap flag, and a
 * traced one inside its tracer's PTRACE_CONT.
 *
 * Faults are words of the machine. A P is a chance in 1000, drawn from `seed=N`. These are on by
 * default, at the size that real parts have, and 0 turns each off:
 *     skid=N          up to N taken branches retire between an overflow and its interrupt; without
 *                     the word, 10 to 300. Skid is time, so a `pause` uses up 30
 *     freeze=1        the stack stops at the overflow; with `user_freeze=0` the CPU can, but the
 *                     kernel does not ask it to
 *     tick=3000000    instructions between ticks, each of which ends throttling. From Linux 6.16
 *                     that stops a whole group, and before it only the leader
 *     miscount=1      P, per branch: one counter gains or loses up to three
 *     relock=300      P, per locked instruction: a recount, as below
 *     far=1           bit 0: entering the kernel counts as a user branch; bit 1: leaving it does
 *
 * These are off by default:
 *     recount=P       per branch: up to three of the latest count again, on every counter
 *     wrong_path=P    per branch: an entry that never retired comes first
 *     erratum=P       per branch: an entry that is no branch comes first, marked bad
 *     evict=P         per window: the kernel cannot read one page of code, and deletes its entries
 *     delete=P        per window: it deletes one entry
 *     switch=P        per branch: a task switch
 *     interrupt=P     per branch: a device interrupt
 *     drop=P          per sample: the ring drops it
 *     forget=P        per conditional branch: a broken stack leaves no trace of it
 *     debugger=N      N of each thread's four debug registers are taken, as ptrace takes others
 *     kernel_entries  entries that start in the kernel are delivered, as by older kernels
 *     no_filter       the reduced filter is refused
 *     no_breakpoints, no_bpf_attach, no_msr, lockdown, msr_busy */
#ifndef ZS_TESTS_SIM_BRANCH_H
#define ZS_TESTS_SIM_BRANCH_H

#include "base/vec.h"
#include "code/insn.h"
#include "sim/sim.h"

/* `insn` retired on thread `tid`, and control went on to `next`. */
void sim_branch_retire(pid_t tid, const struct zs_insn *insn, uint64_t next);

/* Stepping is slow. So a call of `entry` runs `hook`, which retires a recorded execution, and then
 * returns to `return_address`. A boot undoes this. */
typedef void sim_replay_hook(const void *context, uint64_t return_address);
void sim_branch_replay(uint64_t entry, sim_replay_hook *hook, const void *context);

/* Steps through a call, and reports each of its instructions. Needs no branch stack. */
typedef void sim_step_visitor(void *context, const struct zs_insn *insn, uint64_t next);
long sim_step_call(long (*routine)(long), long argument, sim_step_visitor *visit, void *context);

/* The rest is for the simulation's own files. */

#define SIM_MAX_DEPTH 63

enum sim_select {
    SIM_NO_KERNEL = 1 << 0,
    SIM_NO_USER = 1 << 1,
    SIM_NO_CONDITIONAL = 1 << 2,
    SIM_NO_CALL = 1 << 3,
    SIM_NO_INDIRECT_CALL = 1 << 4,
    SIM_NO_RETURN = 1 << 5,
    SIM_NO_INDIRECT_JUMP = 1 << 6,
    SIM_NO_JUMP = 1 << 7,
    SIM_NO_FAR = 1 << 8,
};

struct sim_slot {
    uint64_t from, to;
    uint64_t reported_from; /* of the compare, for a fused pair */
    bool valid, speculative, bad;
};

struct sim_stack {
    struct sim_slot slots[SIM_MAX_DEPTH]; /* newest first */
    unsigned select;                      /* enum sim_select */
    bool frozen;
    uint64_t fusible; /* the address of the last instruction, if it can fuse with a branch */
};

/* The words that are asked for at every instruction. */
struct sim_faults {
    int64_t least_skid, skid, tick, far;
    int64_t miscount, relock, recount, wrong_path, erratum, task_switch, interrupt, forget;
};

const struct sim_faults *sim_faults(void);
bool sim_chance(int64_t in_thousand);
uint64_t sim_random(uint64_t limit);
void sim_stack_boot(void);
void sim_stack_push(struct sim_stack *stack, enum sim_select class, struct sim_slot slot);
/* Records the instruction if it is a taken branch, which the result says. */
bool sim_stack_retire(struct sim_stack *stack, const struct zs_insn *insn, uint64_t next);
/* As the driver reads it: into a buffer that keeps whatever lies beyond the count returned. */
size_t sim_stack_read(const struct sim_stack *stack, struct perf_branch_entry *entries);

bool sim_is_pause(const struct zs_insn *insn);
void sim_stepping_boot(void);
/* Of a thread's four, after those that ptrace and breakpoint events hold. */
int sim_free_debug_registers(pid_t tid);
bool sim_branch_is_recording(pid_t tid);
void sim_branch_resume(pid_t tid, uint64_t ip);
/* The thread stops for its tracer. If that is for a watchpoint, the group's is on the same address.
 */
void sim_branch_stop(pid_t tid, uint64_t ip, bool at_watchpoint);

/* Runs a program with this window for its snapshots. False if it discards the sample. */
bool sim_bpf_run(int program_fd, const struct perf_branch_entry *entries, size_t count);
void sim_bpf_boot(void);
size_t sim_bpf_open_count(void);

void sim_msr_boot(void);
bool sim_msr_is_recording(void);
void sim_msr_retire(const struct zs_insn *insn, uint64_t next);
void sim_msr_task_switch(void);
/* Differs whenever any register does. */
uint64_t sim_msr_digest(void);

#endif
