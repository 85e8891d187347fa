/* Spends its time in spin(), reached in a way that the first argument chooses. */
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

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
    else if (strcmp(way, "coroutine") == 0)
        run_coroutine();
    else if (strcmp(way, "deep") == 0)
        descend(40);
    else if (strcmp(way, "clock") == 0)
        read_clock();
    return 0;
}
