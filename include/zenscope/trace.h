/* Exact traces of code in the calling process.
 *
 * Make a tracer, name the regions of code that matter, and capture: between zs_tracer_begin() and
 * zs_tracer_end(), or around one call. The trace lists the region's instructions that the capturing
 * thread ran, in order. Code outside the region runs but is not listed.
 *
 * Use a tracer from one thread at a time; threads with a tracer each capture independently. A trace
 * never changes, so threads may share it, and it may outlive its tracer. Errors follow
 * zenscope/error.h: besides those named here, NULL for a required pointer is ZS_ERR_ARGUMENT, and
 * any call that allocates may give ZS_ERR_MEMORY or ZS_ERR_SYSTEM. */
#ifndef ZENSCOPE_TRACE_H
#define ZENSCOPE_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <zenscope/error.h>

enum zs_backend {
    ZS_BACKEND_AUTO = 0,         /* the first that is available and that the policy allows */
    ZS_BACKEND_RECOMPILE = 1,    /* runs a recording copy of the code; needs ptrace */
    ZS_BACKEND_STEP = 2,         /* the trap flag and a SIGTRAP handler; needs nothing; slow */
    ZS_BACKEND_PTRACE = 3,       /* steps from a helper process; slower still */
    ZS_BACKEND_LBR = 4,          /* AMD's branch stack; the code runs in place */
    ZS_BACKEND_LBR_SNAPSHOT = 5, /* a window of that stack, read at each of the region's exits */
    ZS_BACKEND_LBR_MSR = 6,      /* one window, read from the registers; pins the thread */
};

enum zs_policy {
    ZS_POLICY_BEST = 0,         /* lbr, if it has just traced a known routine; recompile; step */
    ZS_POLICY_CEILING_FREE = 1, /* recompile, step: no run is too long for them */
};

/* Whether ZS_BACKEND_LBR reads the stack at the region's exits, or else samples it. */
enum zs_snapshot {
    ZS_SNAPSHOT_AUTO = 0, /* where that can be armed, unless `lbr_period` is set */
    ZS_SNAPSHOT_OFF = 1,
    ZS_SNAPSHOT_ONLY = 2, /* wherever that can be armed */
};

/* Zero it, set `size`, then set what you need. Later versions add fields at the end. */
struct zs_tracer_options {
    size_t size; /* sizeof(struct zs_tracer_options) */
    enum zs_backend backend;
    enum zs_policy policy; /* for ZS_BACKEND_AUTO */

    /* The levers of LBR, which other backends ignore. Set badly, they truncate a trace, but never
     * make it wrong. */
    uint64_t data_size;  /* bytes of ring, rounded up to a power of two of pages; 0 is 256 KiB */
    uint64_t lbr_period; /* taken branches per interrupt, clamped below the depth; 0 chooses */
    enum zs_snapshot snapshot;
    int branch_filter; /* nonzero: the hardware leaves out direct jumps, for longer reach */
};

/* "recompile", "lbr-msr" and so on, or NULL if there is no such backend. The text is static. */
ZS_API const char *zs_backend_name(enum zs_backend backend);

/* ZS_OK if the calling thread can use `backend`, found by trying. Otherwise the error names the
 * gate that refused and the smallest fix: ZS_ERR_UNAVAILABLE or ZS_ERR_PERMISSION. Thread-safe. */
ZS_API int zs_backend_available(enum zs_backend backend, struct zs_error *error);

struct zs_tracer;
struct zs_trace;

/* `options` is copied. A backend that is asked for by name fails as zs_backend_available() does.
 * ZS_ERR_ARGUMENT for a bad size or value, or if fields that this version lacks are not zero.
 *
 * `recompile` and `ptrace` fork a helper process, which lasts until the tracer is deleted or the
 * caller ends. It sends no SIGCHLD, and wait() does not see it. */
ZS_API int zs_tracer_new(const struct zs_tracer_options *options, struct zs_tracer **result,
                         struct zs_error *error);
/* Abandons a capture in progress. In a forked child, frees only the child's copy. Accepts NULL. */
ZS_API void zs_tracer_delete(struct zs_tracer *tracer);
/* The backend that it chose; never ZS_BACKEND_AUTO, except for NULL. A trace's summary names the
 * one that made it: ZS_BACKEND_LBR may take snapshots, or under a policy leave a region to another.
 */
