/* Follows the call stack of one thread of a trace.
 *
 * Each goroutine, coroutine or fiber has a stack of its own. When the thread changes context, the
 * frames of the old one are left as ZS_LEAVE_SUSPENDED. They are entered again, as `resumed`, on
 * whichever thread goes on with it. What cannot be attributed is noted in the program's query when
 * the stacks are freed.
 *
 * A trace has no stack pointer, so frames are matched by return address. Code that loads rsp and
 * then jumps into the middle of a function on the stack, as longjmp and exceptions do, unwinds to
 * it. A tail call gets a frame above its caller's. PLT stubs, retpolines and the lazy binder get
 * none, nor does a function's cold part. */
#ifndef ZS_ANALYSIS_STACKS_H
#define ZS_ANALYSIS_STACKS_H

#include "analysis/calltree.h"
#include "analysis/recording.h"

#define ZS_NO_INSN UINT32_MAX

struct zs_frame {
    uint32_t function;
    uint32_t site;    /* the id of the instruction that led here, or ZS_NO_INSN */
    uint64_t entered; /* the position in the thread */
    uint8_t kind;     /* enum zs_call_kind */
    uint8_t signal;   /* with ZS_CALL_SIGNAL */
    bool resumed;     /* no call: the frame is back from suspension */
    uint32_t context; /* unique in the trace; a thread starts in the one with its own number */
    uint32_t tag;     /* the visitor's own */
};

enum zs_leaving {
    ZS_LEAVE_RETURNED,
    ZS_LEAVE_UNWOUND,    /* by longjmp or an exception, or its context has ended */
    ZS_LEAVE_UNFINISHED, /* the thread, its program or the trace ended */
    ZS_LEAVE_SUSPENDED,
};

/* Any of the functions may be NULL. `enter` and `run` return ZS_OK to go on; anything else ends the
 * walk and is returned from it. Every frame that is entered is left, unless the walk ends early. */
struct zs_stack_visitor {
    int (*enter)(void *context, struct zs_frame *frame);
    void (*leave)(void *context, const struct zs_frame *frame, uint64_t position,
                  enum zs_leaving how);
    /* Instructions that ran with the stack unchanged, or a marker. */
    int (*run)(void *context, const struct zs_run *run, const struct zs_cursor *cursor);
    void *context;
    struct zs_progress progress;
};

struct zs_stacks;

/* Prepares for walks over any of the recording's threads. NULL when out of memory. */
struct zs_stacks *zs_stacks_new(const struct zs_recording *recording);
void zs_stacks_delete(struct zs_stacks *stacks);
const struct zs_recording *zs_stacks_recording(const struct zs_stacks *stacks);

/* Walks the thread's last `last` instructions, or all if that is 0. */
int zs_stacks_walk(struct zs_stacks *stacks, uint32_t thread, uint64_t last,
                   const struct zs_stack_visitor *visitor, struct zs_error *error);
/* The same, and `run` gets the events of these kinds too. */
int zs_stacks_walk_events(struct zs_stacks *stacks, uint32_t thread, uint64_t last, uint64_t kinds,
                          const struct zs_stack_visitor *visitor, struct zs_error *error);

/* A walk that its caller drives, so that several can be under way at once. */
struct zs_walker;

/* Follows `cursor`, which stays the caller's, from where it is. Of the visitor it uses `enter`,
 * which may only succeed or fail, and `leave`. `error` serves for all later calls too. */
int zs_walker_open(const struct zs_stacks *stacks, struct zs_cursor *cursor,
                   const struct zs_stack_visitor *visitor, struct zs_walker **result,
                   struct zs_error *error);
/* Returns 1 with what a visitor's `run` would get, or an event that the cursor wants; 0 at the end,
 * where the frames stay as they are; or a negative status. */
int zs_walker_next(struct zs_walker *walker, struct zs_run *run);
void zs_walker_close(struct zs_walker *walker);

#endif
