/* requests THREADS COUNT SLOW...: threads take turns at COUNT requests, of which those with the
 * given numbers sleep. A negative one crashes. */
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include "cases.h"

enum { BATCH = 100, NAP_MICROSECONDS = 400000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t turned = PTHREAD_COND_INITIALIZER;
static long threads, count, next;
static char **slow;
static volatile unsigned long sink;
static ucontext_t scheduler, fiber;

__attribute__((noipa)) void nap(void)
{
    usleep(NAP_MICROSECONDS);
    sink++;
}

__attribute__((noipa)) void handle(long number)
{
    sink += churn(10);
    for (char **at = slow; *at; at++) {
        if (strcmp(*at, "suspend") == 0 && number == 0)
            swapcontext(&fiber, &scheduler);
        if (atol(*at) == number && number > 0)
            nap();
        if (atol(*at) == -number && number > 0)
            __builtin_trap();
    }
}

static void *serve(void *own)
{
    pthread_mutex_lock(&lock);
    while (next < count) {
        if (next / BATCH % threads != (long)own) {
            pthread_cond_wait(&turned, &lock);
            continue;
        }
        handle(next++);
        pthread_cond_broadcast(&turned);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void serve_first(void)
{
    handle(next++);
}

int main(int argc, char **argv)
{
    static char stack[1 << 16];
    pthread_t ids[8];
    REQUIRE(argc >= 3 && (threads = atol(argv[1])) <= 8);
    count = atol(argv[2]);
    slow = argv + 3;
    if (argc > 3 && strcmp(*slow, "suspend") == 0) {
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        fiber.uc_link = &scheduler;
        makecontext(&fiber, serve_first, 0);
        swapcontext(&scheduler, &fiber);
        serve(NULL);
        return swapcontext(&scheduler, &fiber);
    }
    for (long i = 0; i < threads; i++)
        pthread_create(&ids[i], NULL, serve, (void *)i);
    for (long i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
    return 0;
}