ZS_API enum zs_backend zs_tracer_backend(const struct zs_tracer *tracer);

/* Names the `size` bytes of code at `base`. The name is copied, and the same name again replaces
 * the region. ZS_ERR_ARGUMENT if the range is empty or wraps around. */
ZS_API int zs_tracer_add_region(struct zs_tracer *tracer, const char *name, const void *base,
                                size_t size, struct zs_error *error);

/* Starts to capture the calling thread. ZS_ERR_NOT_FOUND for an unknown region; ZS_ERR_ARGUMENT if
 * its base is not mapped as code; ZS_ERR_STATE if the tracer or the thread is already capturing, or
 * if the tracer was made before a fork and this is the child. */
ZS_API int zs_tracer_begin(struct zs_tracer *tracer, const char *region, struct zs_error *error);
/* Ends the capture, also when it fails. The caller deletes the trace; pass NULL to have none. An
 * incomplete capture, such as one that another thread ends, is a truncated trace and no error.
 * ZS_ERR_STATE if nothing was begun, or in a child that was forked during the capture. */
ZS_API int zs_tracer_end(struct zs_tracer *tracer, struct zs_trace **result,
                         struct zs_error *error);

#define ZS_CALL_MAX_ARGUMENTS 6

/* Captures one call of the routine at the region's base, which takes `count` integers or pointers.
 * `returned` and `result` may be NULL. Fails as begin and end do. */
ZS_API int zs_tracer_call(struct zs_tracer *tracer, const char *region, const long *arguments,
                          size_t count, long *returned, struct zs_trace **result,
                          struct zs_error *error);
/* The same, but after a truncated LBR capture it CALLS THE ROUTINE A SECOND TIME, on a backend
 * without a ceiling, and gives the outcome of that call. */
ZS_API int zs_tracer_call_escalating(struct zs_tracer *tracer, const char *region,
                                     const long *arguments, size_t count, long *returned,
                                     struct zs_trace **result, struct zs_error *error);

/* A block starts at the first instruction, after any branch, taken or not, and wherever control
 * arrives other than by falling through. */
struct zs_block {
    uint64_t offset;  /* from the region's base */
    uint64_t entries; /* how often a block started there */
};

/* The library allocates these two, and later versions add fields at the end. */
struct zs_trace_summary {
    enum zs_backend backend; /* that made the trace */
    bool truncated;          /* instructions may be missing; those that are listed did run */
    size_t reason_count;
    const char *const *reasons;      /* stable words, such as "overflow" */
    const char *const *explanations; /* for each of those: what happened, and what to try */
    uint64_t instructions;           /* a `rep` string instruction counts once */
    uint64_t block_entries;
    size_t block_count;
    const struct zs_block *blocks; /* each once, in order of first entry */
};

struct zs_instruction {
    uint64_t offset;      /* from the region's base */
    const uint8_t *bytes; /* as they were when it ran */
    size_t length;
    bool starts_block;
};

/* All of it belongs to the trace. NULL for NULL. */
ZS_API const struct zs_trace_summary *zs_trace_summarize(const struct zs_trace *trace);

/* Calls `visit` for each instruction, in the order in which they ran, until it returns false.
 * `instruction` is good until it returns. */
ZS_API int zs_trace_iterate(const struct zs_trace *trace,
                            bool (*visit)(void *context, const struct zs_instruction *instruction),
                            void *context, struct zs_error *error);

/* Writes the offsets of the first `count` instructions, several times as fast. ZS_ERR_ARGUMENT if
 * the trace has fewer. */
ZS_API int zs_trace_list(const struct zs_trace *trace, uint64_t *offsets, size_t count,
                         struct zs_error *error);

/* Writes a file for `zenscope report`. An existing file is replaced whole or not at all. */
ZS_API int zs_trace_save(const struct zs_trace *trace, const char *path, struct zs_error *error);

/* A trace holds one file descriptor until this. Accepts NULL. */
ZS_API void zs_trace_delete(struct zs_trace *trace);

#endif
