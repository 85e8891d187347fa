/* subject NAME: runs one small routine whose behaviour is known. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUTINE __attribute__((noinline, noclone))

enum { TRIPS = 100000, LINES = 1 << 14 };

static volatile uint64_t cells[LINES][8];
static _Thread_local volatile uint64_t sink;

ROUTINE void mixed(void)
{
    uint64_t state = 1;
    for (int i = 0; i < TRIPS; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        sink = cells[state >> 50][0]; /* far */
        sink = cells[i % 64][0];      /* near */
        if (state >> 40 & 1)          /* coin */
            sink = 1;
    }
}

ROUTINE void sines(void)
{
    for (int i = 0; i < 1000; i++)
        __asm__ volatile("fld1; fsin; fstp %st(0)");
}

ROUTINE void tiny(void)
{
    sink++;
}

/* Three cycles a trip, and then nine, in a run too long to be modelled in full. */
ROUTINE void phases(void)
{
    uint64_t value = 1;
    for (int i = 0; i < 4000000; i++)
        __asm__ volatile("imul %0, %0; nop; nop" : "+r"(value));
    for (int i = 0; i < 1000000; i++)
        __asm__ volatile("imul %0, %0; imul %0, %0; imul %0, %0" : "+r"(value));
}

static void *worker(void *unused)
{
    mixed();
    return unused;
}

static _Alignas(64) uint64_t tallies[16];
static pthread_barrier_t round_ends;

/* The rounds make the threads take turns, even on one core. */
ROUTINE void *tally(void *own)
{
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < 10000; i++)
            __atomic_fetch_add((uint64_t *)own, 1, __ATOMIC_RELAXED);
        pthread_barrier_wait(&round_ends);
    }
    return own;
}

static void tally_apart(size_t words)
{
    pthread_t thread;
    pthread_barrier_init(&round_ends, NULL, 2);
    if (pthread_create(&thread, NULL, tally, tallies + words) != 0)
        abort();
    tally(tallies);
    pthread_join(thread, NULL);
}

ROUTINE void spin(void)
{
    for (int i = 0; i < 20000; i++)
        __builtin_ia32_pause();
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    pthread_t thread;
    if (strcmp(name, "mixed") == 0)
        mixed();
    if (strcmp(name, "threads") == 0 && pthread_create(&thread, NULL, worker, NULL) == 0) {
        mixed();
        pthread_join(thread, NULL);
    }
    if (strncmp(name, "apart=", 6) == 0)
        tally_apart(strtoul(name + 6, NULL, 10));
    if (strcmp(name, "spin") == 0)
        spin();
    if (strcmp(name, "sines") == 0)
        sines();
    if (strcmp(name, "phases") == 0)
        phases();
    for (int i = strcmp(name, "tiny") == 0 ? 100000 : 0; i > 0; i--)
        tiny();
    puts("done");
    return argc > 2 ? atoi(argv[2]) : 0;
}
