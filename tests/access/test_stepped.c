/* Plans against the processor itself. Code is single-stepped with its stack and data in an arena.
 * The arena is inaccessible at the start of each step, so a page fault reveals where an instruction
 * first touches it, and a comparison afterwards reveals every byte that it changed. */
#include <cpuid.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ucontext.h>

#include "access/machine.h"

enum { ARENA_SIZE = 6 << 12, MAX_STEPS = 12000, TRAP_FLAG = 0x100 };

struct step {
    struct zs_insn insn;
    uint64_t fault;                  /* or 0 */
    size_t first_change, end_change; /* in the arena; equal if there was none */
};

static struct {
    uint8_t *arena, copy[ARENA_SIZE];
    struct step steps[MAX_STEPS];
    struct machine states[MAX_STEPS + 1];
    size_t count;
} run;

/* Calls routine(arena) on a stack at the arena's end, with the trap flag set. */
void call_stepped(void *arena, const void *routine, void *stack);
extern const char stepping_ends[], strings[], frames[], vectors[], wide_vectors[], library_calls[];
__asm__(".text\n"
        "call_stepped: push %rbx; push %rbp; mov %rsp, %rbx\n"
        "    pushfq; orq $0x100, (%rsp); popfq\n"
        "    mov %rdx, %rsp; call *%rsi; mov %rbx, %rsp\n"
        "stepping_ends: pop %rbp; pop %rbx; ret\n"

        "strings: mov %rdi, %r8; lea 300(%r8), %rsi; mov $5, %ecx; rep movsq; rep movsb\n"
        "    movsw; std; mov $7, %ecx; rep movsl; lodsb; mov $3, %ecx; rep stosw; cld\n"
        "    mov (%rdi), %al; mov $9, %ecx; inc %rdi; repne scasb; mov $9, %ecx; repe cmpsb\n"
        "    mov %al, (%rdi); mov (%rsi), %al; mov $4, %ecx; addr32 rep stosb\n"
        "    xchg %r8, %rbx; xlat; xchg %r8, %rbx; mov $-77, %rcx; btc %rcx, 64(%r8)\n"
        "    add $1000, %rcx; btc %ecx, (%r8); mov %r8d, %r9d; bts $40, %r9; incl 4(%r9d)\n"
        "    lea 512(%r8), %rax; mov %rax, (%rax); mov (%rax), %rax; cmpxchg %rcx, 8(%r8)\n"
        "    lea 64(%r8), %rax; xadd %rax, (%rax); lea 8(%r8), %rdx; inc %dl; mov %al, (%rdx)\n"
        "    sub %fs:0, %r8; notq %fs:16(%r8); ret\n"

        "frames: enter $16, $0; enter $24, $1; enter $8, $3; push %rsp; push (%rsp); pop 8(%rsp)\n"
        "    pop %rsp; pushw $7; popw %ax; pushfq; popfq; lea 1f(%rip), %rax; push %rax\n"
        "    call *(%rsp); and $-32, %rsp; push %rax; sub $-8, %rsp; mov %rsp, %rax; dec %rax\n"
        "    notb (%rax); mov $-3, %rcx; notb (%rax,%rcx,8); leave; leave; leave; ret\n"
        "1:  ret $8\n"

        "vectors: vmovdqu (%rdi), %ymm0; vmovdqu 32(%rdi), %ymm1; vpsrlq $59, %ymm1, %ymm1\n"
        "    vmovdqu 64(%rdi), %ymm2; vpmaskmovd 96(%rdi), %ymm2, %ymm3\n"
        "    vmaskmovpd %ymm0, %ymm2, 128(%rdi); maskmovdqu %xmm2, %xmm1\n"
        "    vmovdqu 32(%rdi), %ymm0; vpsrld $27, %ymm0, %ymm0\n"
        "    vpgatherdd %ymm2, 8(%rdi,%ymm0,4), %ymm3; vmovdqu 192(%rdi), %ymm2\n"
        "    vgatherqpd %ymm2, (%rdi,%ymm1,8), %ymm3; mov $7, %eax; xor %edx, %edx\n"
        "    xsave 1024(%rdi); vzeroupper; ret\n"

        "wide_vectors: vmovdqu64 (%rdi), %zmm17; vpsrld $26, %zmm17, %zmm17; kmovq 64(%rdi), %k1\n"
        "    kmovw 72(%rdi), %k2; vmovdqu8 100(%rdi), %zmm0{%k1}; vmovdqu8 %zmm17, 200(%rdi){%k1}\n"
        "    vaddpd 300(%rdi){1to8}, %zmm0, %zmm1{%k2}; vpcompressd %zmm0, 400(%rdi){%k2}\n"
        "    vexpandpd 500(%rdi), %zmm2{%k2}; vpmovdb %zmm17, 600(%rdi){%k2}\n"
        "    vpgatherdd 8(%rdi,%zmm17,4), %zmm3{%k2}; kmovw 74(%rdi), %k3\n"
        "    vpscatterdd %zmm0, 700(%rdi,%zmm17,8){%k3}; vpsrlq $58, %zmm0, %zmm4\n"
        "    kmovw 76(%rdi), %k4; vscatterqpd %zmm17, 1500(%rdi,%zmm4,8){%k4}; vzeroupper; ret\n"

        "library_calls: push %rbx; mov %rdi, %rbx; mov $200, %esi; lea 2f(%rip), %rdx\n"
        "    mov %rdi, %rcx; mov $-1234567, %r8d; xor %eax, %eax; call *snprintf@GOTPCREL(%rip)\n"
        "    mov %rbx, %rdi; xor %esi, %esi; xor %edx, %edx; pop %rbx\n"
        "    jmp *strtod@GOTPCREL(%rip)\n"
        "2:  .asciz \"1.25e7 %p %20d\"\n");

