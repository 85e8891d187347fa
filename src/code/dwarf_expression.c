#include "code/dwarf_expression.h"

#include <dwarf.h>
#include <string.h>

enum { MAX_DEPTH = 16, WORD_BITS = 64 };

bool zs_unwind_read(const struct zs_unwind_frame *frame, uint64_t address, uint64_t *value)
{
    uint64_t offset = address - frame->stack_start;
    if (frame->stack_size < sizeof *value || offset > frame->stack_size - sizeof *value)
        return false;
    memcpy(value, frame->stack + offset, sizeof *value);
    return true;
}

static bool read_register(const struct zs_unwind_frame *frame, uint64_t number, uint64_t offset,
                          uint64_t *value)
{
    if (number >= ZS_DWARF_REGISTERS || !(frame->known >> number & 1))
        return false;
    *value = frame->registers[number] + offset;
    return true;
}

/* An operation that takes nothing from the stack. */
static bool produce(const Dwarf_Op *op, const struct zs_unwind_frame *frame, uint64_t cfa,
                    uint64_t *value)
{
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return read_register(frame, op->atom - DW_OP_breg0, op->number, value);
    if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
        return read_register(frame, op->number, op->atom == DW_OP_bregx ? op->number2 : 0, value);
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        *value = op->atom - DW_OP_lit0;
    else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        *value = op->number;
    else if (op->atom == DW_OP_call_frame_cfa)
        *value = cfa;
    else
        return false;
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left = right < WORD_BITS ? *left << right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

bool zs_dwarf_evaluate(const Dwarf_Op *ops, size_t count, const struct zs_unwind_frame *frame,
                       uint64_t cfa, uint64_t *result)
{
    uint64_t stack[MAX_DEPTH];
    size_t depth = 0;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (depth < MAX_DEPTH && produce(op, frame, cfa, &stack[depth])) {
            depth++;
        } else if (depth && op->atom == DW_OP_plus_uconst) {
            stack[depth - 1] += op->number;
        } else if (depth && op->atom == DW_OP_deref) {
            if (!zs_unwind_read(frame, stack[depth - 1], &stack[depth - 1]))
                return false;
        } else if (depth > 1 && combine(op->atom, &stack[depth - 2], stack[depth - 1])) {
            depth--;
        } else if (op->atom != DW_OP_stack_value) {
            return false;
        }
    }
    if (depth)
        *result = stack[depth - 1];
    return depth;
}
