/* The instructions at which a thread may change from one stack to another. */
#ifndef ZS_CODE_SWITCH_SITE_H
#define ZS_CODE_SWITCH_SITE_H

#include "code/image.h"
#include "code/insn.h"

/* Trace files store these values. */
enum zs_switch_kind {
    ZS_SWITCH_NONE = 0,
    ZS_SWITCH_SWAP = 1, /* saves rsp and loads another, as swapcontext and fibers do */
    ZS_SWITCH_JUMP = 2, /* loads rsp and jumps, as longjmp, setcontext and an unwinder do */

    /* In Go's runtime, where r14 names the goroutine. */
    ZS_SWITCH_PARK = 3,    /* it leaves for the scheduler, perhaps only for a larger stack */
    ZS_SWITCH_RESUME = 4,  /* it starts or goes on */
    ZS_SWITCH_EXIT = 5,    /* it is about to park for good */
    ZS_SWITCH_RECOVER = 6, /* the next to resume does so in the frame that recovered a panic */
    ZS_SWITCH_VISIT = 7,   /* it calls a function on the system stack */
    ZS_SWITCH_RETURN = 8,  /* it is back from that, and its own stack may have moved */

    /* No instruction: a call of the chosen function is suspended, or another goes on, or both. */
    ZS_SWITCH_CALLS = 9,

    ZS_SWITCH_LOAD = 10, /* loads rsp from memory and runs on: it can only resume a context */
    ZS_SWITCH_COPY = 11, /* moves to frames that are copied in, which have no place of their own */
};

static inline bool zs_switch_is_go(uint64_t kind)
{
    return kind >= ZS_SWITCH_PARK && kind <= ZS_SWITCH_RETURN;
}

/* A quick test that every instruction but a few fails: it loads rsp, and not from the frame. */
bool zs_switch_is_candidate(const struct zs_insn *insn);

struct zs_code_reader {
    /* Returns how many of the bytes it could read. */
    size_t (*read)(const void *context, uint64_t address, void *bytes, size_t size);
    const void *context;
};

/* Judges a candidate by the code around it. Compilers load rsp too, to free arrays of variable
 * length and to undo alignment. */
enum zs_switch_kind zs_switch_classify(const struct zs_insn *insn,
                                       const struct zs_code_reader *code);

/* It takes rsp from rbp, as `leave` does. That changes stacks only if rbp has just been loaded. */
bool zs_switch_is_epilogue(const struct zs_insn *insn);
enum zs_switch_kind zs_switch_classify_epilogue(const struct zs_insn *insn,
                                                const struct zs_code_reader *code);

/* Whether it uses makecontext or Boost.Context, and does not just offer them to others. */
bool zs_image_makes_contexts(const struct zs_image *image);
/* Whether the code at `address` is Go, and not C that was linked with it. */
bool zs_image_is_go_at(struct zs_image *image, uint64_t address);

/* Where an image has Go's runtime, as objdump shows it; or all 0. */
struct zs_go_runtime {
    struct zs_image *image;
    uint64_t mcall, morestack, recovery; /* entries */
    uint64_t exit;                       /* where nothing can come before its last mcall */
    uint64_t resume, visit, back;        /* loads of rsp */
};

struct zs_go_runtime zs_go_runtime_find(struct zs_image *image);
/* False if the instruction at `address` is not the runtime's to judge. */
bool zs_go_runtime_classify(const struct zs_go_runtime *go, const struct zs_insn *insn,
                            uint64_t address, enum zs_switch_kind *kind);

#endif
