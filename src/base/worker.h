/* Threads that share out work.
 *
 * Some kernels leave a new thread on its creator's core for a second or more, even beside an idle
 * one, so workers are placed. */
#ifndef ZS_BASE_WORKER_H
#define ZS_BASE_WORKER_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>

#define ZS_MAX_WORKERS 8

/* The cores that this thread may run on, up to ZS_MAX_WORKERS. */
size_t zs_worker_limit(void);
/* The thread starts on another core than the caller's, if there is one. It blocks every signal, so
 * that the process's handlers never run on it. */
bool zs_worker_start(pthread_t *thread, void *(*work)(void *argument), void *argument);
/* Confines the calling thread to the cores of `allowed` other than `cpu`, if there are any; or,
 * with `beside`, to that one. */
void zs_worker_place(const cpu_set_t *allowed, int cpu, bool beside);

#endif
