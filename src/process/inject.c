#include "process/inject.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>

#include "base/util.h"

static uint64_t find_in(const struct zs_memory *memory, const struct zs_mapping *mapping)
{
    static const uint8_t syscall_instruction[] = {0x0f, 0x05};
    uint8_t page[ZS_PAGE_SIZE];
    for (uint64_t at = mapping->start; at < mapping->end; at += sizeof page) {
        size_t size = zs_memory_read(memory, at, page, sizeof page);
        const uint8_t *found = memmem(page, size, syscall_instruction, sizeof syscall_instruction);
        if (found)
            return at + (uint64_t)(found - page);
    }
    return 0;
}

uint64_t zs_inject_find_gadget(const struct zs_memory *memory)
{
    /* The vdso comes first, because it is the one mapping that programs leave alone. */
    for (int any = 0; any <= 1; any++) {
        zs_vec_each (mapping, &memory->mappings) {
            bool fits = any ? mapping->executable && !mapping->writable && !mapping->shared
                            : zs_mapping_is_vdso(mapping);
            uint64_t gadget = fits ? find_in(memory, mapping) : 0;
            if (gadget)
                return gadget;
        }
    }
    return 0;
}

extern const uint8_t zs_rescue_start[], zs_rescue_end[];

struct rescue_state {
    uint64_t blocked, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rip;
};

/* The vdso ends in section headers and padding, which a running program has no use for. */
static void place_rescue(struct zs_injector *injector)
{
    struct user_regs_struct r = injector->registers;
    zs_syscall_apply_restart(&r);
    struct rescue_state state = {
        injector->blocked, r.rax, r.rcx, r.rdx, r.rsi, r.rdi, r.r8, r.r9, r.r10, r.r11, r.rip};
    const struct zs_memory *memory = injector->memory;
    size_t size = (size_t)(zs_rescue_end - zs_rescue_start);
    uint64_t address = 0;
    zs_vec_each (mapping, &memory->mappings)
        if (zs_mapping_is_vdso(mapping))
            address = mapping->end - ZS_INJECT_RESCUE_SIZE;
    if (!address || !zs_memory_read(memory, address, injector->under_rescue, ZS_INJECT_RESCUE_SIZE))
        return;
    if (!zs_memory_write(memory, address, zs_rescue_start, size))
        return;
    zs_memory_write(memory, address + size, &state, sizeof state);
    injector->rescue_address = address;
    r.rip = address + ZS_SYSCALL_LENGTH;
    r.orig_rax = ZS_NO_SYSCALL;
    zs_tracee_set_registers(injector->tid, &r);
}

static void share_cpu(struct zs_injector *injector)
{
    int cpu = sched_getcpu();
    cpu_set_t one;
    if (cpu < 0 || sched_getaffinity(0, sizeof one, &injector->our_cpus) != 0 ||
        sched_getaffinity(injector->tid, sizeof one, &injector->its_cpus) != 0)
        return;
    CPU_ZERO(&one);
    CPU_SET((size_t)cpu, &one);
    injector->has_moved = sched_setaffinity(injector->tid, sizeof one, &one) == 0;
    if (injector->has_moved)
        sched_setaffinity(0, sizeof one, &one);
}

static void part_cpus(struct zs_injector *injector)
{
    if (!injector->has_moved)
        return;
    injector->has_moved = false;
    cpu_set_t ours, its;
    /* Unless another process has given it a place meanwhile. */
    if (!injector->has_status && sched_getaffinity(0, sizeof ours, &ours) == 0 &&
        sched_getaffinity(injector->tid, sizeof its, &its) == 0 && CPU_EQUAL(&ours, &its))
        sched_setaffinity(injector->tid, sizeof its, &injector->its_cpus);
    sched_setaffinity(0, sizeof ours, &injector->our_cpus);
}

static sigset_t child_signal(void)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    return child;
}

static void hold_child_signal(struct zs_injector *injector)
{
    sigset_t child = child_signal();
    injector->holds_signal = pthread_sigmask(SIG_BLOCK, &child, &injector->our_mask) == 0;
}

static void release_child_signal(struct zs_injector *injector)
{
    if (!injector->holds_signal)
        return;
    injector->holds_signal = false;
    raise(SIGCHLD); /* those that we took may have stood for others too */
    pthread_sigmask(SIG_SETMASK, &injector->our_mask, NULL);
}

static bool begin(struct zs_injector *injector)
{
    if (injector->begun)
        return !injector->failed;
    injector->begun = true;
    injector->failed = !zs_tracee_get_registers(injector->tid, &injector->registers) ||
                       !zs_tracee_get_blocked(injector->tid, &injector->blocked);
    if (injector->failed)
        return false;
    if (!injector->gadget)
        injector->gadget = zs_inject_find_gadget(injector->memory);
    hold_child_signal(injector);
    if (injector->is_alone)
        share_cpu(injector);
    if (injector->has_rescue)
        place_rescue(injector);
    injector->failed = !zs_tracee_set_blocked(injector->tid, UINT64_MAX);
    return !injector->failed;
}

/* A plain waitpid could block for ever: a leader that is killed is not reported until its siblings
 * have been let past their exit stops. */
static bool await_stop(const struct zs_injector *injector, int *status)
{
    static const struct timespec patience = {.tv_nsec = 20000000};
    if (injector->is_alone)
        return TEMP_FAILURE_RETRY(waitpid(injector->tid, status, __WALL)) > 0;
    sigset_t child = child_signal();
    pid_t found;
    while ((found = waitpid(injector->tid, status, WNOHANG | __WALL)) == 0)
        if (sigtimedwait(&child, NULL, &patience) < 0 &&
            zs_tracee_status(injector->tid, "VmSize") < 0)
            break;
    return found > 0;
}

