#include "engine/native/watch_thread.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
#define RESOLVER_MAX_STEPS 100000
#define STACK_ALIGNMENT 16

enum { DEBUG_STATUS = 6, DEBUG_CONTROL = 7 };
enum { ON_WRITE = 1, ON_ACCESS = 3 }; /* of one byte */
enum { ACCESS_REGISTER, WRITE_REGISTER };
#define ENABLE(number, kind) (UINT64_C(1) << 2 * (number) | (uint64_t)(kind) << (16 + 4 * (number)))

static size_t debug_register(size_t number)
{
    return offsetof(struct user, u_debugreg) + number * sizeof(uint64_t);
}

static bool watch_slot(pid_t tid, uint64_t slot)
{
    uint64_t control = ENABLE(ACCESS_REGISTER, ON_ACCESS) | ENABLE(WRITE_REGISTER, ON_WRITE);
    return ptrace(PTRACE_POKEUSER, tid, debug_register(ACCESS_REGISTER), slot) == 0 &&
           ptrace(PTRACE_POKEUSER, tid, debug_register(WRITE_REGISTER), slot) == 0 &&
           ptrace(PTRACE_POKEUSER, tid, debug_register(DEBUG_CONTROL), control) == 0;
}

bool zs_watch_thread_arm(struct zs_watch_thread *thread, enum zs_watch_arming wanted)
{
    const struct zs_watch_space *space = thread->space;
    if (wanted == ZS_ARMED_ENTRIES && (space->uses_int3 || !space->entries.count))
        wanted = ZS_ARMED_NOTHING;
    uint64_t version = wanted == ZS_ARMED_ENTRIES ? space->version
                       : wanted == ZS_ARMED_SLOT  ? thread->slot
                                                  : 0;
    if (thread->armed == wanted && thread->armed_version == version)
        return true;
    thread->armed = wanted;
    thread->armed_version = version;

    uint64_t addresses[ZS_BREAKPOINT_COUNT];
    size_t count = wanted == ZS_ARMED_ENTRIES ? space->entries.count : 0;
    for (size_t i = 0; i < count; i++)
        addresses[i] = space->entries.items[i].address;
    bool done = wanted == ZS_ARMED_SLOT
                    ? watch_slot(thread->call.tid, thread->slot)
                    : zs_tracee_set_breakpoints(thread->call.tid, addresses, count);
    return done || errno == ESRCH;
}

/* Compilers write a full fence as `lock or $0, (%rsp)` or `lock add`, which stores to the slot. */
static bool follows_fence(const struct zs_memory *memory, uint64_t rip)
{
    static const uint8_t or_zero[] = {0x83, 0x0c, 0x24, 0x00},
                         add_zero[] = {0x83, 0x04, 0x24, 0x00};
    uint8_t bytes[sizeof or_zero];
    return zs_memory_read(memory, rip - sizeof bytes, bytes, sizeof bytes) == sizeof bytes &&
           (memcmp(bytes, or_zero, sizeof bytes) == 0 ||
            memcmp(bytes, add_zero, sizeof bytes) == 0);
}

bool zs_watch_thread_has_left(struct zs_watch_thread *thread,
                              const struct user_regs_struct *registers, enum zs_watch_end *end)
{
    *end = ZS_WATCH_RETURNED;
    if (registers->rip == thread->return_address && registers->rsp > thread->slot)
        return true;
    *end = ZS_WATCH_UNWOUND;
    long hits = ptrace(PTRACE_PEEKUSER, thread->call.tid, debug_register(DEBUG_STATUS), NULL);
    bool written = hits != -1 && hits & 1L << WRITE_REGISTER;
    bool pushed_back = thread->popped && registers->rsp == thread->slot;
    thread->popped = !written && registers->rsp == thread->slot + sizeof thread->return_address;
    return written && !pushed_back && !follows_fence(&thread->space->memory, registers->rip);
}

bool zs_watch_thread_has_trap_queued(const struct zs_watch_thread *thread)
{
    siginfo_t info;
    struct __ptrace_peeksiginfo_args next = {.nr = 1};
    for (; ptrace(PTRACE_PEEKSIGINFO, thread->call.tid, &next, &info) == 1; next.off++)
        if (info.si_signo == SIGTRAP && info.si_code > 0)
            return true;
    return false;
}

/* Sets the process's SIGTRAP action from the space's copy, or the copy from the process. */
static void exchange_action(struct zs_watch_thread *thread, struct zs_injector *injector, bool set)
{
    struct zs_watch_space *space = thread->space;
    struct user_regs_struct registers;
    if (!zs_tracee_get_registers(thread->call.tid, &registers))
        return;
    uint64_t place = registers.rsp - ZS_RED_ZONE - sizeof space->trap_action;
    if (!zs_memory_write(&space->memory, place, &space->trap_action, sizeof space->trap_action))
        return;
    if (!space->memory.mappings.count)
        zs_memory_refresh(&space->memory, NULL);
    *injector = (struct zs_injector){.tid = thread->call.tid,
                                     .memory = &space->memory,
                                     .gadget = zs_inject_find_gadget(&space->memory)};
    if (injector->gadget && zs_inject(injector, SYS_rt_sigaction, SIGTRAP, set ? place : 0,
                                      set ? 0 : place, sizeof(uint64_t)) == 0)
        zs_memory_read(&space->memory, place, &space->trap_action, sizeof space->trap_action);
    zs_inject_end(injector);
}

