/* Fills a ring of batches on another core, ahead of the thread that uses them. With one core, each
 * is filled when it is asked for. */
#ifndef ZS_BASE_RELAY_H
#define ZS_BASE_RELAY_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define ZS_RELAY_BATCHES 32

struct zs_relay {
    /* The caller sets these two, and zeroes the rest. `fill` is false for the last batch. */
    bool (*fill)(void *context, size_t batch);
    void *context;

    pthread_t worker;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    size_t filled, given;
    bool has_worker, has_ended;
};

/* The relay must not move until it is stopped. */
void zs_relay_start(struct zs_relay *relay);
/* Gives the number of the next batch, and takes back the one before. False after the last. */
bool zs_relay_next(struct zs_relay *relay, size_t *batch);
void zs_relay_stop(struct zs_relay *relay);

#endif
