#include "base/worker.h"

#include <signal.h>
#include <stdlib.h>

size_t zs_worker_limit(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return ZS_MAX_WORKERS;
    size_t count = (size_t)CPU_COUNT(&cpus);
    return count < ZS_MAX_WORKERS ? count : ZS_MAX_WORKERS;
}

static cpu_set_t without(const cpu_set_t *allowed, int cpu)
{
    cpu_set_t others = *allowed;
    CPU_CLR((size_t)cpu, &others);
    return CPU_COUNT(&others) ? others : *allowed;
}

struct start {
    void *(*work)(void *argument);
    void *argument;
    cpu_set_t allowed;
};

static void *run(void *argument)
{
    struct start start = *(struct start *)argument;
    free(argument);
    sched_setaffinity(0, sizeof start.allowed, &start.allowed);
    return start.work(start.argument);
}

bool zs_worker_start(pthread_t *thread, void *(*work)(void *argument), void *argument)
{
    struct start *start = calloc(1, sizeof *start);
    if (!start)
        return false;
    start->work = work;
    start->argument = argument;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    bool started = pthread_attr_setsigmask_np(&attributes, &all) == 0;
    if (sched_getaffinity(0, sizeof start->allowed, &start->allowed) == 0) {
        cpu_set_t others = without(&start->allowed, sched_getcpu());
        pthread_attr_setaffinity_np(&attributes, sizeof others, &others);
    }
    started = started && pthread_create(thread, &attributes, run, start) == 0;
    pthread_attr_destroy(&attributes);
    if (!started)
        free(start);
    return started;
}

void zs_worker_place(const cpu_set_t *allowed, int cpu, bool beside)
{
    cpu_set_t chosen = without(allowed, cpu);
    if (beside && CPU_ISSET((size_t)cpu, allowed)) {
        CPU_ZERO(&chosen);
        CPU_SET((size_t)cpu, &chosen);
    }
    sched_setaffinity(0, sizeof chosen, &chosen);
}
