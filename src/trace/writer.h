/* Writes a trace file as it is recorded. One thread calls these functions; packing, compression and
 * output happen on worker threads, which block every signal.
 *
 * The first failure sticks: later calls do nothing, and zs_writer_status() and zs_writer_finish()
 * return it. */
#ifndef ZS_TRACE_WRITER_H
#define ZS_TRACE_WRITER_H

#include "code/access.h"
#include "trace/types.h"

struct zs_writer_options {
    int fd;               /* written in sequence, so a pipe will do; stays the caller's */
    const char *name;     /* of the file, for messages */
    const char *function; /* what the trace was limited to, or NULL */
    char *const *command; /* ends with NULL; may be NULL */
    bool memory;          /* records carry captured values */
    uint64_t ring_bytes;  /* keep only about this much of each thread, packed; 0 keeps it all */
    bool nameless;        /* spares reading symbols, for a trace that no one will report on */
};

struct zs_writer;

int zs_writer_open(const struct zs_writer_options *options, struct zs_writer **result,
                   struct zs_error *error);
/* Call once, before any module, thread or path is added. Nothing is written before it. */
void zs_writer_begin(struct zs_writer *writer, const char *backend);

/* These return the new item's index. `image` may be NULL. If it is not, the writer takes it over
 * and keeps it open until it is closed itself, and stores the names of the functions that ran. */
uint32_t zs_writer_add_module(struct zs_writer *writer, const struct zs_trace_module *module,
                              struct zs_image *image);
uint32_t zs_writer_add_thread(struct zs_writer *writer, const struct zs_trace_thread *thread);
/* Returns the id of the first instruction. `plan` is given exactly when the trace has `memory`.
 * This is on the translator's critical path. */
uint32_t zs_writer_add_path(struct zs_writer *writer, uint32_t module, const struct zs_insn *insns,
                            size_t count, const struct zs_access_plan *plan);

/* Adds whole records and markers to a thread's history, copying them. */
void zs_writer_append(struct zs_writer *writer, uint32_t thread, const uint32_t *words,
                      size_t count);
/* The same without a copy or a wait: `done` is called, on any thread and also after a failure, once
 * the words are no longer needed. They lie in memory that the traced program can scribble on, so a
 * word that is neither an id nor a marker truncates the trace and does no other harm. */
void zs_writer_lend(struct zs_writer *writer, uint32_t thread, const uint32_t *words, size_t count,
                    void (*done)(void *context), void *context);
/* The traced program last ran on this core, so packing uses it only when the others fall behind. */
void zs_writer_keep_off_cpu(struct zs_writer *writer, int cpu);
/* Waits until every `done` has been called. */
void zs_writer_drain(struct zs_writer *writer);
/* The thread adds nothing more, so its buffers can go. */
void zs_writer_end_thread(struct zs_writer *writer, uint32_t thread);

/* Marks the trace incomplete. `reason` is a stable word such as "limit"; the text says what
 * happened and what to try. Only the first text of each reason is kept. */
void zs_writer_truncate(struct zs_writer *writer, const char *reason, const char *format, ...)
    ZS_PRINTF(3);
void zs_writer_add_crash(struct zs_writer *writer, const struct zs_trace_crash *crash);
/* How the program ended, as waitpid reports it. */
void zs_writer_set_exit(struct zs_writer *writer, int wait_status);
/* For a caller that ran out of memory, and so cannot keep the trace right. */
void zs_writer_fail_memory(struct zs_writer *writer);
bool zs_writer_has_memory(const struct zs_writer *writer);

struct zs_writer_totals {
    const char *backend; /* as given to zs_writer_begin(), which must be a constant */
    uint64_t instructions, calls, bytes;
    uint32_t threads;
    const char *truncation; /* the first reason's text, or NULL; good until the writer is closed */
};

/* So far, and final after zs_writer_finish(). */
struct zs_writer_totals zs_writer_totals(struct zs_writer *writer);
int zs_writer_status(struct zs_writer *writer, struct zs_error *error);
int zs_writer_finish(struct zs_writer *writer, struct zs_error *error);
void zs_writer_close(struct zs_writer *writer);

#endif
