/* Made-up histories, written with the real writer and kept beside the file for comparison. */
#ifndef ZS_TESTS_TRACE_SYNTHETIC_H
#define ZS_TESTS_TRACE_SYNTHETIC_H

#include "base/vec.h"
#include "check.h"
#include "trace/replay.h"
#include "trace/writer.h"

enum { SYNTHETIC_THREADS = 3 };

struct event {
    uint32_t word;  /* in the writer's ids */
    uint64_t value; /* with `memory`: rax, through which each of its instructions loads */
};

struct history {
    struct event *items;
    size_t count, capacity;
};

struct synthetic {
    int fd;
    bool memory;
    uint64_t random;
    struct zs_writer *writer;
    ZS_VEC(uint32_t) first_of; /* by id */
    unsigned event_interval;   /* if not 0, an event comes before about one in so many words */
    struct history threads[SYNTHETIC_THREADS];
};

/* Instruction `id` is `mov id(%rax), %cl`, at this address. */
static inline uint64_t synthetic_address(uint32_t id)
{
    return 0x400000 + (uint64_t)id * 6;
}

void synthetic_open(struct synthetic *trace, uint64_t seed, bool memory, uint64_t ring_bytes);
void synthetic_add_paths(struct synthetic *trace, size_t count);
/* Adds `count` words of a mix of loops, recurring stretches, biased branches, noise and markers. */
void synthetic_run(struct synthetic *trace, uint32_t thread, size_t count);
/* Hands the thread's events from index `from` on to the writer. */
void synthetic_send(struct synthetic *trace, uint32_t thread, size_t from);
struct zs_reader *synthetic_finish(struct synthetic *trace);
void synthetic_free(struct synthetic *trace);

uint32_t synthetic_length(const struct synthetic *trace, uint32_t word);
uint64_t synthetic_instructions(const struct synthetic *trace, uint32_t thread);
/* With `event_interval`, the cursor must want all events.
 * Checks that the cursor yields the events from index `from` on, the first less `skip`
 * instructions, until it ends. Returns the index that it reached. */
size_t synthetic_compare(const struct synthetic *trace, uint32_t thread,
                         const struct zs_reader *reader, struct zs_cursor *cursor, size_t from,
                         uint32_t skip);

#endif
