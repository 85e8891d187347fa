#include "trace/ring.h"

#include <string.h>

#include "base/util.h"

enum { MIN_CHUNK_WORDS = 1024 };

struct zs_ring_chunk {
    struct zs_ring_chunk *newer;
    uint32_t space;
    struct zs_file_frame frame; /* its payload follows */
};

size_t zs_trace_ring_chunk_words(uint64_t size)
{
    return ZS_MIN(ZS_MAX(size / 2, MIN_CHUNK_WORDS), ZS_CHUNK_WORDS);
}

static size_t size_of(const struct zs_ring_chunk *chunk)
{
    return sizeof chunk->frame + chunk->frame.size;
}

static void drop_oldest(struct zs_trace_ring *ring, struct zs_ring_thread *thread)
{
    struct zs_ring_chunk *chunk = thread->oldest;
    thread->oldest = chunk->newer;
    thread->bytes -= size_of(chunk);
    thread->dropped_instructions += chunk->frame.instructions;
    ring->instructions -= chunk->frame.instructions;
    ring->dropped = true;
    free(chunk);
}

bool zs_trace_ring_add(struct zs_trace_ring *ring, uint32_t space, const uint8_t *frame)
{
    struct zs_file_frame header;
    memcpy(&header, frame, sizeof header);
    while (ring->threads.count <= header.thread)
        if (!zs_vec_push(&ring->threads, (struct zs_ring_thread){0}))
            return false;
    struct zs_ring_chunk *chunk = malloc(sizeof *chunk + header.size);
    if (!chunk)
        return false;
    *chunk = (struct zs_ring_chunk){.space = space, .frame = header};
    memcpy(chunk + 1, frame + sizeof header, header.size);

    struct zs_ring_thread *thread = &ring->threads.items[header.thread];
    /* The last chunk may be tiny, so the one before it stays as well. */
    while (thread->oldest != thread->newest && thread->bytes + size_of(chunk) > ring->size)
        drop_oldest(ring, thread);
    if (thread->newest)
        thread->newest->newer = chunk;
    else
        thread->oldest = chunk;
    thread->newest = chunk;
    thread->bytes += size_of(chunk);
    ring->instructions += header.instructions;
    return true;
}

void zs_trace_ring_write(const struct zs_trace_ring *ring, struct zs_trace_output *output)
{
    zs_vec_each (thread, &ring->threads) {
        if (thread->dropped_instructions > 0) {
            const uint64_t fields[] = {(uint64_t)(thread - ring->threads.items),
                                       thread->dropped_instructions};
            zs_fact_put(&output->facts, ZS_FACT_DROPPED, fields, ZS_COUNT(fields));
        }
        for (const struct zs_ring_chunk *chunk = thread->oldest; chunk; chunk = chunk->newer) {
            const uint8_t *frame = (const uint8_t *)chunk + offsetof(struct zs_ring_chunk, frame);
            zs_trace_output_define_for(output, frame);
            zs_trace_output_chunk(output, chunk->space, frame);
        }
    }
}

void zs_trace_ring_free(struct zs_trace_ring *ring)
{
    zs_vec_each (thread, &ring->threads)
        while (thread->oldest)
            drop_oldest(ring, thread);
    zs_vec_free(&ring->threads);
}