void zs_watch_thread_mend_signals(struct zs_watch_thread *thread, struct zs_injector *injector)
{
    const uint64_t trap = SIGNAL_BIT(SIGTRAP), faults = SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGABRT);
    uint64_t now;
    if (!zs_tracee_get_blocked(thread->call.tid, &now))
        return;
    /* The mask can change unseen, in a call or a handler. Programs that block SIGTRAP then do it by
     * blocking everything, and so block its neighbours too. */
    bool was_blocked =
        now == (thread->blocked & ~trap) ? thread->blocked & trap : (now & faults) == faults;
    thread->blocked = now | (was_blocked ? trap : 0);
    if (was_blocked)
        zs_tracee_set_blocked(thread->call.tid, thread->blocked);
    uint64_t handler = thread->space->trap_action.handler;
    if (handler == (uint64_t)SIG_IGN || (was_blocked && handler != (uint64_t)SIG_DFL))
        exchange_action(thread, injector, true);
}

static bool step(pid_t tid, struct user_regs_struct *registers, struct zs_injector *injector,
                 bool *got_sigstop)
{
    int status;
    if (!zs_tracee_request(tid, PTRACE_SINGLESTEP, 0) ||
        TEMP_FAILURE_RETRY(waitpid(tid, &status, __WALL)) < 0)
        return false;
    enum zs_stop stop = zs_stop_of(status);
    if (stop == ZS_STOP_GONE || stop == ZS_STOP_EXIT) {
        injector->has_status = true;
        injector->wait_status = status;
        return false;
    }
    if (stop == ZS_STOP_SIGNAL && WSTOPSIG(status) == SIGSTOP)
        *got_sigstop = true;
    else if (stop == ZS_STOP_SIGNAL && WSTOPSIG(status) != SIGTRAP)
        return false;
    return zs_tracee_get_registers(tid, registers);
}

/* Returns what the resolver returned, or 0. The thread is left as it was. */
static uint64_t run_resolver(const struct zs_watch_thread *thread, uint64_t resolver,
                             struct zs_injector *injector)
{
    pid_t tid = thread->call.tid;
    struct user_regs_struct saved, registers;
    struct user_fpregs_struct vectors;
    if (!zs_tracee_get_registers(tid, &saved) || ptrace(PTRACE_GETFPREGS, tid, NULL, &vectors) != 0)
        return 0;
    registers = saved;
    uint64_t top = zs_align_down(saved.rsp - ZS_RED_ZONE, STACK_ALIGNMENT) - sizeof(uint64_t);
    registers.rsp = top;
    registers.rip = resolver;
    registers.orig_rax = ZS_NO_SYSCALL;
    bool got_sigstop = false;
    bool going = zs_memory_write(&thread->space->memory, top, &resolver, sizeof resolver) &&
                 zs_tracee_set_blocked(tid, ~SIGNAL_BIT(SIGTRAP)) &&
                 zs_tracee_set_registers(tid, &registers);
    for (int steps = 0; going && registers.rsp <= top; steps++)
        going = steps < RESOLVER_MAX_STEPS && step(tid, &registers, injector, &got_sigstop);
    ptrace(PTRACE_SETFPREGS, tid, NULL, &vectors);
    zs_tracee_set_registers(tid, &saved);
    zs_tracee_set_blocked(tid, thread->blocked);
    if (got_sigstop)
        syscall(SYS_tkill, tid, SIGSTOP);
    return going ? registers.rax : 0;
}

int zs_watch_thread_catch_up(struct zs_watch_thread *thread, struct zs_injector *injector,
                             struct zs_error *error)
{
    struct zs_watch_space *space = thread->space;
    exchange_action(thread, injector, false);
    for (size_t i = 0; i < space->entries.count && !injector->has_status;) {
        struct zs_watch_entry entry = space->entries.items[i++];
        if (!entry.is_resolver)
            continue;
        uint64_t target = run_resolver(thread, entry.address, injector);
        if (!target)
            return zs_fail(error, ZS_ERR_UNAVAILABLE,
                           "the IFUNC resolver at %#" PRIx64 " did not return a function",
                           entry.address);
        ZS_TRY(zs_watch_space_resolve(space, entry.address, target, error));
        zs_watch_thread_mend_signals(thread, injector);
        i = 0;
    }
    return ZS_OK;
}
