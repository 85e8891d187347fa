#include "trace/pool.h"

#include <stdlib.h>

#include "base/worker.h"

enum {
    MAX_PACKED = 32, /* jobs that wait for a slow output, before packing pauses */
    BACKLOG_PER_WORKER =
        2 /* another worker joins above this; sooner, it only displaces the target */
};

struct job {
    struct job *next;
    struct zs_pack_input input;
    void (*done)(void *context);
    void *context;
    struct zs_bytes frames;
    bool packed, intact;
};

struct zs_pool {
    struct zs_pool_options options;
    struct zs_packer *own_packer; /* of the submitting thread */
    pthread_t workers[ZS_MAX_WORKERS];
    size_t worker_limit;

    pthread_mutex_t lock;
    pthread_cond_t work, progress;
    struct job *oldest, *unstarted, *newest;
    size_t job_count, unstarted_count, worker_count, idle_count;
    bool delivering, closing;
};

struct zs_pool *zs_pool_new(const struct zs_pool_options *options)
{
    struct zs_pool *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (struct zs_pool){.options = *options,
                                 .worker_limit = zs_worker_limit(),
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .work = PTHREAD_COND_INITIALIZER,
                                 .progress = PTHREAD_COND_INITIALIZER};
    return pool;
}

static bool can_start(const struct zs_pool *pool)
{
    return pool->unstarted && pool->job_count - pool->unstarted_count < MAX_PACKED;
}

/* The functions from here to work() are called with the lock held, and may release it meanwhile. */
static void deliver_packed(struct zs_pool *pool)
{
    while (!pool->delivering && pool->oldest && pool->oldest->packed) {
        struct job *job = pool->oldest;
        pool->oldest = job->next;
        pool->delivering = true;
        pthread_mutex_unlock(&pool->lock);
        pool->options.deliver(pool->options.context, &job->frames, job->intact);
        zs_bytes_free(&job->frames);
        free(job);
        pthread_mutex_lock(&pool->lock);
        pool->delivering = false;
        pool->job_count--;
        pthread_cond_signal(&pool->progress);
    }
}

static void run_job(struct zs_pool *pool, struct zs_packer **packer)
{
    struct job *job = pool->unstarted;
    pool->unstarted = job->next;
    pool->unstarted_count--;
    pthread_mutex_unlock(&pool->lock);
    if (!*packer)
        *packer =
            zs_packer_new(pool->options.paths, pool->options.memory, pool->options.chunk_words);
    job->frames.failed = !*packer;
    job->intact = !*packer || zs_packer_pack(*packer, job->input, &job->frames);
    job->done(job->context);
    pthread_mutex_lock(&pool->lock);
    job->packed = true;
    deliver_packed(pool);
}

static void *work(void *argument)
{
    struct zs_pool *pool = argument;
    struct zs_packer *packer = NULL;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (can_start(pool)) {
            run_job(pool, &packer);
            continue;
        }
        pool->idle_count++;
        pthread_cond_wait(&pool->work, &pool->lock);
        pool->idle_count--;
    }
    pthread_mutex_unlock(&pool->lock);
    zs_packer_delete(packer);
    return NULL;
}

static void start_worker(struct zs_pool *pool)
{
    if (zs_worker_start(&pool->workers[pool->worker_count], work, pool))
        pool->worker_count++;
    else
        pool->worker_limit = pool->worker_count;
}

bool zs_pool_submit(struct zs_pool *pool, struct zs_pack_input input, void (*done)(void *context),
                    void *context)
{
    struct job *job = malloc(sizeof *job);
    if (!job)
        return false;
    *job = (struct job){.input = input, .done = done, .context = context};
    pthread_mutex_lock(&pool->lock);
    *(pool->oldest ? &pool->newest->next : &pool->oldest) = job;
    pool->newest = job;
    if (!pool->unstarted)
        pool->unstarted = job;
    pool->job_count++;
    pool->unstarted_count++;
    pthread_mutex_unlock(&pool->lock);
    return true;
}

void zs_pool_dispatch(struct zs_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    size_t busy = pool->worker_count - pool->idle_count;
    bool wanted = pool->unstarted_count > busy * BACKLOG_PER_WORKER;
    bool wake = wanted && pool->idle_count > 0;
    if (wanted && !wake && pool->worker_count < pool->worker_limit)
        start_worker(pool);
    bool alone = pool->worker_count == 0;
    pthread_mutex_unlock(&pool->lock);
    if (wake)
        pthread_cond_signal(&pool->work);
    if (alone)
        zs_pool_wait(pool, 0);
}

void zs_pool_wait(struct zs_pool *pool, size_t most)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->job_count > most) {
        if (can_start(pool))
            run_job(pool, &pool->own_packer);
        else
            pthread_cond_wait(&pool->progress, &pool->lock);
    }
    /* Workers may have paused for a delivery that this thread made. */
    if (pool->unstarted)
        pthread_cond_signal(&pool->work);
    pthread_mutex_unlock(&pool->lock);
}

void zs_pool_delete(struct zs_pool *pool)
{
    if (!pool)
        return;
    zs_pool_wait(pool, 0);
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i], NULL);
    zs_packer_delete(pool->own_packer);
    free(pool);
}
