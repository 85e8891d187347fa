/* Feeds the branch stack by stepping: this process with the trap flag, and others with ptrace. */
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/map.h"
#include "sim/branch.h"
#include "sim/internal.h"

enum { TRAP_FLAG = 0x100, DEBUG_REGISTERS = 4 };

static _Thread_local struct {
    struct zs_insn current; /* about to run; its length is 0 before the first trap */
    sim_step_visitor *visit;
    void *context;
    uint64_t entry, end_stack; /* of the call that `visit` watches */
} stepper;

static pid_t tracee; /* the latest; while it lives, the MSR stack is for it and not for us */

static struct {
    uint64_t entry;
    sim_replay_hook *hook;
    const void *context;
} replay;

/* By thread id, a bit for each address register that ptrace has written. The kernel keeps it for
 * ptrace from then on, whether it is enabled or not. */
static struct zs_map ptrace_registers;

void sim_stepping_boot(void)
{
    replay.entry = 0;
    zs_map_free(&ptrace_registers);
}

void sim_branch_replay(uint64_t entry, sim_replay_hook *hook, const void *context)
{
    replay.entry = entry;
    replay.hook = hook;
    replay.context = context;
}

static uint64_t replay_call(greg_t *registers)
{
    uint64_t return_address = *(const uint64_t *)registers[REG_RSP];
    replay.hook(replay.context, return_address);
    registers[REG_RSP] += (greg_t)sizeof return_address;
    registers[REG_RIP] = (greg_t)return_address;
    return return_address;
}

static void decode_own(uint64_t address, struct zs_insn *insn)
{
    if (zs_insn_decode((const uint8_t *)address, ZS_INSN_MAX_LENGTH, address, insn) != ZS_DECODE_OK)
        abort();
}

static void report(uint64_t next)
{
    if (!stepper.visit)
        sim_branch_retire(gettid(), &stepper.current, next);
    else if (stepper.end_stack)
        stepper.visit(stepper.context, &stepper.current, next);
}

static bool keeps_stepping(uint64_t ip, uint64_t stack)
{
    if (stepper.visit) {
        if (ip == stepper.entry && !stepper.end_stack)
            stepper.end_stack = stack + sizeof(uint64_t);
        return !stepper.end_stack || stack < stepper.end_stack;
    }
    /* The doors are the simulated kernel, whose branches no user filter records. */
    return sim_branch_is_recording(gettid()) && ip != (uintptr_t)zs_door_perf_ioctl &&
           ip != (uintptr_t)zs_door_msr_write && ip != (uintptr_t)sim_lock;
}

/* A trap takes microseconds, and waiting for skid is mostly these two instructions. */
static void run_without_traps(greg_t *registers)
{
    enum { JRCXZ = 0xE3 };
    for (const struct zs_insn *insn = &stepper.current;;) {
        if (insn->bytes[0] != JRCXZ && !sim_is_pause(insn))
            return;
        bool jumps = insn->bytes[0] == JRCXZ && !registers[REG_RCX];
        uint64_t next = jumps ? insn->target : zs_insn_end(insn);
        report(next);
        decode_own(next, &stepper.current);
        registers[REG_RIP] = (greg_t)next;
    }
}

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint64_t ip = (uint64_t)registers[REG_RIP];
    int cause = errno;
    /* No trap comes between a system call and the instruction after it. */
    uint64_t after = zs_insn_end(&stepper.current);
    if (stepper.current.length && stepper.current.flow == ZS_FLOW_SYSCALL && ip != after) {
        report(after);
        decode_own(after, &stepper.current);
    }
    if (stepper.current.length &&
        !(stepper.current.traits & ZS_INSN_REPEATS && ip == stepper.current.address))
        report(ip);
    if (ip == replay.entry && !stepper.visit)
        ip = replay_call(registers);
    if (keeps_stepping(ip, (uint64_t)registers[REG_RSP])) {
        decode_own(ip, &stepper.current);
        run_without_traps(registers);
    } else {
        registers[REG_EFL] &= ~TRAP_FLAG;
    }
    errno = cause;
}

static void prepare_stepping(void)
{
    stepper.current.length = 0;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
}

/* Returning takes no recorded branch: the first trap comes after it. */
__attribute__((naked)) static void set_trap_flag(void)
{
    __asm__("pushfq; orq $0x100, (%rsp); popfq; ret");
}

static bool should_step(void)
{
    SIM_LOCKED;
    if (!sim_branch_is_recording(gettid()) ||
        (tracee && kill(tracee, 0) == 0 && sim_msr_is_recording()))
        return false;
    prepare_stepping();
    return true;
}

/* Written out so that no compiler option adds branches to a window of sixteen. The nop makes the
 * return a recorded branch, as that of the real door is. */
__attribute__((used)) static bool (*const should_step_pointer)(void) = should_step;
__attribute__((naked)) int sim_return_to_user(__attribute__((unused)) int result)
{
    __asm__("push %rdi; call *should_step_pointer(%rip); mov %eax, %ecx; pop %rax;"
            "test %cl, %cl; jz 1f; pushfq; orq $0x100, (%rsp); popfq; nop; 1: ret");
}

