/* Spends its time in spin(), reached in a way that the first argument chooses. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

static volatile unsigned sink;

KEPT static void spin(void)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler): glibc's clock() is one system call */
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20;)
        for (int i = 0; i < 200000; i++)
            sink += (unsigned)i;
}

KEPT static int compare(const void *left, const void *right)
{
    spin();
    return left != right;
}

KEPT static void sort(void)
{
    int pair[2] = {0};
    qsort(pair, 2, sizeof *pair, compare);
}

/* Its frame is described by expressions. */
KEPT static void realigned(size_t size)
{
    _Alignas(256) volatile char aligned[256];
    volatile char *dynamic = alloca(size);
    aligned[0] = dynamic[0] = 1;
    spin();
    sink += (unsigned)aligned[0];
}

KEPT static void *worker(void *unused)
{
    spin();
    return unused;
}

KEPT static void handler(int signal)
{
    spin();
    sink += (unsigned)signal;
}

KEPT static void interrupted(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    NO_TAIL_CALL;
}

KEPT static void interrupted_elsewhere(void)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    NO_TAIL_CALL;
}

/* Neither has an unwind table. The first calls `function` with `data` in rbp. */
void call_with_rbp(void (*function)(void), const uintptr_t *data);
void restorer(void);
__asm__(".text\n"
        ".fill 128, 1, 0x90\n"
        "call_with_rbp: push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret\n"
        ".fill 8, 1, 0x90\n"
        "restorer: mov $15, %rax; syscall\n");

KEPT static void misuse_rbp(uintptr_t second)
{
    const uintptr_t data[2] = {0, second};
    call_with_rbp(spin, data);
}

KEPT static void interrupted_as_in_musl(void)
{
    enum { HAS_RESTORER = 0x04000000 };
    const uintptr_t action[4] = {(uintptr_t)handler, HAS_RESTORER, (uintptr_t)restorer};
    syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, sizeof *action);
    raise(SIGUSR1);
    NO_TAIL_CALL;
}

KEPT static void coroutine(void)
{
    spin();
    NO_TAIL_CALL;
}

KEPT static void run_coroutine(void)
{
    static char stack[1 << 16];
    ucontext_t own, other;
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    other.uc_link = &own;
    makecontext(&other, coroutine, 0);
    swapcontext(&own, &other);
}

KEPT static void descend(int depth)
{
    volatile char room[4096];
    room[0] = 1;
    if (depth)
        descend(depth - 1);
    else
        spin();
    sink += (unsigned)room[0];
}

KEPT static void read_clock(void)
{
    struct timespec now;
    for (int i = 0; i < 2000000; i++)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

int main(int count, char **words)
{
    const char *way = count > 1 ? words[1] : "";
    pthread_t thread;
    if (strcmp(way, "sort") == 0)
        sort();
    else if (strcmp(way, "realigned") == 0)
        realigned((size_t)count * 100);
    else if (strcmp(way, "thread") == 0 && pthread_create(&thread, NULL, worker, NULL) == 0)
        pthread_join(thread, NULL);
    else if (strcmp(way, "signal") == 0)
        interrupted();
    else if (strcmp(way, "sigaltstack") == 0)
        interrupted_elsewhere();
    else if (strcmp(way, "restorer") == 0)
        interrupted_as_in_musl();
    else if (strcmp(way, "zero") == 0)
        misuse_rbp(0);
    else if (strcmp(way, "pointer") == 0)
        misuse_rbp((uintptr_t)restorer - 1);
    else if (strcmp(way, "coroutine") == 0)
        run_coroutine();
    else if (strcmp(way, "deep") == 0)
        descend(40);
    else if (strcmp(way, "clock") == 0)
        read_clock();
    return 0;
}
