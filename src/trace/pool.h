/* Packs words on worker threads, and delivers the frames in the order in which the words came.
 * One thread calls these functions. */
#ifndef ZS_TRACE_POOL_H
#define ZS_TRACE_POOL_H

#include "trace/pack.h"

struct zs_pool_options {
    const struct zs_path_store *paths;
    bool memory;
    size_t chunk_words;
    /* Called on any thread, one call at a time. */
    void (*deliver)(void *context, uint32_t space, const struct zs_packed *packed);
    void *context;
};

struct zs_pack_pool;

/* NULL when out of memory. */
struct zs_pack_pool *zs_pool_new(const struct zs_pool_options *options);
/* Finishes the work first. */
void zs_pool_delete(struct zs_pack_pool *pool);

/* `done` is called once the words are packed. False, without that call, when out of memory. */
bool zs_pool_submit(struct zs_pack_pool *pool, struct zs_pack_input input,
                    void (*done)(void *context), void *context);
/* The words come from this core, so workers use it last. */
void zs_pool_keep_off_cpu(struct zs_pack_pool *pool, int cpu);
/* Sets workers to what has been submitted. */
void zs_pool_dispatch(struct zs_pack_pool *pool);
/* Does some microseconds of the work, unless there are cores enough for workers to do it. False if
 * it did none. A caller must keep at it while there is any, since it stands in for a worker. */
bool zs_pool_step(struct zs_pack_pool *pool);
/* Helps with the work until at most `most` submissions are undelivered. */
void zs_pool_wait(struct zs_pack_pool *pool, size_t most);

#endif
