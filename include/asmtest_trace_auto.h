/* The one-call interface of asm-test, served by libzenscope. */
#ifndef ASMTEST_TRACE_AUTO_H
#define ASMTEST_TRACE_AUTO_H

#include <asmtest_hwtrace.h>

/* Policy bits. Every backend here is native, so the last changes nothing. */
#define ASMTEST_TRACE_BEST 0x0
#define ASMTEST_TRACE_CEILING_FREE 0x1
#define ASMTEST_TRACE_NATIVE_ONLY 0x2

typedef enum {
    ASMTEST_TIER_HWTRACE = 0,
    ASMTEST_TIER_DYNAMORIO = 1, /* a code cache: the recompile backend */
    ASMTEST_TIER_EMULATOR = 2
} asmtest_trace_tier_t;

typedef enum {
    ASMTEST_FIDELITY_NATIVE = 0,
    ASMTEST_FIDELITY_VIRTUAL = 1,
    ASMTEST_FIDELITY_STATISTICAL = 2
} asmtest_trace_fidelity_t;

typedef enum {
    ASMTEST_TRACE_MECH_NONE = 0,
    ASMTEST_TRACE_MECH_HW_BRANCH = 1,
    ASMTEST_TRACE_MECH_TF_STEP = 2,
    ASMTEST_TRACE_MECH_MSR_LBR = 3,
    ASMTEST_TRACE_MECH_BLOCKSTEP = 4,
    ASMTEST_TRACE_MECH_PER_INSN = 5,
    ASMTEST_TRACE_MECH_DBI = 6,
    ASMTEST_TRACE_MECH_EMULATOR = 7,
    ASMTEST_TRACE_MECH_STATISTICAL = 8
} asmtest_trace_mechanism_t;

typedef struct {
    asmtest_trace_tier_t tier;
    asmtest_trace_backend_t backend;
    asmtest_trace_fidelity_t fidelity;
    asmtest_trace_mechanism_t mechanism;
} asmtest_trace_choice_t;

/* Calls the routine at `code` with up to six arguments, and adds to `trace`. After a truncated LBR
 * capture it empties `trace` and CALLS THE ROUTINE AGAIN, on a backend without a ceiling. `result`
 * and `choice` may be NULL. Needs no asmtest_hwtrace_init(), and threads may call it at once. */
ZS_API int asmtest_trace_call_auto(const void *code, size_t length, const long *arguments,
                                   int count, unsigned policy, long *result, asmtest_trace_t *trace,
                                   asmtest_trace_choice_t *choice);

#endif
