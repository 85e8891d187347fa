/* The region interface of asm-test, served by libzenscope. It has no handles, so the process has
 * one backend, one set of regions and one capture at a time. Any thread may call any function. */
#ifndef ASMTEST_HWTRACE_H
#define ASMTEST_HWTRACE_H

#include <asmtest_trace.h>

#define ASMTEST_HW_OK 0
#define ASMTEST_HW_EINVAL (-1)
#define ASMTEST_HW_ESTATE (-2)
#define ASMTEST_HW_EUNAVAIL (-3)
#define ASMTEST_HW_ENOSYS (-5)
#define ASMTEST_HW_EFULL (-6)
#define ASMTEST_HW_EDECODE (-8)
#define ASMTEST_HW_EPERM (-9)

typedef enum {
    ASMTEST_HWTRACE_INTEL_PT = 0,  /* never available */
    ASMTEST_HWTRACE_CORESIGHT = 1, /* never available */
    ASMTEST_HWTRACE_AMD_LBR = 2,
    ASMTEST_HWTRACE_SINGLESTEP = 3 /* the fastest backend that has no ceiling */
} asmtest_trace_backend_t;

typedef enum {
    ASMTEST_HWTRACE_BEST = 0,
    ASMTEST_HWTRACE_CEILING_FREE = 1 /* never picks ASMTEST_HWTRACE_AMD_LBR */
} asmtest_hwtrace_policy_t;

typedef struct {
    size_t struct_size; /* of this structure; 0 means the same */
    asmtest_trace_backend_t backend;
    size_t aux_size; /* ignored */
    size_t data_size;
    int snapshot;            /* nonzero: read the stack at the region's exit in place of sampling */
    const char *object_hint; /* ignored */
    int lbr_period;
    int branch_filter;
} asmtest_hwtrace_options_t;

/* 1 or 0. */
ZS_API int asmtest_hwtrace_available(asmtest_trace_backend_t backend);
/* Writes why not and what to do, or "available". The text is always terminated. */
ZS_API void asmtest_hwtrace_skip_reason(asmtest_trace_backend_t backend, char *buffer, size_t size);
/* Writes the available backends, best first, and returns how many it wrote. */
ZS_API size_t asmtest_hwtrace_resolve(asmtest_hwtrace_policy_t policy,
                                      asmtest_trace_backend_t *backends, size_t capacity);
/* The best backend, or a negative status. */
ZS_API int asmtest_hwtrace_auto(asmtest_hwtrace_policy_t policy);

/* Chooses the backend and forgets all regions. ASMTEST_HW_ESTATE during a capture. */
ZS_API int asmtest_hwtrace_init(const asmtest_hwtrace_options_t *options);
/* Abandons a capture in progress, forgets all regions and ends the helper process. */
ZS_API void asmtest_hwtrace_shutdown(void);

/* The name is copied, and the same name again replaces the entry. `trace` stays the caller's, and
 * must last as long as the region is captured or rendered. */
ZS_API int asmtest_hwtrace_register_region(const char *name, void *base, size_t length,
                                           asmtest_trace_t *trace);

/* ASMTEST_HW_EINVAL for an unknown or unmapped region; ASMTEST_HW_ESTATE during a capture. */
ZS_API int asmtest_hwtrace_try_begin(const char *name);
/* The same; a failure marks the region's trace truncated. */
ZS_API void asmtest_hwtrace_begin(const char *name);
/* Fills the region's trace. On another thread, or in a forked child, marks it truncated. */
ZS_API void asmtest_hwtrace_end(const char *name);
/* The thread that began the capture in progress, or -1. */
ZS_API int asmtest_hwtrace_arm_tid(void);

/* Disassembles the region's trace as snprintf() would write it, or returns a negative status. */
ZS_API int asmtest_hwtrace_render(const char *name, char *buffer, size_t size);

/* Copies code into executable memory, which asmtest_hwtrace_exec_free() releases. */
ZS_API int asmtest_hwtrace_exec_alloc(const void *bytes, size_t length, void **base,
                                      size_t *mapped_length);
ZS_API void asmtest_hwtrace_exec_free(void *base, size_t length);

#endif