/* Resumes the thread until a stop of the `wanted` kind. Only SIGSTOP and SIGKILL can interfere. */
static bool run_to(struct zs_injector *injector, enum __ptrace_request request, enum zs_stop wanted)
{
    for (int status = 0, signal = 0; !injector->failed;) {
        if (wanted == ZS_STOP_INTERRUPT)
            zs_tracee_request(injector->tid, PTRACE_INTERRUPT, 0);
        if (zs_tracee_is_exiting(injector->tid) ||
            !zs_tracee_request(injector->tid, request, signal) || !await_stop(injector, &status))
            break;
        enum zs_stop stop = zs_stop_of(status);
        if (stop == ZS_STOP_GONE || stop == ZS_STOP_EXIT) {
            injector->has_status = true;
            injector->wait_status = status;
            break;
        }
        if (stop == ZS_STOP_GROUP) {
            injector->group_stopped = true;
            stop = ZS_STOP_INTERRUPT;
        }
        if (stop == wanted)
            return true;
        signal = stop == ZS_STOP_SIGNAL ? WSTOPSIG(status) : 0;
        if (signal && signal != SIGSTOP)
            return false; /* a fault of ours, such as SIGSYS from a seccomp filter */
    }
    injector->failed = true;
    return false;
}

long zs_inject_call(struct zs_injector *injector, long number, const uint64_t arguments[6])
{
    if (!begin(injector) || !injector->gadget)
        return -ESRCH;
    struct user_regs_struct registers = injector->registers;
    registers.rip = injector->rescue_address ? injector->rescue_address : injector->gadget;
    registers.orig_rax = ZS_NO_SYSCALL;
    registers.eflags &= ~ZS_TRAP_FLAG;
    registers.rax = (uint64_t)number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    if (!zs_tracee_set_registers(injector->tid, &registers))
        return -ESRCH;
    for (int entry_then_exit = 0; entry_then_exit < 2; entry_then_exit++)
        if (!run_to(injector, PTRACE_SYSCALL, ZS_STOP_SYSCALL))
            return -ESRCH;
    return zs_tracee_get_registers(injector->tid, &registers) ? (long)registers.rax : -ESRCH;
}

/* The function returns to a syscall instruction, which takes its result for a number. */
uint64_t zs_inject_function(struct zs_injector *injector, uint64_t address)
{
    enum { STACK_ALIGNMENT = 16 };
    struct user_fpregs_struct vectors;
    if (!begin(injector) || ptrace(PTRACE_GETFPREGS, injector->tid, NULL, &vectors) != 0)
        return 0;
    struct user_regs_struct registers = injector->registers;
    uint64_t top = zs_align_down(registers.rsp - ZS_RED_ZONE, STACK_ALIGNMENT);
    registers.rsp = top - sizeof injector->gadget;
    registers.rip = address;
    registers.orig_rax = ZS_NO_SYSCALL;
    bool going = zs_memory_write(injector->memory, registers.rsp, &injector->gadget,
                                 sizeof injector->gadget) &&
                 zs_tracee_set_registers(injector->tid, &registers);
    while (going && registers.rsp != top)
        going = run_to(injector, PTRACE_SYSCALL, ZS_STOP_SYSCALL) &&
                zs_tracee_get_registers(injector->tid, &registers);
    uint64_t result = going ? registers.orig_rax : 0;
    registers.orig_rax = ZS_NO_SYSCALL;
    if (going && zs_tracee_set_registers(injector->tid, &registers))
        run_to(injector, PTRACE_SYSCALL, ZS_STOP_SYSCALL);
    ptrace(PTRACE_SETFPREGS, injector->tid, NULL, &vectors);
    return result;
}

uint64_t zs_inject_text(struct zs_injector *injector, const char *text)
{
    return zs_inject_bytes(injector, text, strlen(text) + 1);
}

uint64_t zs_inject_bytes(struct zs_injector *injector, const void *bytes, size_t size)
{
    if (!begin(injector) || size > ZS_INJECT_TEXT_SIZE)
        return 0;
    if (!injector->text_address) {
        uint64_t address = injector->registers.rsp - ZS_RED_ZONE - ZS_INJECT_TEXT_SIZE;
        if (zs_memory_read(injector->memory, address, injector->under_text, ZS_INJECT_TEXT_SIZE) !=
            ZS_INJECT_TEXT_SIZE)
            return 0;
        injector->text_address = address;
    }
    return zs_memory_write(injector->memory, injector->text_address, bytes, size)
               ? injector->text_address
               : 0;
}

static void restore(struct zs_injector *injector)
{
    if (injector->text_address)
        zs_memory_write(injector->memory, injector->text_address, injector->under_text,
                        ZS_INJECT_TEXT_SIZE);
    /* An interrupt stop lies before the point where the kernel restarts a system call. */
    if (!run_to(injector, PTRACE_CONT, ZS_STOP_INTERRUPT))
        return;
    zs_tracee_set_blocked(injector->tid, injector->blocked);
    zs_tracee_set_registers(injector->tid, &injector->registers);
    if (injector->rescue_address)
        zs_memory_write(injector->memory, injector->rescue_address, injector->under_rescue,
                        ZS_INJECT_RESCUE_SIZE);
    injector->text_address = injector->rescue_address = 0;
    if (injector->group_stopped)
        zs_tracee_request(injector->tid, PTRACE_INTERRUPT, 0);
    injector->begun = false;
}

void zs_inject_end(struct zs_injector *injector)
{
    if (injector->begun && !injector->failed)
        restore(injector);
    part_cpus(injector);
    release_child_signal(injector);
}
