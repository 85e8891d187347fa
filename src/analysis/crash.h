/* How a thread came to its end: its call stack, and the path that led there. */
#ifndef ZS_ANALYSIS_CRASH_H
#define ZS_ANALYSIS_CRASH_H

#include "analysis/stacks.h"

/* One row of a folded list. The rows of a loop are adjacent, and share its two numbers. */
struct zs_crash_step {
    uint32_t id;   /* an instruction */
    uint8_t kind;  /* in a stack, the enum zs_call_kind of the frame that holds it */
    uint32_t next; /* in a path, the instruction that followed it, or ZS_NO_INSN */
    size_t period, repeats;
    bool starts_loop;
};

struct zs_crash_steps {
    ZS_VEC(struct zs_crash_step) all;
    bool has_more; /* beyond the outermost frame, or before the first step */
};

struct zs_crash_story {
    uint32_t last;               /* the last instruction that retired, or ZS_NO_INSN */
    struct zs_crash_steps stack; /* innermost first: where each frame was */
    struct zs_crash_steps path;  /* oldest first: the last instruction of each block */
    uint64_t depth;
};

/* The crash to tell of, in `thread` or in ZS_ALL_THREADS. Fails if no signal killed anything. */
int zs_recording_find_crash(const struct zs_recording *recording, uint32_t thread,
                            struct zs_trace_crash *crash, struct zs_error *error);
/* What brought a crash about: a fault whose handler was still running, or else the crash itself as
 * it first happened. */
struct zs_fault {
    struct zs_trace_crash signal;
    uint64_t position; /* the instructions of its thread that came before */
};

int zs_recording_find_fault(const struct zs_recording *recording,
                            const struct zs_trace_crash *crash, struct zs_fault *fault,
                            struct zs_error *error);
/* The last fault that a handler got, whatever it made of it, with a note that says so. The trace
 * must have one. */
int zs_recording_find_last_fault(const struct zs_recording *recording, struct zs_notes *notes,
                                 struct zs_fault *fault, struct zs_error *error);
/* The bytes of the instruction that did not retire, and perhaps more; or NULL. */
const uint8_t *zs_crash_code(const struct zs_recording *recording,
                             const struct zs_trace_crash *crash, size_t *size);

/* Keeps about `rows` of each list. Of the filters, the path obeys all and the stack --last. Free
 * the story even if this fails. */
int zs_crash_story_build(const struct zs_recording *recording, const struct zs_query *query,
                         uint32_t thread, size_t rows, struct zs_crash_story *story,
                         struct zs_error *error);
void zs_crash_story_free(struct zs_crash_story *story);

#endif
