/* A stack as a fact or a cell. */
#ifndef ZS_REPORT_VIEW_STACK_VALUE_H
#define ZS_REPORT_VIEW_STACK_VALUE_H

#include "analysis/stack_table.h"
#include "report/render/result.h"

/* People are spared the frames that only start a program or a thread. */
struct zs_value zs_stack_value(const struct zs_result *result, struct zs_stack_table *table,
                               struct zs_program *program, uint32_t stack);
/* The `;` before the innermost `frames` of a stack's text, or NULL if it has no more than those. */
const char *zs_stack_inner_end(const char *stack, size_t frames);

#endif
