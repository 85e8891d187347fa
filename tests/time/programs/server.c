/* server HOW REQUESTS SLOW_MS: one request is made slow, by a held "lock", a "sleep" or more
 * "work". Prints its number, and the nanoseconds that it took by the program's own clock. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t wanted, holding;
static long slow_ms;
static volatile unsigned long sink;

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static APART void nap(void)
{
    nanosleep(&(struct timespec){slow_ms / 1000, slow_ms % 1000 * 1000000}, NULL);
    sink++;
}

static APART void mix(long rounds)
{
    unsigned long state = sink;
    for (long i = 0; i < rounds; i++)
        state = (state ^ state >> 7) * 31 + (unsigned long)i;
    sink = state;
}

static APART void rebuild_index(void)
{
    mix(slow_ms * 800000);
    sink++;
}

static APART void compact_table(void)
{
    pthread_mutex_lock(&table_lock);
    sem_post(&holding);
    nap();
    pthread_mutex_unlock(&table_lock);
    sink++;
}

static void *maintain(void *unused)
{
    sem_wait(&wanted);
    compact_table();
    return unused;
}

static APART void look_up(void)
{
    pthread_mutex_lock(&table_lock);
    mix(2000);
    pthread_mutex_unlock(&table_lock);
    sink++;
}

APART void handle(void (*extra)(void))
{
    look_up();
    if (extra)
        extra();
    sink++;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    const char *how = argv[1];
    long requests = atol(argv[2]), slow = requests * 2 / 3;
    slow_ms = atol(argv[3]);
    void (*extra)(void) = !strcmp(how, "sleep") ? nap : !strcmp(how, "work") ? rebuild_index : NULL;
    pthread_t maintainer;
    int ends[2];
    sem_init(&wanted, 0, 0);
    sem_init(&holding, 0, 0);
    if (pipe(ends) != 0 || (!extra && pthread_create(&maintainer, NULL, maintain, NULL) != 0))
        return 1;
    for (long i = 0; i < requests; i++) {
        char request = 0;
        if (write(ends[1], &request, 1) != 1 || read(ends[0], &request, 1) != 1)
            return 1;
        if (i == slow && !extra) {
            sem_post(&wanted);
            sem_wait(&holding);
        }
        long long start = now_ns();
        handle(i == slow ? extra : NULL);
        long long took = now_ns() - start;
        if (i == slow)
            printf("%ld %lld\n", i, took);
    }
    return !extra && pthread_join(maintainer, NULL) != 0;
}