/* Part of a component of the signal frame's XSAVE area. One in its initial state is all zeros. */
static void read_component(const ucontext_t *context, unsigned component, size_t index, void *to,
                           size_t size)
{
    enum { XSAVE_LEAF = 0xd, COMPONENTS_IN_USE = 512 };
    static unsigned offsets[8];
    const char *area = (const char *)context->uc_mcontext.fpregs;
    unsigned unused;
    memset(to, 0, size);
    if (!(area[COMPONENTS_IN_USE] >> component & 1))
        return;
    if (!offsets[component])
        __cpuid_count(XSAVE_LEAF, component, unused, offsets[component], unused, unused);
    memcpy(to, area + offsets[component] + index * size, size);
}

static void read_registers(const ucontext_t *context, struct machine *state)
{
    enum { YMM_HIGH = 2, OPMASKS = 5, ZMM_HIGH = 6, ZMM_UPPER_REGISTERS = 7 };
    static const int slots[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                  REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                  REG_R12, REG_R13, REG_R14, REG_R15};
    for (size_t i = 0; i < 16; i++) {
        state->gprs[i] = (uint64_t)context->uc_mcontext.gregs[slots[i]];
        memcpy(state->vectors[i], &context->uc_mcontext.fpregs->_xmm[i], 16);
        read_component(context, YMM_HIGH, i, state->vectors[i] + 2, 16);
        read_component(context, ZMM_HIGH, i, state->vectors[i] + 4, 32);
        read_component(context, ZMM_UPPER_REGISTERS, i, state->vectors[16 + i], 64);
    }
    read_component(context, OPMASKS, 0, state->masks, sizeof state->masks);
    state->fs_base = (uint64_t)__builtin_thread_pointer();
}

static void note_changes(struct step *step)
{
    if (memcmp(run.arena, run.copy, ARENA_SIZE) == 0)
        return;
    while (run.arena[step->first_change] == run.copy[step->first_change])
        step->first_change++;
    for (step->end_change = ARENA_SIZE;
         run.arena[step->end_change - 1] == run.copy[step->end_change - 1];)
        step->end_change--;
    memcpy(run.copy, run.arena, ARENA_SIZE);
}

static void on_trap(int signal, siginfo_t *info, void *argument)
{
    (void)signal, (void)info;
    ucontext_t *context = argument;
    const uint8_t *rip = (const uint8_t *)context->uc_mcontext.gregs[REG_RIP];
    if (run.count > 0 && run.steps[run.count - 1].insn.address == (uint64_t)rip)
        return;
    mprotect(run.arena, ARENA_SIZE, PROT_READ | PROT_WRITE);
    if (run.count > 0)
        note_changes(&run.steps[run.count - 1]);
    read_registers(context, &run.states[run.count]);
    if (rip == (const uint8_t *)stepping_ends || run.count == MAX_STEPS) {
        context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    run.steps[run.count] = (struct step){0};
    zs_insn_decode(rip, ZS_INSN_MAX_LENGTH, (uint64_t)rip, &run.steps[run.count++].insn);
    mprotect(run.arena, ARENA_SIZE, PROT_NONE);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    if ((size_t)((uint8_t *)info->si_addr - run.arena) >= ARENA_SIZE)
        abort();
    run.steps[run.count - 1].fault = (uint64_t)info->si_addr;
    mprotect(run.arena, ARENA_SIZE, PROT_READ | PROT_WRITE);
}

static void step_through(const void *routine, uint64_t seed)
{
    static char signal_stack[1 << 17];
    stack_t stack_before;
    struct sigaction action = {.sa_flags = SA_SIGINFO | SA_ONSTACK}, trap_before, fault_before;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, &stack_before);
    action.sa_sigaction = on_trap;
    sigaction(SIGTRAP, &action, &trap_before);
    action.sa_sigaction = on_fault;
    sigaction(SIGSEGV, &action, &fault_before);
    if (!run.arena)
        run.arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    for (size_t i = 0; i < ARENA_SIZE; i++)
        run.copy[i] = run.arena[i] = (uint8_t)zs_random(&seed);
    run.count = 0;
    call_stepped(run.arena, routine, run.arena + ARENA_SIZE);
    sigaction(SIGTRAP, &trap_before, NULL);
    sigaction(SIGSEGV, &fault_before, NULL);
    sigaltstack(&stack_before, NULL);
    assert_in_range(run.count, 10, MAX_STEPS - 1);
}

