/* The trace type of asm-test's interface, served by libzenscope. Programs written for that
 * interface compile unchanged; new ones should use zenscope/trace.h, which explains its failures.
 */
#ifndef ASMTEST_TRACE_H
#define ASMTEST_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <zenscope/error.h>

/* Entries are byte offsets from the region's base, and each capture appends. The totals go on
 * counting when a buffer is full, which sets `truncated`; a buffer of capacity 0 is switched off.
 * The caller may supply the buffers itself. Use a trace from one thread at a time. */
typedef struct asmtest_trace {
    uint64_t *insns; /* in execution order */
    size_t insns_cap, insns_len;
    uint64_t insns_total;
    uint64_t *blocks; /* each start once, in order of first entry */
    size_t blocks_cap, blocks_len;
    uint64_t blocks_total; /* entries, repeats included */
    bool truncated;
} asmtest_trace_t;

/* NULL when out of memory. */
ZS_API asmtest_trace_t *asmtest_trace_new(size_t insns_cap, size_t blocks_cap);
/* For a trace from asmtest_trace_new(). Accepts NULL. */
ZS_API void asmtest_trace_free(asmtest_trace_t *trace);
/* 1 if a listed block starts at `offset`, else 0. */
ZS_API int asmtest_trace_covered(const asmtest_trace_t *trace, uint64_t offset);

#endif
