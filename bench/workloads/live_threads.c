/* live_threads N: that many threads, all alive at once. */
#include <pthread.h>
#include <stdlib.h>

static pthread_barrier_t all_alive;

static void *live(void *argument)
{
    pthread_barrier_wait(&all_alive);
    return argument;
}

int main(int argc, char **argv)
{
    unsigned count = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 1;
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&all_alive, NULL, count + 1);
    for (unsigned i = 0; i < count; i++)
        if (!threads || pthread_create(&threads[i], &small, live, NULL) != 0)
            exit(1);
    pthread_barrier_wait(&all_alive);
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    return 0;
}
