#include "trace/pool.h"

#include <stdlib.h>

#include "base/util.h"
#include "base/worker.h"

enum {
    MAX_PACKED = 32,        /* jobs that wait for a slow output, before packing pauses */
    BACKLOG_PER_WORKER = 2, /* another joins above this; sooner, it only displaces the target */
    SETTLE_NS = 5000000,    /* between moves, since a threaded target is on several cores */
    NO_CPU = -1,
};

struct job {
    struct job *next;
    struct zs_pack_input input;
    void (*done)(void *context);
    void *context;
    struct zs_bytes frames;
    bool packed, intact;
};

struct worker {
    struct zs_pack_pool *pool;
    pthread_t thread;
    pthread_cond_t wake;
    bool asleep;
    int placed_for; /* the target's core */
    uint64_t placed_at;
};

struct zs_pack_pool {
    struct zs_pool_options options;
    struct zs_packer *own_packer; /* of the submitting thread */
    cpu_set_t allowed;
    _Atomic int target_cpu;

    pthread_mutex_t lock;
    pthread_cond_t progress;
    struct worker workers[ZS_MAX_WORKERS];
    size_t worker_count, worker_limit;
    struct job *oldest, *unstarted, *newest;
    size_t job_count, unstarted_count;
    bool delivering, closing;
};

struct zs_pack_pool *zs_pool_new(const struct zs_pool_options *options)
{
    struct zs_pack_pool *pool = malloc(sizeof *pool);
    if (!pool)
        return NULL;
    *pool = (struct zs_pack_pool){.options = *options,
                                  .target_cpu = NO_CPU,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .progress = PTHREAD_COND_INITIALIZER,
                                  .worker_limit = zs_worker_limit()};
    sched_getaffinity(0, sizeof pool->allowed, &pool->allowed);
    return pool;
}

void zs_pool_keep_off_cpu(struct zs_pack_pool *pool, int cpu)
{
    pool->target_cpu = cpu;
}

/* With a worker for every core, the last to join gets the target's. */
static void take_place(struct worker *worker)
{
    const struct zs_pack_pool *pool = worker->pool;
    int cpu = pool->target_cpu;
    if (cpu == worker->placed_for || zs_now_ns() - worker->placed_at < SETTLE_NS)
        return;
    zs_worker_place(&pool->allowed, cpu, worker - pool->workers + 1 == CPU_COUNT(&pool->allowed));
    worker->placed_for = cpu;
    worker->placed_at = zs_now_ns();
}

/* The functions from here to work() are called with the lock held, and may release it meanwhile. */
static bool has_job_for(const struct zs_pack_pool *pool, size_t worker)
{
    return pool->unstarted_count > worker * BACKLOG_PER_WORKER &&
           pool->job_count - pool->unstarted_count < MAX_PACKED;
}

static void wake_workers(struct zs_pack_pool *pool)
{
    for (size_t i = 0; i < pool->worker_count && (pool->closing || has_job_for(pool, i)); i++) {
        if (pool->workers[i].asleep)
            pthread_cond_signal(&pool->workers[i].wake);
        pool->workers[i].asleep = false;
    }
}

static void deliver_packed(struct zs_pack_pool *pool)
{
    while (!pool->delivering && pool->oldest && pool->oldest->packed) {
        struct job *job = pool->oldest;
        pool->oldest = job->next;
        pool->delivering = true;
        pthread_mutex_unlock(&pool->lock);
        pool->options.deliver(pool->options.context, job->input.space, &job->frames, job->intact);
        zs_bytes_free(&job->frames);
        free(job);
        pthread_mutex_lock(&pool->lock);
        pool->delivering = false;
        pool->job_count--;
        pthread_cond_signal(&pool->progress);
        wake_workers(pool);
    }
}

/* `worker` is NULL for the submitting thread. */
static void run_job(struct zs_pack_pool *pool, struct worker *worker, struct zs_packer **packer)
{
    const struct zs_pool_options *options = &pool->options;
    struct job *job = pool->unstarted;
    pool->unstarted = job->next;
    pool->unstarted_count--;
    pthread_mutex_unlock(&pool->lock);
    if (worker)
        take_place(worker);
    if (!*packer)
        *packer = zs_packer_new(options->paths, options->memory, options->chunk_words);
    job->frames.failed = !*packer;
    job->intact = !*packer || zs_packer_pack(*packer, job->input, &job->frames);
    job->done(job->context);
    pthread_mutex_lock(&pool->lock);
    job->packed = true;
    deliver_packed(pool);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct zs_pack_pool *pool = worker->pool;
    struct zs_packer *packer = NULL;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        worker->asleep = !has_job_for(pool, (size_t)(worker - pool->workers));
        if (worker->asleep)
            pthread_cond_wait(&worker->wake, &pool->lock);
        else
            run_job(pool, worker, &packer);
    }
    pthread_mutex_unlock(&pool->lock);
    zs_packer_delete(packer);
    return NULL;
}

bool zs_pool_submit(struct zs_pack_pool *pool, struct zs_pack_input input,
                    void (*done)(void *context), void *context)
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

void zs_pool_dispatch(struct zs_pack_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    wake_workers(pool);
    if (pool->worker_count < pool->worker_limit && has_job_for(pool, pool->worker_count)) {
        struct worker *worker = &pool->workers[pool->worker_count];
        *worker =
            (struct worker){.pool = pool, .wake = PTHREAD_COND_INITIALIZER, .placed_for = NO_CPU};
        if (zs_worker_start(&worker->thread, work, worker))
            pool->worker_count++;
        else
            pool->worker_limit = pool->worker_count;
    }
    bool alone = pool->worker_count == 0;
    pthread_mutex_unlock(&pool->lock);
    if (alone)
        zs_pool_wait(pool, 0);
}

void zs_pool_wait(struct zs_pack_pool *pool, size_t most)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->job_count > most) {
        if (has_job_for(pool, 0))
            run_job(pool, NULL, &pool->own_packer);
        else
            pthread_cond_wait(&pool->progress, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}

void zs_pool_delete(struct zs_pack_pool *pool)
{
    if (!pool)
        return;
    zs_pool_wait(pool, 0);
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    wake_workers(pool);
    pthread_mutex_unlock(&pool->lock);
    for (size_t i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i].thread, NULL);
    zs_packer_delete(pool->own_packer);
    free(pool);
}
