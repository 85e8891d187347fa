/* Works out the DWARF expressions of call frame information, as elfutils has decoded them. */
#ifndef ZS_CODE_DWARF_EXPRESSION_H
#define ZS_CODE_DWARF_EXPRESSION_H

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

/* DWARF's numbers. It has the other general registers at 0 to 15 too. */
enum { ZS_DWARF_RBP = 6, ZS_DWARF_RSP = 7, ZS_DWARF_PC = 16, ZS_DWARF_REGISTERS };

/* A thread's registers in one of its frames, and a copy of the top of its stack. */
struct zs_unwind_frame {
    uint64_t registers[ZS_DWARF_REGISTERS];
    uint32_t known; /* a bit for each */
    const uint8_t *stack;
    uint64_t stack_start, stack_size;
};

bool zs_unwind_read(const struct zs_unwind_frame *frame, uint64_t address, uint64_t *value);

/* False if it needs a register or memory that `frame` lacks, or an operation that compilers and
 * assembly libraries do not use for this. */
bool zs_dwarf_evaluate(const Dwarf_Op *ops, size_t count, const struct zs_unwind_frame *frame,
                       uint64_t cfa, uint64_t *result);

#endif
