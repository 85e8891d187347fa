/* What the files that implement analysis/stacks.h share. */
#ifndef ZS_ANALYSIS_STACKS_PRIVATE_H
#define ZS_ANALYSIS_STACKS_PRIVATE_H

#include "analysis/stacks.h"
#include "trace/contexts.h"

struct zs_function_state {
    uint32_t owner;  /* itself, or the function whose cold part it is */
    uint32_t newest; /* 1 + the index of its newest frame, or 0 */
    uint32_t armed;  /* how many of its frames have called setjmp */
    bool is_glue, is_setjmp, is_made_up, switches_stack;
    bool is_injected; /* a signal handler makes the interrupted code call it */
    bool ends_thread; /* Go's scheduler jumps back into it when a locked goroutine has ended */
};

/* What the walk needs of an instruction, in one place because it is read for every run. */
struct zs_stack_step {
    uint32_t function; /* the owner */
    uint8_t stretch;   /* how many instructions from here leave the stack as it is */
    uint8_t flow;
    bool is_entry, is_injected;
};

struct zs_stack_slot {
    struct zs_frame frame;
    uint64_t return_address;
    uint32_t base;  /* the index of the frame whose tail calls led here; else its own */
    uint32_t older; /* `newest` of its function before it was entered */
    uint32_t saved; /* the stack up to here, once it has been suspended; else 0 */
    bool is_glue;   /* a call on its way through a PLT stub, of which the visitor knows nothing */
    bool armed;
    bool may_have_callers; /* it is the first frame that was seen of its context */
};

/* A suspended stack is the number of its innermost frame, from 1. Equal ones are stored once. */
struct zs_saved_frame {
    uint64_t return_address;
    uint32_t caller, depth, function, site;
    uint8_t kind, signal;
    bool armed, may_have_callers;
    uint32_t padding;
};

/* How far control has come after a switch. The code that made it runs on until it returns or jumps
 * to the new context's own. */
enum zs_landing { ZS_LANDED, ZS_LANDING_AHEAD, ZS_LANDING_BEGUN };

struct zs_interruption {
    uint32_t frame, previous;
    uint8_t signal;  /* another, whose handler had not yet started */
    uint8_t landing; /* enum zs_landing */
};

struct zs_stacks {
    const struct zs_recording *recording;
    struct zs_function_state *functions; /* as they are with no frame */
    uint32_t function_count;
    struct zs_stack_step *steps; /* by id */
    struct zs_switches *switches;
};

struct zs_walker {
    const struct zs_recording *recording;
    const struct zs_stack_step *steps;
    struct zs_function_state *functions;

    struct zs_stack_visitor visitor;
    struct zs_cursor *cursor;
    struct zs_run rest; /* of the cursor's latest run */
    struct zs_error *error;
    ZS_VEC(struct zs_stack_slot) slots;
    ZS_VEC(struct zs_interruption) interruptions;
    uint64_t position;
    uint32_t previous; /* the instruction that ran last, or ZS_NO_INSN */
    uint8_t signal;    /* whose handler starts at the next instruction, or 0 */
    uint8_t landing;   /* enum zs_landing */
    bool after_handler;
    bool is_usual; /* it has frames and a previous instruction, and none of those three applies */

    const struct zs_stacks *stacks;
    size_t next_outcome;
    uint32_t context;
    int verdict;         /* of the visitor, on the frames that a switch brought back */
    uint8_t switch_kind; /* of the latest */
    bool is_fresh;       /* that led to no saved stack */
    bool is_ending;      /* the context will not be resumed */
    bool hides_switches; /* its cursor did not want them */
    bool is_scouting;    /* it leaves switches to its caller */
};

/* stacks.c */
/* Enters a frame as resumed. */
int zs_walker_push(struct zs_walker *walker, const struct zs_saved_frame *frame, uint32_t saved);
void zs_walker_pop_to(struct zs_walker *walker, size_t depth, enum zs_leaving how);

/* stack_switches.c. The first is NULL when out of memory. */
struct zs_switches *zs_switches_new(const struct zs_recording *recording);
/* Also notes in the query's result what the walks could not attribute. */
void zs_switches_delete(struct zs_switches *switches);
/* Acts on the ZS_EVENT_STACK that the walker's cursor has announced. */
int zs_walker_switch(struct zs_walker *walker);
void zs_walker_doubt(const struct zs_walker *walker);

#endif
