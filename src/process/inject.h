/* System calls made in the name of a stopped thread, without touching its program.
 *
 * The thread must be at an interrupt, group or system-call-exit stop. It is left at an interrupt
 * stop, with its registers and signal mask as they were. */
#ifndef ZS_PROCESS_INJECT_H
#define ZS_PROCESS_INJECT_H

#include <sched.h>

#include "process/control.h"
#include "process/memory.h"

#define ZS_INJECT_TEXT_SIZE 64
#define ZS_INJECT_RESCUE_SIZE 256

struct zs_injector {
    pid_t tid;
    const struct zs_memory *memory;
    /* The thread finds its own way back if we are killed. That takes a place of which a process has
     * only one, so it must have no other tracer. */
    bool has_rescue;
    /* It has no other thread, and dies with us. So it may be kept on our CPU meanwhile, since
     * waking another for each stop takes far longer than the calls. */
    bool is_alone;
    uint64_t gadget; /* the address of a syscall instruction, or 0 to have one found */

    /* If the thread was killed meanwhile, the status that waitpid gave. */
    bool has_status;
    int wait_status;

    bool begun, failed, group_stopped, has_moved, holds_signal;
    sigset_t our_mask;
    cpu_set_t its_cpus, our_cpus;
    struct user_regs_struct registers;
    uint64_t blocked, text_address;
    char under_text[ZS_INJECT_TEXT_SIZE];
    uint64_t rescue_address; /* or 0 */
    char under_rescue[ZS_INJECT_RESCUE_SIZE];
};

/* The address of two bytes that make a syscall instruction, in the mappings last read, or 0. */
uint64_t zs_inject_find_gadget(const struct zs_memory *memory);

/* Set the first five fields and zero the rest. The result is the kernel's: -errno on failure. */
long zs_inject_call(struct zs_injector *injector, long number, const uint64_t arguments[6]);
#define zs_inject(injector, number, ...)                                                           \
    zs_inject_call((injector), (number), (const uint64_t[6]){__VA_ARGS__})

/* Calls a function that takes no arguments. Returns its result, or 0 if it faults. */
uint64_t zs_inject_function(struct zs_injector *injector, uint64_t address);

/* Lend data a place on the thread's stack, until the next or the end. 0 if there is none. */
uint64_t zs_inject_bytes(struct zs_injector *injector, const void *bytes, size_t size);
uint64_t zs_inject_text(struct zs_injector *injector, const char *text);

/* Costs nothing if no call was made. */
void zs_inject_end(struct zs_injector *injector);

#endif
