/* A thread's block, and the way of its records from the slots to the trace. */
#ifndef ZS_ENGINE_RECOMPILE_BUFFER_H
#define ZS_ENGINE_RECOMPILE_BUFFER_H

#include "engine/recompile/cache.h"
#include "engine/recompile/record_filter.h"

struct zs_buffer {
    struct zs_task *task;
    struct zs_buffer *next_in_group, **link;
    struct zs_window block;
    uint64_t return_miss;       /* the runtime's, which is right for any return */
    uint32_t collected;         /* slots taken from it so far */
    struct zs_filter_pass pass; /* over the next of them */
    bool is_filtering, is_sampled;
    _Atomic uint32_t lent;
    struct zs_loan {
        struct zs_buffer *buffer;
        uint32_t sequence;
    } loans[ZS_SLOT_COUNT];

    struct zs_repeat resumed;  /* what the first record goes on with, until that is mended */
    uint64_t wants_syscall_at; /* it asked to make this one in place, or 0 */
    uint64_t faults_at;        /* this branch must run in place, or 0 */
    uint32_t syscall_id;
};

int zs_buffer_open(struct zs_buffer *buffer, struct zs_task *task, struct zs_code_cache *cache,
                   struct zs_injector *injector, struct zs_error *error);
void zs_buffer_close(struct zs_buffer *buffer, struct zs_code_cache *cache);

/* Readies the current slot of a stopped thread, and returns the address of its first word. */
uint64_t zs_buffer_rewind(struct zs_buffer *buffer);
/* Call it once the thread has run its first instruction, before its records are taken. */
void zs_buffer_mend_resumed(struct zs_buffer *buffer);
/* Takes the slots that the thread has filled. Returns whether there were any. */
bool zs_buffer_collect(struct zs_buffer *buffer);
/* Our view of `words` words at `address`, if they lie in the current slot, or else NULL. */
const uint32_t *zs_buffer_view(const struct zs_buffer *buffer, uint64_t address, size_t words);
/* Takes the current slot of a stopped thread up to `end`, which lies in it. */
void zs_buffer_collect_up_to(struct zs_buffer *buffer, uint64_t end);

void zs_buffer_answer(struct zs_buffer *buffer);

#endif
