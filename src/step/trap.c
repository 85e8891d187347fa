#include "step/trap.h"

#include <errno.h>
#include <linux/sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/signal_bit.h"
#include "base/util.h"
#include "step/handlers.h"

/* The kernel reads a signal set before it looks at what to do with it. */
static bool is_readable(uint64_t address)
{
    enum { NO_OPERATION = -1 };
    return address != 0 &&
           syscall(SYS_rt_sigprocmask, NO_OPERATION, address, NULL, sizeof(uint64_t)) < 0 &&
           errno != EFAULT;
}

static bool is_page_readable(struct zs_stepper *stepper, uint64_t address)
{
    uint64_t page = zs_align_down(address, ZS_PAGE_SIZE);
    if (page == 0 || (page != stepper->readable_page && !is_readable(page)))
        return false;
    stepper->readable_page = page;
    return true;
}

static bool decode(struct zs_stepper *stepper, uint64_t address, struct zs_insn *insn)
{
    size_t size = ZS_MIN(ZS_PAGE_SIZE - address % ZS_PAGE_SIZE, ZS_INSN_MAX_LENGTH);
    if (!is_page_readable(stepper, address))
        return false;
    enum zs_decode outcome = zs_step_log_decode(&stepper->log, address, size, insn);
    if (outcome == ZS_DECODE_SHORT && is_page_readable(stepper, address + size))
        outcome = zs_step_log_decode(&stepper->log, address, ZS_INSN_MAX_LENGTH, insn);
    return outcome == ZS_DECODE_OK;
}

static bool can_lead_to(const struct zs_insn *insn, uint64_t rip)
{
    switch (insn->flow) {
    case ZS_FLOW_NEXT:
    case ZS_FLOW_SYSCALL:
        return rip == zs_insn_end(insn) || (insn->traits & ZS_INSN_TRANSACTION);
    case ZS_FLOW_CONDITIONAL:
        return rip == zs_insn_end(insn) || rip == insn->target;
    case ZS_FLOW_JUMP:
    case ZS_FLOW_CALL:
        return rip == insn->target;
    default:
        return true;
    }
}

static void note_gap(struct zs_stepper *stepper, enum zs_step_trouble trouble)
{
    stepper->troubles |= trouble;
    zs_step_log_mark(&stepper->log, ZS_MARKER_GAP, 0);
}

void zs_stepper_retire(struct zs_stepper *stepper, ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    uint64_t rip = (uint64_t)registers[REG_RIP];
    size_t count = stepper->ahead.count;
    stepper->ahead.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct zs_insn *insn = &stepper->ahead.insns[i];
        /* A `rep` traps after each round, and some kernels do trap after a system call. */
        if (rip == insn->address && !zs_flow_is_branch(insn->flow))
            return;
        if (i + 1 == count && !stepper->ahead.next_is_unknown && !can_lead_to(insn, rip)) {
            note_gap(stepper, ZS_STEP_DIVERTED);
            return;
        }
        zs_step_log_add(&stepper->log, insn);
        if (insn->traits & ZS_INSN_PUSHES_FLAGS)
            ((volatile uint8_t *)registers[REG_RSP])[1] &= (uint8_t) ~(ZS_TRAP_FLAG >> 8);
        if (insn->flow == ZS_FLOW_SYSCALL) {
            stepper->readable_page = 0;
            if (registers[REG_RCX] == (greg_t)zs_insn_end(insn) &&
                (i + 1 == count || !(insn[1].gprs_written >> ZS_R11 & 1)))
                registers[REG_R11] &= ~ZS_TRAP_FLAG;
        }
    }
    if (stepper->ahead.next_is_unknown)
        note_gap(stepper, ZS_STEP_UNDECODABLE);
}

void zs_stepper_retire_syscall(struct zs_stepper *stepper, const ucontext_t *context)
{
    struct zs_step_ahead *ahead = &stepper->ahead;
    if (ahead->count < 2 ||
        (uint64_t)context->uc_mcontext.gregs[REG_RIP] != ahead->insns[1].address)
        return;
    zs_step_log_add(&stepper->log, &ahead->insns[0]);
    memmove(ahead->insns, ahead->insns + 1, --ahead->count * sizeof *ahead->insns);
    stepper->readable_page = 0;
}

/* A trap while SIGTRAP is blocked would kill the process, so that bit of the mask is only
 * pretended. Returns what the system call would. */
