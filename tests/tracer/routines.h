/* Routines whose traces are known by heart. Each ends at NAME_end. */
#ifndef ZS_TESTS_TRACER_ROUTINES_H
#define ZS_TESTS_TRACER_ROUTINES_H

#include <signal.h>
#include <zenscope/trace.h>

#include "check.h"

/* 0: xor; 2: add; 5: dec; 8: jnz 2; 10: ret. Returns 1 + 2 + ... + trips. */
long sum_down(long trips);
/* 0: push; 1: call *%rdi; 3: pop; 4: ret. */
long call_out(long (*callee)(void));
/* 0: pushfq; 1: pop; 2: ret. Returns the flags. */
long read_flags(void);
/* 0: mov; 5: syscall; 7: pushfq; 8: pop; 9: mov; 12: rep stosb; 14: ret. Returns the flags. */
long syscall_then_fill(char *buffer, long size);
/* 0: int3; 1: ret. */
long break_here(void);
extern const char sum_down_end[], call_out_end[], read_flags_end[], syscall_then_fill_end[],
    break_here_end[];

#define REGION(routine) (const void *)(routine), (size_t)(routine##_end - (const char *)(routine))

/* Skips the test if the backend is refused here. The routines are its regions, by their names. */
struct zs_tracer *tracer_for(enum zs_backend backend);
/* As "*0 2 5", with a star where a block starts. Checks the summary against the list. */
void expect_listing(const struct zs_trace *trace, const char *expected);
/* The same for a complete trace, which it deletes. */
void expect_complete(struct zs_trace *trace, const char *expected);
struct zs_trace *call_region(struct zs_tracer *tracer, const char *region, long first, long second,
                             long *returned);
void expect_success_of(pid_t child);

extern volatile sig_atomic_t signals_seen;

static inline void count_signal(int signal)
{
    (void)signal;
    signals_seen++;
}

/* Entries for a table of tests. Each learns its backend from backend_of(). */
#define ON(backend, test)                                                                          \
    {                                                                                              \
        .name = #test " on " #backend, .test_func = (test),                                        \
        .initial_state = (void *)ZS_BACKEND_##backend                                              \
    }
#define ON_EACH(test) ON(STEP, test), ON(RECOMPILE, test), ON(PTRACE, test)

enum zs_backend backend_of(void **state);

#endif