long sim_step_call(long (*routine)(long), long argument, sim_step_visitor *visit, void *context)
{
    prepare_stepping();
    stepper.visit = visit;
    stepper.context = context;
    stepper.entry = (uintptr_t)routine;
    stepper.end_stack = 0;
    set_trap_flag();
    long result = routine(argument);
    stepper.visit = NULL;
    return result;
}

static uint64_t tracee_ip(pid_t tid)
{
    struct user_regs_struct registers = {0};
    syscall(SYS_ptrace, PTRACE_GETREGS, tid, 0, &registers);
    return registers.rip;
}

static bool decode_tracee(pid_t tid, uint64_t address, struct zs_insn *insn)
{
    uint64_t words[2] = {0};
    for (size_t i = 0; i < 2; i++)
        syscall(SYS_ptrace, PTRACE_PEEKTEXT, tid, address + i * sizeof words[0], &words[i]);
    return zs_insn_decode((const uint8_t *)words, sizeof words, address, insn) == ZS_DECODE_OK;
}

static bool hit_watchpoint(pid_t tid)
{
    enum { WATCHPOINT_BITS = 0xF };
    uint64_t status = 0;
    syscall(SYS_ptrace, PTRACE_PEEKUSER, tid, offsetof(struct user, u_debugreg[6]), &status);
    return status & WATCHPOINT_BITS;
}

/* Whether the thread's next stop is the step's own. Any other is left for its tracer to find. */
static bool await_step(pid_t tid)
{
    siginfo_t stop = {0}, cause = {0};
    if (TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)tid, &stop, WEXITED | WSTOPPED | WNOWAIT | __WALL)) <
            0 ||
        stop.si_code != CLD_TRAPPED || stop.si_status != SIGTRAP)
        return false;
    syscall(SYS_ptrace, PTRACE_GETSIGINFO, tid, 0, &cause);
    if (cause.si_code != TRAP_TRACE && cause.si_code != TRAP_BRKPT)
        return false;
    if (!hit_watchpoint(tid))
        return waitpid(tid, NULL, __WALL) == tid;
    /* A step that also touches one of the tracer's watchpoints must look like that alone. */
    cause.si_code = TRAP_HWBKPT;
    syscall(SYS_ptrace, PTRACE_SETSIGINFO, tid, 0, &cause);
    return false;
}

static long step_tracee(pid_t tid, void *signal_number)
{
    sim_branch_resume(tid, tracee_ip(tid));
    for (bool stepped = true; stepped; signal_number = NULL) {
        struct zs_insn insn;
        uint64_t ip = tracee_ip(tid);
        bool known = decode_tracee(tid, ip, &insn);
        if (syscall(SYS_ptrace, PTRACE_SINGLESTEP, tid, 0, signal_number) < 0)
            return -1;
        stepped = await_step(tid);
        uint64_t next = tracee_ip(tid);
        bool retired = next != ip || (stepped && !(known && insn.traits & ZS_INSN_REPEATS));
        if (known && next && retired && !signal_number)
            sim_branch_retire(tid, &insn, next);
    }
    sim_branch_stop(tid, tracee_ip(tid), hit_watchpoint(tid));
    return 0;
}

int sim_free_debug_registers(pid_t tid)
{
    const uint64_t *held = zs_map_find(&ptrace_registers, (uint64_t)tid);
    int count = DEBUG_REGISTERS - (int)sim_option("debugger", 0);
    count -= held ? __builtin_popcountll(*held) : 0;
    for (struct sim_event *event = sim_next_event(NULL); event; event = sim_next_event(event))
        count -= event->pid == tid && event->attr.type == PERF_TYPE_BREAKPOINT;
    return count;
}

/* False if the write needs a debug register and none is left. */
static bool poke_user(pid_t tid, uintptr_t offset)
{
    SIM_LOCKED;
    size_t number = (offset - offsetof(struct user, u_debugreg)) / sizeof(uint64_t);
    if (number >= DEBUG_REGISTERS)
        return true;
    bool has_room = sim_free_debug_registers(tid) > 0;
    uint64_t *held = zs_map_insert(&ptrace_registers, (uint64_t)tid);
    *held |= (uint64_t)has_room << number;
    return *held >> number & 1;
}

long ptrace(enum __ptrace_request request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    pid_t tid = va_arg(arguments, pid_t);
    void *address = va_arg(arguments, void *), *data = va_arg(arguments, void *);
    va_end(arguments);
    if (request == PTRACE_SEIZE)
        tracee = tid;
    if (request == PTRACE_POKEUSER && !poke_user(tid, (uintptr_t)address))
        return sim_fail(ENOSPC);
    if ((request == PTRACE_CONT || request == PTRACE_SYSCALL) && sim_branch_is_recording(tid))
        return step_tracee(tid, data);
    static long (*real)(enum __ptrace_request, ...);
    if (!real)
        real = (__typeof__(real))dlsym(RTLD_NEXT, "ptrace");
    return real(request, tid, address, data);
}
