/* Threads that share out work. */
#ifndef ZS_BASE_WORKER_H
#define ZS_BASE_WORKER_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define ZS_MAX_WORKERS 8

/* The cores that this thread may run on, up to ZS_MAX_WORKERS. */
size_t zs_worker_limit(void);
/* The thread blocks every signal, so that the process's handlers never run on it. */
bool zs_worker_start(pthread_t *thread, void *(*work)(void *argument), void *argument);

#endif
