/* Loads of rsp that are easy to misjudge. The argument names the function to run. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")
#define FUNCTION(name, body)                                                                       \
    __asm__(".text; .type " #name ", @function;" #name ":" body "; .size " #name ", . - " #name)

enum { STACK_SIZE = 1 << 16, SAVED_WORDS = 6 };

static volatile unsigned sink;
static _Alignas(16) char stacks[3][STACK_SIZE];

KEPT static void work(void)
{
    sink++;
}

FUNCTION(call_on,
         "push %rbx; mov %rsp, %rbx; mov %rdi, %rsp; call *%rsi; mov %rbx, %rsp; pop %rbx; ret");
void call_on(void *top, void (*function)(void));

FUNCTION(swap, "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
               "mov %rsp, (%rdi); mov %rsi, %rsp;"
               "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
void swap(void **from, void *to);

static void *prepare(char *stack, void (*body)(void))
{
    uintptr_t *top = (uintptr_t *)(stack + STACK_SIZE);
    top[-2] = (uintptr_t)body;
    return top - 2 - SAVED_WORDS;
}

KEPT static void visit(void)
{
    call_on(stacks[1], work);
    work();
    NO_TAIL_CALL;
}

KEPT static void arrays(void)
{
    for (unsigned size = 1; size < 1000000; size *= 10) {
        volatile char array[size];
        array[0] = 1;
        work();
        sink += (unsigned)array[0];
    }
}

static sigjmp_buf out;

KEPT static void leap(int signal)
{
    work();
    siglongjmp(out, signal);
}

KEPT static void handler(void)
{
    sigaltstack(&(stack_t){.ss_sp = stacks, .ss_size = sizeof stacks}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = leap, .sa_flags = SA_ONSTACK}, NULL);
    if (!sigsetjmp(out, 1))
        raise(SIGUSR1);
    work();
    NO_TAIL_CALL;
}

void *lender;

KEPT static void borrow(void)
{
    __asm__ volatile("mov %%rsp, lender(%%rip); mov %0, %%rsp; call *%1; mov lender(%%rip), %%rsp"
                     :
                     : "r"(stacks[1]), "r"(work)
                     : "rax", "memory", "cc");
    work();
    NO_TAIL_CALL;
}

KEPT static void greenlet(void)
{
    __asm__ volatile("add %0, %%rsp; add %0, %%rbp" : : "r"(0L) : "cc");
}

/* Two coroutines take turns on one stack. */
static void *driver, *sharers[2];
static int turn;

KEPT static void sharer(void)
{
    swap(&sharers[turn], driver);
    work();
    NO_TAIL_CALL;
}

KEPT static void run_sharer(void)
{
    volatile char room[1024];
    room[0] = 0;
    sharer();
    sink += (unsigned)room[0];
    _longjmp(out, 1);
}

KEPT static void share(void)
{
    for (turn = 0; turn < 2; turn++) {
        swap(&driver, prepare(stacks[2], run_sharer));
        memcpy(stacks[turn], stacks[2], STACK_SIZE);
    }
    for (turn = 0; turn < 2; turn++) {
        memcpy(stacks[2], stacks[turn], STACK_SIZE);
        if (!_setjmp(out))
            swap(&driver, sharers[turn]);
    }
}

/* Threads take whichever coroutine is free, under a rain of signals. */
enum { WANDERERS = 3, STRIDES = 20000 };
static struct wanderer {
    atomic_bool taken;
    void *sp, *carrier;
    int strides;
} wanderers[WANDERERS];
static _Thread_local struct wanderer *carried;

KEPT static void stride(struct wanderer *self)
{
    swap(&self->sp, self->carrier);
    work();
    NO_TAIL_CALL;
}

KEPT static void wanderer(void)
{
    struct wanderer *self = carried;
    for (; self->strides < STRIDES; self->strides++)
        stride(self);
    swap(&self->sp, self->carrier);
    NO_TAIL_CALL;
}

KEPT static void *carry(void *unused)
{
    for (int busy = 1; busy;) {
        busy = 0;
        for (carried = wanderers; carried < wanderers + WANDERERS; carried++) {
            if (atomic_exchange(&carried->taken, 1))
                continue;
            if (carried->strides < STRIDES) {
                swap(&carried->carrier, carried->sp);
                busy = 1;
            }
            carried->taken = 0;
        }
    }
    return unused;
}

static void ignore(int signal)
{
    (void)signal;
}

KEPT static void storm(void)
{
    pthread_t threads[2];
    for (int i = 0; i < WANDERERS; i++)
        wanderers[i].sp = prepare(stacks[i], wanderer);
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, carry, NULL);
    carry(NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

KEPT static void sleeper(void)
{
    for (;;)
        sharer();
}

KEPT static void forks(void)
{
    swap(&driver, prepare(stacks[0], sleeper));
    if (fork() == 0)
        swap(&driver, sharers[0]);
    wait(NULL);
}

int main(int count, char **words)
{
#define CASE(name)                                                                                 \
    if (count > 1 && strcmp(words[1], #name) == 0)                                                 \
    name()
    CASE(visit);
    CASE(arrays);
    CASE(handler);
    CASE(borrow);
    CASE(greenlet);
    CASE(share);
    CASE(storm);
    CASE(forks);
    return 0;
}
