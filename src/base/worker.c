#include "base/worker.h"

#include <sched.h>
#include <signal.h>

size_t zs_worker_limit(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return ZS_MAX_WORKERS;
    size_t count = (size_t)CPU_COUNT(&cpus);
    return count < ZS_MAX_WORKERS ? count : ZS_MAX_WORKERS;
}

bool zs_worker_start(pthread_t *thread, void *(*work)(void *argument), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, work, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}
