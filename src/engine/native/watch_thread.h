/* The traps of one watched thread. Between calls its debug registers hold the function's entries.
 * Inside a call they watch the stack slot of the return address, which `ret` reads and which is
 * overwritten once the call has been unwound; so recursion costs nothing. */
#ifndef ZS_ENGINE_NATIVE_WATCH_THREAD_H
#define ZS_ENGINE_NATIVE_WATCH_THREAD_H

#include "engine/native/watch.h"
#include "engine/native/watch_space.h"
#include "process/inject.h"

enum zs_watch_arming { ZS_ARMED_NOTHING, ZS_ARMED_ENTRIES, ZS_ARMED_SLOT };

struct zs_watch_thread {
    struct zs_watch_call call;
    struct zs_watch_space *space; /* NULL until the command's exec, or the parent's report */
    bool is_orphan;               /* it has stopped, and its parent has yet to report it */
    bool may_run;                 /* it was resumed in user mode, and has not reported a stop */
    bool in_syscall, stepping;
    uint64_t blocked; /* its signal mask, as last seen */

    enum zs_watch_arming armed;
    uint64_t armed_version; /* of the entries; or the slot */

    bool inside;
    bool popped;       /* it took its return address off the stack and went on, as vfork does */
    uint64_t resolver; /* what it is inside, if that is an IFUNC resolver and not the function */
    uint64_t slot, return_address, entered_ns;
};

/* Sets the debug registers for where the thread is. False if the machine has none to give. */
bool zs_watch_thread_arm(struct zs_watch_thread *thread, enum zs_watch_arming wanted);
/* At a trap of ours inside a call: whether that call is over, and how. */
bool zs_watch_thread_has_left(struct zs_watch_thread *thread,
                              const struct user_regs_struct *registers, enum zs_watch_end *end);
/* Whether a trap is queued, which would kill the thread if we let it go now. */
bool zs_watch_thread_has_trap_queued(const struct zs_watch_thread *thread);

/* A trap unblocks SIGTRAP and, if it was blocked or ignored, resets its handler. This undoes both.
 * These two may lose the thread to SIGKILL, and `injector`, which starts zeroed, then says so. */
void zs_watch_thread_mend_signals(struct zs_watch_thread *thread, struct zs_injector *injector);
/* At an interrupt stop in a process that was already running: learns its SIGTRAP handler, and runs
 * the IFUNC resolvers that it ran before we came. */
int zs_watch_thread_catch_up(struct zs_watch_thread *thread, struct zs_injector *injector,
                             struct zs_error *error);

#endif
