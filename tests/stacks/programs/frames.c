/* A coroutine and its driver call work() in the ratio 3 : 5, and change stacks without naming rsp.
 * A macro chooses how. */
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

enum { ROUNDS = 4, STACK_WORDS = 1 << 13 };

static _Alignas(16) uintptr_t stack[STACK_WORDS];
static volatile unsigned sink;

static void task(void);

#ifdef SIGRETURN

static void exchange_registers(int signal, siginfo_t *info, void *context)
{
    static mcontext_t other;
    (void)signal, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (!other.gregs[REG_RIP]) {
        other.gregs[REG_RIP] = (greg_t)task;
        other.gregs[REG_RSP] = (greg_t)&stack[STACK_WORDS - 1];
    }
    for (int i = 0; i <= REG_RIP; i++) {
        greg_t ours = registers[i];
        registers[i] = other.gregs[i];
        other.gregs[i] = ours;
    }
}

static void prepare(void)
{
    struct sigaction action = {.sa_sigaction = exchange_registers, .sa_flags = SA_SIGINFO};
    sigaction(SIGUSR1, &action, NULL);
}

KEPT static void transfer(void)
{
    syscall(SYS_kill, getpid(), SIGUSR1);
    NO_TAIL_CALL;
}

#else

#define SAVE "push %rbx; push %r12; push %r13; push %r14; push %r15;"
#define RESTORE "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx;"
#define FRAME "push %rbp; mov %rsp, %rbp;"
#define TRADE "mov (%rdi), %rax; mov %rbp, (%rdi); mov %rax, %rbp;"
#if defined LEAVE
#define BODY SAVE FRAME TRADE "leave;" RESTORE
enum { SAVED_WORDS = 6 };
#elif defined XCHG
#define BODY SAVE FRAME "xchg %rbp, (%rdi); mov %rbp, %rsp; pop %rbp;" RESTORE
enum { SAVED_WORDS = 6 };
#elif defined LEA
#define BODY FRAME SAVE TRADE "lea -40(%rbp), %rsp;" RESTORE "pop %rbp;"
enum { SAVED_WORDS = 1 };
#else /* LOCALS: the stack pointer that comes back is not the one that was left */
#define BODY SAVE FRAME "sub $64, %rsp;" TRADE "leave;" RESTORE
enum { SAVED_WORDS = 6 };
#endif
__asm__(".text; .type swap, @function; swap:" BODY "ret; .size swap, . - swap");
void swap(void **frame);

static void *other;

static void prepare(void)
{
    stack[STACK_WORDS - 2] = (uintptr_t)task;
    other = &stack[STACK_WORDS - 2 - SAVED_WORDS];
}

KEPT static void transfer(void)
{
    swap(&other);
    NO_TAIL_CALL;
}

#endif

KEPT static void work(int times)
{
    while (times--)
        sink++;
}

KEPT static void step(void)
{
    transfer();
    for (int i = 0; i < 3; i++)
        work(1);
    NO_TAIL_CALL;
}

KEPT static void task(void)
{
    for (;;)
        step();
}

KEPT static void drive(void)
{
    transfer();
    for (int i = 0; i < 5; i++)
        work(1);
    NO_TAIL_CALL;
}

int main(void)
{
    prepare();
    transfer();
    for (int i = 0; i < ROUNDS; i++)
        drive();
    return 0;
}
