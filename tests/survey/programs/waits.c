/* The main thread sleeps for two units of time, computes for one and sleeps for one elsewhere.
 * Another waits for a lock meanwhile. With an argument it prints a line and goes on for ever. */
#include <alloca.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <time.h>

#define KEPT __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

enum { UNIT_MS = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int disturbed;

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* A stop would make it fail with EINTR. Its frame can be left only by rbp. */
KEPT static void doze(int units)
{
    struct epoll_event *events = alloca((size_t)units * sizeof *events);
    disturbed |= epoll_wait(epoll_create1(0), events, units, units * UNIT_MS) != 0;
}

KEPT static void long_sleep(void)
{
    doze(2);
    NO_TAIL_CALL;
}

KEPT static void short_sleep(void)
{
    doze(1);
    NO_TAIL_CALL;
}

KEPT static void compute(void)
{
    for (double start = now_ms(); now_ms() - start < UNIT_MS;)
        continue;
}

KEPT static void *contend(void *unused)
{
    pthread_mutex_lock(&lock);
    return unused;
}

static void timed(const char *name, void (*part)(void))
{
    double start = now_ms();
    part();
    printf("%s %.0f\n", name, (now_ms() - start) * 1e6);
    fflush(stdout);
}

int main(int count, char **words)
{
    (void)words;
    pthread_t thread;
    pthread_mutex_lock(&lock);
    pthread_create(&thread, NULL, contend, NULL);
    /* NOLINTNEXTLINE(bugprone-infinite-loop): with an argument, it runs until it is killed */
    do {
        timed("long_sleep", long_sleep);
        timed("compute", compute);
        timed("short_sleep", short_sleep);
    } while (count > 1);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
    return disturbed;
}