static long change_mask(struct zs_stepper *stepper, ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    const void *given = (const void *)registers[REG_RSI];
    void *previous = (void *)registers[REG_RDX];
    uint64_t before, mask;
    if (registers[REG_R10] != sizeof mask)
        return -EINVAL;
    memcpy(&before, &context->uc_sigmask, sizeof before);
    before |= stepper->blocks_trap ? zs_signal_bit(SIGTRAP) : 0;
    if (given) {
        int how = (int)registers[REG_RDI];
        if (!is_readable((uint64_t)given))
            return -EFAULT;
        if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
            return -EINVAL;
        memcpy(&mask, given, sizeof mask);
        mask = how == SIG_BLOCK ? before | mask : how == SIG_UNBLOCK ? before & ~mask : mask;
        stepper->blocks_trap = mask & zs_signal_bit(SIGTRAP);
        mask &= ~zs_signal_bit(SIGTRAP);
        memcpy(&context->uc_sigmask, &mask, sizeof mask);
    }
    if (previous && syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, previous, sizeof mask) != 0)
        return -EFAULT;
    if (previous)
        memcpy(previous, &before, sizeof before);
    return 0;
}

/* A new handler is wrapped before it can run, and the program sees no stub. */
static long change_action(const greg_t *registers)
{
    zs_handler **previous = (zs_handler **)registers[REG_RDX]; /* the first field of an action */
    if (syscall(SYS_rt_sigaction, registers[REG_RDI], registers[REG_RSI], previous,
                registers[REG_R10]) != 0)
        return -errno;
    if (previous)
        *previous = zs_handlers_original(*previous);
    zs_handlers_wrap((int)registers[REG_RDI]);
    return 0;
}

static bool is_emulated(const greg_t *registers)
{
    return registers[REG_RAX] == SYS_rt_sigprocmask ||
           (registers[REG_RAX] == SYS_rt_sigaction && (int)registers[REG_RDI] != SIGTRAP);
}

static void emulate_call(struct zs_stepper *stepper, ucontext_t *context,
                         const struct zs_insn *insn)
{
    greg_t *registers = context->uc_mcontext.gregs;
    registers[REG_RAX] = registers[REG_RAX] == SYS_rt_sigaction ? change_action(registers)
                                                                : change_mask(stepper, context);
    registers[REG_RIP] = registers[REG_RCX] = (greg_t)zs_insn_end(insn);
    registers[REG_R11] = registers[REG_EFL] & ~ZS_TRAP_FLAG;
    zs_step_log_add(&stepper->log, insn);
}

/* A new thread or process inherits the flag, and needs our handler once to be rid of it. */
static bool keeps_our_handler(struct zs_stepper *stepper, const greg_t *registers)
{
    uint64_t clone_flags = 0;
    switch (registers[REG_RAX]) {
    case SYS_rt_sigaction:
        return registers[REG_RSI] == 0;
    case SYS_clone3:
        if (is_readable((uint64_t)registers[REG_RDI]))
            memcpy(&clone_flags, (const void *)registers[REG_RDI], sizeof clone_flags);
        stepper->has_cloned = true;
        return !(clone_flags & CLONE_CLEAR_SIGHAND);
    case SYS_clone:
        stepper->has_cloned |= (registers[REG_RDI] & CLONE_SIGHAND) != 0;
        return true;
    default:
        return true;
    }
}

bool zs_stepper_look_ahead(struct zs_stepper *stepper, ucontext_t *context)
{
    const greg_t *registers = context->uc_mcontext.gregs;
    struct zs_insn *insn = stepper->ahead.insns;
    bool known;
    while ((known = decode(stepper, (uint64_t)registers[REG_RIP], insn)) &&
           insn->flow == ZS_FLOW_SYSCALL && is_emulated(registers))
        emulate_call(stepper, context, insn);
    if (known && insn->flow == ZS_FLOW_SYSCALL && !keeps_our_handler(stepper, registers)) {
        note_gap(stepper, ZS_STEP_TRAP_TAKEN);
        return false;
    }
    stepper->ahead.count = known;
    for (; known && insn->flow == ZS_FLOW_SYSCALL; insn++) {
        known = stepper->ahead.count < ZS_COUNT(stepper->ahead.insns) &&
                decode(stepper, zs_insn_end(insn), insn + 1);
        stepper->ahead.count += known;
    }
    stepper->ahead.next_is_unknown = !known;
    return true;
}
