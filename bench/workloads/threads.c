/* threads KIND ROUNDS: two threads, for timing the views of memory. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, BUCKETS = 1 << 16, TABLE_WORDS = 1 << 22 };

struct entry {
    struct entry *next;
    unsigned long key;
};

static long rounds;
static volatile long counters[THREADS];
static struct entry *buckets[BUCKETS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long table[TABLE_WORDS];

static unsigned long next_random(unsigned long *state)
{
    *state = *state * 6364136223846793005UL + 1442695040888963407UL;
    return *state >> 33;
}

/* Nearly every instruction touches one contended line. */
static void *count(void *thread)
{
    for (long i = 0; i < rounds; i++)
        counters[(size_t)thread]++;
    return NULL;
}

/* Locks, and blocks that one thread allocates and the other frees. */
static void *churn(void *thread)
{
    unsigned long state = (size_t)thread;
    for (long i = 0; i < rounds; i++) {
        struct entry *fresh = malloc(sizeof *fresh + next_random(&state) % 64);
        fresh->key = next_random(&state);
        pthread_mutex_lock(&mutex);
        struct entry *old = buckets[fresh->key % BUCKETS];
        buckets[fresh->key % BUCKETS] = fresh;
        counters[0]++;
        pthread_mutex_unlock(&mutex);
        free(old);
    }
    return NULL;
}

/* Random updates of each thread's own half of 32 MiB. */
static void *scatter(void *thread)
{
    unsigned long state = (size_t)thread;
    volatile unsigned long *half = table + (size_t)thread * (TABLE_WORDS / THREADS);
    for (long i = 0; i < rounds; i++)
        half[next_random(&state) % (TABLE_WORDS / THREADS)] ^= state;
    counters[(size_t)thread]++;
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    void *(*work)(void *) = strcmp(argv[1], "count") == 0   ? count
                            : strcmp(argv[1], "churn") == 0 ? churn
                                                            : scatter;
    pthread_t threads[THREADS];
    rounds = atol(argv[2]);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
