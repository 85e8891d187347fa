/* Works out the DWARF expressions of call frame information, as elfutils has decoded them. */
#ifndef ZS_CODE_DWARF_EXPRESSION_H
#define ZS_CODE_DWARF_EXPRESSION_H

#include <elfutils/libdw.h>

#include "code/unwind.h"

/* False if it needs a register or memory that `frame` lacks, or an operation that compilers and
 * assembly libraries do not use for this. */
bool zs_dwarf_evaluate(const Dwarf_Op *ops, size_t count, const struct zs_unwind_frame *frame,
                       uint64_t cfa, uint64_t *result);

#endif
