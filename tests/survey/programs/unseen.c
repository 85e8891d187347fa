/* Computes between two ticks of its parent, the sampler, by stopping that meanwhile. Prints the
 * nanoseconds of computing. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { UNIT_US = 50000 };

static volatile unsigned sink;

__attribute__((noipa)) static long burst(void)
{
    clock_t start = clock();
    while (clock() - start < UNIT_US)
        for (unsigned i = 0; i < 200000; i++)
            sink += i;
    return (clock() - start) * 1000;
}

static void *resume_parent(void *unused)
{
    usleep(UNIT_US);
    kill(getppid(), SIGCONT);
    usleep(UNIT_US);
    return unused;
}

int main(void)
{
    pthread_t thread;
    usleep(UNIT_US);
    kill(getppid(), SIGSTOP);
    printf("%ld\n", burst());
    pthread_create(&thread, NULL, resume_parent, NULL);
    return pthread_join(thread, NULL);
}
