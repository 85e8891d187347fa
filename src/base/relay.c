#include "base/relay.h"

#include "base/worker.h"

/* Waking another core is dear, so the side that waits is woken for several batches at once. */
enum { SEVERAL = 4 };

static void *work(void *argument)
{
    struct zs_relay *relay = argument;
    pthread_mutex_lock(&relay->mutex);
    while (!relay->has_ended) {
        if (relay->filled - relay->given == ZS_RELAY_BATCHES - 1) {
            pthread_cond_wait(&relay->changed, &relay->mutex);
            continue;
        }
        size_t batch = relay->filled % ZS_RELAY_BATCHES;
        pthread_mutex_unlock(&relay->mutex);
        bool more = relay->fill(relay->context, batch);
        pthread_mutex_lock(&relay->mutex);
        relay->filled++;
        relay->has_ended |= !more;
        if (relay->has_ended || relay->filled - relay->given >= SEVERAL)
            pthread_cond_signal(&relay->changed);
    }
    pthread_mutex_unlock(&relay->mutex);
    return NULL;
}

void zs_relay_start(struct zs_relay *relay)
{
    pthread_mutex_init(&relay->mutex, NULL);
    pthread_cond_init(&relay->changed, NULL);
    relay->has_worker = zs_worker_limit() > 1 && zs_worker_start(&relay->worker, work, relay);
}

static bool fill_here(struct zs_relay *relay, size_t *batch)
{
    if (relay->has_ended)
        return false;
    *batch = 0;
    relay->has_ended = !relay->fill(relay->context, *batch);
    return true;
}

bool zs_relay_next(struct zs_relay *relay, size_t *batch)
{
    if (!relay->has_worker)
        return fill_here(relay, batch);
    pthread_mutex_lock(&relay->mutex);
    while (relay->filled == relay->given && !relay->has_ended)
        pthread_cond_wait(&relay->changed, &relay->mutex);
    bool found = relay->filled > relay->given;
    *batch = relay->given % ZS_RELAY_BATCHES;
    relay->given += found;
    if (relay->filled - relay->given < ZS_RELAY_BATCHES - SEVERAL)
        pthread_cond_signal(&relay->changed);
    pthread_mutex_unlock(&relay->mutex);
    return found;
}

void zs_relay_stop(struct zs_relay *relay)
{
    if (relay->has_worker) {
        pthread_mutex_lock(&relay->mutex);
        relay->has_ended = true;
        pthread_cond_signal(&relay->changed);
        pthread_mutex_unlock(&relay->mutex);
        pthread_join(relay->worker, NULL);
    }
    pthread_cond_destroy(&relay->changed);
    pthread_mutex_destroy(&relay->mutex);
}
