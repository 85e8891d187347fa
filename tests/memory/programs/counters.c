/* counters LAYOUT ROUNDS [turns|apart]: two threads count, in memory that LAYOUT says how to share.
 * With `turns` they alternate, so that the hand-overs are known. With `apart` one follows the
 * other, and the main thread looks at the line in between. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))

enum { LINE = 64 };

static _Alignas(LINE) volatile long counters[2 * LINE / sizeof(long)];

struct job {
    _Alignas(LINE) volatile long *counter;
    long rounds;
    sem_t *own, *other;
};

APART static void bump(volatile long *counter)
{
    long value = *counter; /* load */
    *counter = value + 1;  /* store */
}

APART static long *make_tallies(void)
{
    void *block = NULL;
    if (posix_memalign(&block, LINE, LINE) != 0) /* tallies */
        abort();
    return block;
}

static void *count(void *argument)
{
    struct job job = *(struct job *)argument;
    for (long i = 0; i < job.rounds; i++) {
        if (job.own)
            sem_wait(job.own);
        bump(job.counter);
        if (job.other)
            sem_post(job.other);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static sem_t turns[2];
    if (argc < 3)
        return 2;
    volatile long *first = strcmp(argv[1], "heap") == 0 ? make_tallies() : counters;
    size_t gap = strcmp(argv[1], "same") == 0     ? 0
                 : strcmp(argv[1], "padded") == 0 ? LINE / sizeof(long)
                                                  : 1;
    sem_init(&turns[0], 0, 1);
    sem_init(&turns[1], 0, 0);
    pthread_t threads[2];
    struct job jobs[2];
    int apart = argc > 3 && strcmp(argv[3], "apart") == 0, in_turns = argc > 3 && !apart;
    for (size_t i = 0; i < 2; i++) {
        jobs[i] = (struct job){first + i * gap, atol(argv[2]), in_turns ? &turns[i] : NULL,
                               in_turns ? &turns[!i] : NULL};
        pthread_create(&threads[i], NULL, count, &jobs[i]);
        if (apart && pthread_join(threads[i], NULL) == 0 && i == 0)
            bump(first + 2);
    }
    for (size_t i = 0; i < 2 && !apart; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
