/* Writes a trace file as it is recorded. One thread calls these functions; packing, compression and
 * output happen on worker threads, which block every signal.
 *
 * The first failure sticks: later calls do nothing, and zs_writer_status() and zs_writer_finish()
 * return it. But if it was lack of memory, the latter ends the trace as truncated. */
#ifndef ZS_TRACE_WRITER_H
#define ZS_TRACE_WRITER_H

#include "code/access.h"
#include "trace/names.h"
#include "trace/types.h"

struct zs_writer_options {
    int fd;                  /* written in sequence, so a pipe will do; stays the caller's */
    const char *name;        /* of the file, for messages */
    const char *function;    /* what the trace was limited to, or NULL */
    char *const *command;    /* ends with NULL; may be NULL */
    bool memory;             /* records carry captured values */
    uint64_t ring_bytes;     /* keep only about this much of each thread, packed; 0 keeps it all */
    uint64_t slower_than_ns; /* keep only the calls that last longer; 0 keeps all */
    bool nameless;           /* spares reading symbols, for a trace that no one will report on */
};

struct zs_writer;

int zs_writer_open(const struct zs_writer_options *options, struct zs_writer **result,
                   struct zs_error *error);
/* Call once, before any module, thread or path is added. Nothing is written before it. */
void zs_writer_begin(struct zs_writer *writer, const char *backend);

/* Returns the module's number. `image` may be NULL. If it is not, the writer takes it over and
 * keeps it open until it is closed itself, and stores the names of the functions that ran. */
uint32_t zs_writer_add_module(struct zs_writer *writer, const struct zs_trace_module *module,
                              struct zs_image *image);
/* Says that `module` is at `bias` in an address space; the caller numbers those from 1, or has only
 * 0. Returns a number that the functions here take as that module, with run-time addresses of that
 * space. */
uint32_t zs_writer_load_module(struct zs_writer *writer, uint32_t module, uint32_t space,
                               uint64_t bias);
/* The trace's own number for what either of those two returned. All loads of a module have one. */
uint32_t zs_writer_module_of(const struct zs_writer *writer, uint32_t load);

/* The source of the names of one process's generated code, which must be there by the finish. */
struct zs_writer_namer {
    struct zs_generated_names names; /* first, so that it leads to the rest */
    /* Called, unless NULL, with the id that a path of that code gets if it is new. Equal paths are
     * one only if it returns the same number for them. */
    uint64_t (*before_path)(struct zs_writer_namer *namer, uint32_t next_id);
    void (*delete)(struct zs_writer_namer *namer);
};

/* The writer deletes the namer when it is closed. False, with nothing done, when out of memory. */
bool zs_writer_add_namer(struct zs_writer *writer, struct zs_writer_namer *namer);
void zs_writer_name_module(struct zs_writer *writer, uint32_t module,
                           struct zs_writer_namer *namer);
uint32_t zs_writer_next_id(const struct zs_writer *writer);

/* Returns the thread's index. */
uint32_t zs_writer_add_thread(struct zs_writer *writer, const struct zs_trace_thread *thread);
/* The latest name counts. A `stack_pointer` other than 0 replaces the one that it was added with.
 */
void zs_writer_name_thread(struct zs_writer *writer, uint32_t thread, const char *name,
                           uint64_t stack_pointer);
/* What the thread adds from now on ran in this address space. */
void zs_writer_enter_space(struct zs_writer *writer, uint32_t thread, uint32_t space);
void zs_writer_annotate(struct zs_writer *writer, const struct zs_annotation *annotation);

struct zs_writer_path {
    const struct zs_insn *insns; /* at their run-time addresses */
    size_t count;
    uint32_t module;
    const uint32_t *modules;           /* or one for each instruction, if not NULL */
    const struct zs_access_plan *plan; /* given exactly when the trace has `memory` */
    uint64_t variant; /* for a caller that attaches more to ids than the path itself says */
};

#define ZS_NO_ID UINT32_MAX

/* Returns the id of the first instruction. An equal path of the same variant gets the same ids,
 * wherever its modules are loaded, and any other gets the next free ones. If those or memory have
 * run out, it truncates the trace and returns ZS_NO_ID. This is on the translator's critical path.
 */
uint32_t zs_writer_intern_path(struct zs_writer *writer, const struct zs_writer_path *path);

/* Adds whole records, markers and events to a thread's history, copying them. */
void zs_writer_append(struct zs_writer *writer, uint32_t thread, const uint32_t *words,
                      size_t count);
/* The same without a copy or a wait: `done` is called, on any thread and also after a failure, once
 * the words are no longer needed. They lie in memory that the traced program can scribble on, so a
 * word that makes no sense truncates the trace and does no other harm. */
void zs_writer_lend(struct zs_writer *writer, uint32_t thread, const uint32_t *words, size_t count,
                    void (*done)(void *context), void *context);
/* Adds one event, with up to ZS_EVENT_MAX_VALUES values. */
void zs_writer_add_event(struct zs_writer *writer, uint32_t thread, enum zs_event_kind kind,
                         const uint64_t *values, unsigned count);
/* The traced program last ran on this core, so packing uses it only when the others fall behind. */
void zs_writer_keep_off_cpu(struct zs_writer *writer, int cpu);
/* For a thread with time on its hands: see zs_pool_step(). */
bool zs_writer_work(struct zs_writer *writer);
/* Waits until every `done` has been called. */
void zs_writer_drain(struct zs_writer *writer);
/* The thread adds nothing more, so its buffers can go. */
void zs_writer_end_thread(struct zs_writer *writer, uint32_t thread);

/* Marks the trace incomplete. `reason` is a stable word such as "limit"; the text says what
 * happened and what to try. Only the first text of each reason is kept. */
void zs_writer_truncate(struct zs_writer *writer, const char *reason, const char *format, ...)
    ZS_PRINTF(3);
void zs_writer_truncate_for_memory(struct zs_writer *writer);
void zs_writer_add_crash(struct zs_writer *writer, const struct zs_trace_crash *crash);
/* How the program ended, as waitpid reports it. */
void zs_writer_set_exit(struct zs_writer *writer, int wait_status);
/* For a caller that ran out of memory, and so cannot keep the trace right. */
void zs_writer_fail_memory(struct zs_writer *writer);
bool zs_writer_has_memory(const struct zs_writer *writer);

struct zs_writer_totals {
    const char *backend; /* as given to zs_writer_begin(), which must be a constant */
    uint64_t instructions, calls, bytes;
    uint64_t fast_calls; /* dropped, and not among those; known only at the end */
    uint32_t threads;
    const char *truncation; /* the first reason's text, or NULL; good until the writer is closed */
};

/* So far, and final after zs_writer_finish(). */
struct zs_writer_totals zs_writer_totals(struct zs_writer *writer);
int zs_writer_status(struct zs_writer *writer, struct zs_error *error);
int zs_writer_finish(struct zs_writer *writer, struct zs_error *error);
void zs_writer_close(struct zs_writer *writer);

#endif