static bool covers(const struct zs_access *accesses, size_t count, uint64_t address, bool by_write)
{
    for (size_t i = 0; i < count; i++)
        if (address - accesses[i].address < accesses[i].size && (accesses[i].writes || !by_write))
            return true;
    return false;
}

static bool agrees_with_processor(const struct step *step, const struct zs_access *accesses,
                                  size_t count)
{
    uint64_t arena = (uint64_t)run.arena;
    bool in_arena = false;
    for (size_t i = 0; i < count; i++)
        in_arena |= accesses[i].address - arena < ARENA_SIZE;
    /* Which element of a masked operand a fault names is up to the processor. */
    enum { VEX = 0xc4, EVEX = 0x62 };
    bool exact = step->insn.bytes[0] != VEX && step->insn.bytes[0] != EVEX &&
                 memcmp(step->insn.bytes, "\x66\x0f\xf7", 3) != 0;
    if (in_arena ? !step->fault || (exact && !covers(accesses, count, step->fault, false))
                 : exact && step->fault)
        return false;
    return step->first_change == step->end_change ||
           (covers(accesses, count, arena + step->first_change, true) &&
            covers(accesses, count, arena + step->end_change - 1, true));
}

/* Each instruction is judged within a plan of the run that leads up to it. */
static void check_run(size_t plan_length)
{
    static struct zs_access_plan plan;
    struct zs_insn insns[ZS_PLAN_MAX_INSNS];
    for (size_t start = 0; start < run.count; start += plan_length) {
        size_t length = run.count - start < plan_length ? run.count - start : plan_length;
        for (size_t i = 0; i < length; i++)
            insns[i] = run.steps[start + i].insn;
        zs_access_plan_build(insns, length, &plan);
        for (size_t i = 0; i < length; i++) {
            struct zs_access accesses[ZS_ACCESS_MAX];
            const struct step *step = &run.steps[start + i];
            size_t count = accesses_of(&plan, run.states + start, i, accesses);
            char text[1024];
            describe_accesses(accesses, count, text);
            if (!agrees_with_processor(step, accesses, count))
                fail_msg("step %zu (%02x %02x %02x) in plans of %zu: \"%s\", but it faulted at %lx",
                         start + i, insns[i].bytes[0], insns[i].bytes[1], insns[i].bytes[2],
                         plan_length, text, step->fault);
        }
    }
}

static void check_routine(const void *routine, uint64_t seeds)
{
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        step_through(routine, seed);
        check_run(1);
        check_run(7);
        check_run(ZS_PLAN_MAX_INSNS);
    }
}

static void string_and_bit_instructions(void **state)
{
    (void)state;
    check_routine(strings, 5);
}

static void stack_instructions(void **state)
{
    (void)state;
    check_routine(frames, 2);
}

static void masks_and_gathers(void **state)
{
    (void)state;
    if (!__builtin_cpu_supports("avx2"))
        skip_because("this CPU has no AVX2");
    check_routine(vectors, 20);
}

static void opmasks_and_scatters(void **state)
{
    (void)state;
    if (!__builtin_cpu_supports("avx512bw"))
        skip_because("this CPU has no AVX-512");
    check_routine(wide_vectors, 20);
}

static void compiled_code(void **state)
{
    (void)state;
#ifdef __SANITIZE_ADDRESS__
    skip_because("the sanitizer's interceptors cannot run on a borrowed stack");
#endif
    check_routine(library_calls, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(string_and_bit_instructions),
        cmocka_unit_test(stack_instructions),
        cmocka_unit_test(masks_and_gathers),
        cmocka_unit_test(opmasks_and_scatters),
        cmocka_unit_test(compiled_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
