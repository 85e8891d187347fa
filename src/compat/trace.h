/* From our results to asm-test's. */
#ifndef ZS_COMPAT_TRACE_H
#define ZS_COMPAT_TRACE_H

#include <asmtest_hwtrace.h>
#include <zenscope/trace.h>

int zs_compat_status(int status);
/* Appends. If that fails, `to` is truncated. */
void zs_compat_fill(asmtest_trace_t *to, const struct zs_trace *from);

#endif
