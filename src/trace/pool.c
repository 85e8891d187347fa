#include "trace/pool.h"

#include <stdlib.h>

#include "base/util.h"
#include "base/worker.h"

enum {
    MAX_PACKED = 32,        /* jobs that wait for a slow output, before packing pauses */
    BACKLOG_PER_WORKER = 2, /* another joins above this; sooner, it only displaces the target */
    SETTLE_NS = 5000000,    /* between moves, since a threaded target is on several cores */
    NO_CPU = -1,
    FEW_CORES = 2, /* one for the target, and one for the submitting thread */
};

struct job {
    struct job *next;
    struct zs_pack_input input;
    void (*done)(void *context);
    void *context;
    struct zs_packed result;
    bool packed;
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
    struct job *own_job;          /* that it is in the middle of */
    size_t stand_ins;             /* 1 once it does the work of the first worker */
    cpu_set_t allowed;
    _Atomic int target_cpu;

    pthread_mutex_t lock;
    pthread_cond_t progress;
    struct worker workers[ZS_MAX_WORKERS];
    size_t cores, worker_count, worker_limit;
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
                                  .cores = zs_worker_limit(),
                                  .worker_limit = zs_worker_limit()};
    sched_getaffinity(0, sizeof pool->allowed, &pool->allowed);
    return pool;
}

void zs_pool_keep_off_cpu(struct zs_pack_pool *pool, int cpu)
{
    pool->target_cpu = cpu;
}

/* With a worker for every core, the last to join gets the target's. */
static void take_place(struct worker *worker, size_t rank)
{
    const struct zs_pack_pool *pool = worker->pool;
    int cpu = pool->target_cpu;
    if (cpu == worker->placed_for || zs_now_ns() - worker->placed_at < SETTLE_NS)
        return;
    zs_worker_place(&pool->allowed, cpu, rank + 1 == (size_t)CPU_COUNT(&pool->allowed));
    worker->placed_for = cpu;
    worker->placed_at = zs_now_ns();
}

/* The functions from here to work() are called with the lock held, and may release it meanwhile. */
static size_t rank_of(const struct zs_pack_pool *pool, size_t worker)
{
    return pool->stand_ins + worker;
}

static bool has_job_for(const struct zs_pack_pool *pool, size_t rank)
{
    return pool->unstarted_count > rank * BACKLOG_PER_WORKER &&
           pool->job_count - pool->unstarted_count < MAX_PACKED;
}

static void wake_workers(struct zs_pack_pool *pool)
{
    for (size_t i = 0; i < pool->worker_count; i++) {
        if (!pool->closing && !has_job_for(pool, rank_of(pool, i)))
            break;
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
        pool->options.deliver(pool->options.context, job->input.space, &job->result);
        zs_bytes_free(&job->result.frames);
        zs_bytes_free(&job->result.new_ids);
        free(job);
        pthread_mutex_lock(&pool->lock);
        pool->delivering = false;
        pool->job_count--;
        pthread_cond_signal(&pool->progress);
        wake_workers(pool);
    }
}

static struct job *begin_job(struct zs_pack_pool *pool, struct zs_packer **packer)
{
    const struct zs_pool_options *options = &pool->options;
    struct job *job = pool->unstarted;
    pool->unstarted = job->next;
    pool->unstarted_count--;
    if (!*packer)
        *packer = zs_packer_new(options->paths, options->memory, options->chunk_words);
    job->result.frames.failed = !*packer;
    if (*packer)
        zs_packer_begin(*packer, job->input, &job->result);
    return job;
}

static void end_job(struct zs_pack_pool *pool, struct job *job, struct zs_packer *packer)
{
    pthread_mutex_unlock(&pool->lock);
    if (packer)
        zs_packer_end(packer);
    job->done(job->context);
    pthread_mutex_lock(&pool->lock);
    job->packed = true;
    deliver_packed(pool);
}

static bool has_own_job(struct zs_pack_pool *pool)
{
    if (!pool->own_job && has_job_for(pool, 0))
        pool->own_job = begin_job(pool, &pool->own_packer);
    return pool->own_job != NULL;
}

static void end_own_job(struct zs_pack_pool *pool)
{
    struct job *job = pool->own_job;
    pool->own_job = NULL;
    end_job(pool, job, pool->own_packer);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct zs_pack_pool *pool = worker->pool;
    struct zs_packer *packer = NULL;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        size_t rank = rank_of(pool, (size_t)(worker - pool->workers));
        worker->asleep = !has_job_for(pool, rank);
        if (worker->asleep) {
            pthread_cond_wait(&worker->wake, &pool->lock);
            continue;
        }
        struct job *job = begin_job(pool, &packer);
        pthread_mutex_unlock(&pool->lock);
        take_place(worker, rank);
        pthread_mutex_lock(&pool->lock);
        end_job(pool, job, packer);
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
    if (pool->oldest)
        pool->newest->next = job;
    else
        pool->oldest = job;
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
    size_t rank = rank_of(pool, pool->worker_count);
    if (rank < pool->worker_limit && has_job_for(pool, rank)) {
        struct worker *worker = &pool->workers[pool->worker_count];
        *worker =
            (struct worker){.pool = pool, .wake = PTHREAD_COND_INITIALIZER, .placed_for = NO_CPU};
        if (zs_worker_start(&worker->thread, work, worker))
            pool->worker_count++;
        else
            pool->worker_limit = rank;
    }
    bool alone = rank_of(pool, pool->worker_count) == 0;
    pthread_mutex_unlock(&pool->lock);
    if (alone)
        zs_pool_wait(pool, 0);
}

bool zs_pool_step(struct zs_pack_pool *pool)
{
    if (pool->own_job && pool->own_packer && zs_packer_step(pool->own_packer))
        return true;
    if (pool->cores > FEW_CORES)
        return false;
    pthread_mutex_lock(&pool->lock);
    pool->stand_ins = 1;
    bool worked = pool->own_job != NULL;
    if (worked)
        end_own_job(pool);
    /* Finished jobs may be waiting for a worker that is still delivering. */
    worked = has_own_job(pool) || worked || pool->unstarted_count > 0;
    pthread_mutex_unlock(&pool->lock);
    return worked;
}

void zs_pool_wait(struct zs_pack_pool *pool, size_t most)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->job_count > most) {
        if (has_own_job(pool))
            end_own_job(pool);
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
