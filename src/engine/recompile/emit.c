#include "engine/recompile/emit.h"

#include <string.h>

#include "base/util.h"
#include "engine/recompile/encoding.h"

/* Processors fetch, and store without tearing, within aligned blocks of this size. */
enum { FETCH_BLOCK = 16 };

/* The size of an instruction's operands, where that needs a prefix. */
enum width { NATURAL, HALF, BYTE_REGISTER, WIDE };

void zs_emit_bytes(struct zs_code *restrict code, const void *bytes, size_t size)
{
    memcpy(code->at, bytes, size);
    code->at += size;
    code->address += size;
}

/* These are inlined, so that most of their choices are made when compiling. */
#define ENCODER static inline __attribute__((always_inline))

ENCODER void put_byte(struct zs_code *restrict code, unsigned value)
{
    *code->at++ = (uint8_t)value;
    code->address++;
}

ENCODER void put_word(struct zs_code *restrict code, uint32_t value)
{
    zs_emit_bytes(code, &value, sizeof value);
}

static bool is_high(unsigned reg)
{
    return reg >= ZS_R8 && reg <= ZS_R15;
}

ENCODER void put_opcode(struct zs_code *restrict code, enum width width, unsigned opcode,
                        unsigned reg, unsigned index, unsigned base)
{
    unsigned rex = (width == WIDE ? REX_W : 0U) | (is_high(reg) ? REX_R : 0U) |
                   (is_high(index) ? REX_X : 0U) | (is_high(base) ? REX_B : 0U);
    if (width == HALF)
        put_byte(code, PREFIX_OPERAND_SIZE);
    if (rex || (width == BYTE_REGISTER && base >= ZS_RSP))
        put_byte(code, PREFIX_REX | rex);
    if (opcode > UINT8_MAX)
        put_byte(code, opcode >> 8);
    put_byte(code, opcode);
}

/* `reg` is a register or the opcode's extension. ZS_RIP counts from the end of this. */
ENCODER void put_memory(struct zs_code *restrict code, enum width width, unsigned opcode,
                        unsigned reg, struct zs_operand operand)
{
    if (operand.in_block)
        put_byte(code, PREFIX_GS);
    put_opcode(code, width, opcode, reg, operand.index, operand.base);
    if (operand.base == ZS_RIP) {
        put_byte(code, zs_modrm(MOD_PLAIN, reg, RM_RIP));
        put_word(code, (uint32_t)((uint64_t)operand.offset - (code->address + sizeof(uint32_t))));
        return;
    }
    bool absolute = operand.base == ZS_NO_GPR;
    unsigned mod = absolute || (operand.offset == 0 && operand.base % 8 != RM_RIP) ? MOD_PLAIN
                   : operand.offset == (int8_t)operand.offset                      ? MOD_OFFSET_8
                                                                                   : MOD_OFFSET_32;
    bool needs_sib = absolute || operand.index != ZS_NO_GPR || operand.base % 8 == RM_SIB;
    put_byte(code, zs_modrm(mod, reg, needs_sib ? RM_SIB : operand.base));
    if (needs_sib)
        put_byte(code,
                 zs_modrm(operand.shift, operand.index == ZS_NO_GPR ? SIB_NO_INDEX : operand.index,
                          absolute ? SIB_NO_BASE : operand.base));
    if (mod == MOD_OFFSET_8)
        put_byte(code, (unsigned)operand.offset);
    else if (mod == MOD_OFFSET_32 || absolute)
        put_word(code, (uint32_t)operand.offset);
}

ENCODER void put_registers(struct zs_code *restrict code, enum width width, unsigned opcode,
                           unsigned reg, unsigned rm)
{
    put_opcode(code, width, opcode, reg, ZS_NO_GPR, rm);
    put_byte(code, zs_modrm(MOD_REGISTER, reg, rm));
}

/* The register is in the opcode's low bits. */
ENCODER void put_short_form(struct zs_code *restrict code, enum width width, unsigned opcode,
                            unsigned reg)
{
    put_opcode(code, width, opcode + reg % 8, ZS_NO_GPR, ZS_NO_GPR, reg);
}

void zs_emit_nops(struct zs_code *restrict code, size_t size)
{
    enum { LONGEST = 4 };
    for (; size > 0; size -= ZS_MIN(size, (size_t)LONGEST)) {
        for (size_t i = 1; i < ZS_MIN(size, (size_t)LONGEST); i++)
            put_byte(code, PREFIX_OPERAND_SIZE);
        put_byte(code, OP_NOP);
    }
}

void zs_emit_load(struct zs_code *restrict code, unsigned reg, struct zs_operand from, size_t size)
{
    unsigned opcode = size == 1 ? OP_MOVZX_BYTE : size == 2 ? OP_MOVZX_HALF : OP_LOAD;
    put_memory(code, size == sizeof(uint64_t) ? WIDE : NATURAL, opcode, reg, from);
}

void zs_emit_store(struct zs_code *restrict code, struct zs_operand to, unsigned reg)
{
    put_memory(code, WIDE, OP_STORE, reg, to);
}

void zs_emit_store_word(struct zs_code *restrict code, struct zs_operand to, uint32_t value)
{
    put_memory(code, NATURAL, OP_STORE_CONSTANT, 0, to);
    put_word(code, value);
}

void zs_emit_store_byte(struct zs_code *restrict code, struct zs_operand to, uint8_t value)
{
    put_memory(code, NATURAL, OP_STORE_BYTE_CONSTANT, 0, to);
    put_byte(code, value);
}

static bool fits_signed_word(uint64_t value)
{
    return (int64_t)value == (int32_t)value;
}

enum zs_constant_form zs_emit_constant(struct zs_code *restrict code, unsigned reg, uint64_t value)
{
    if (value <= UINT32_MAX) {
        put_short_form(code, NATURAL, OP_CONSTANT, reg);
        put_word(code, (uint32_t)value);
        return ZS_CONSTANT_NARROW;
    }
    if (fits_signed_word(value)) {
        put_registers(code, WIDE, OP_STORE_CONSTANT, 0, reg);
        put_word(code, (uint32_t)value);
        return ZS_CONSTANT_NARROW;
    }
    if (zs_reaches(code->address, value)) {
        put_memory(code, WIDE, OP_LEA, reg, zs_at(ZS_RIP, (int64_t)value));
        return ZS_CONSTANT_RELATIVE;
    }
    put_short_form(code, WIDE, OP_CONSTANT, reg);
    zs_emit_bytes(code, &value, sizeof value);
    return ZS_CONSTANT_WIDE;
}

void zs_emit_lea(struct zs_code *restrict code, unsigned reg, struct zs_operand address)
{
    put_memory(code, WIDE, OP_LEA, reg, address);
}

struct zs_code zs_emit_code_address(struct zs_code *restrict code, unsigned reg)
{
    zs_emit_lea(code, reg, zs_at(ZS_RIP, (int64_t)code->address));
    return (struct zs_code){code->at - sizeof(uint32_t), code->address - sizeof(uint32_t)};
}

void zs_emit_patchable_add(struct zs_code *restrict code, unsigned reg, int8_t amount)
{
    put_opcode(code, WIDE, OP_LEA, reg, ZS_NO_GPR, reg);
    put_byte(code, zs_modrm(MOD_OFFSET_8, reg, RM_SIB));
    put_byte(code, zs_modrm(0, SIB_NO_INDEX, reg));
    put_byte(code, (uint8_t)amount);
}

void zs_emit_low_byte(struct zs_code *restrict code, unsigned to, unsigned from)
{
    put_registers(code, BYTE_REGISTER, OP_MOVZX_BYTE, to, from);
}

void zs_emit_merge_low_half(struct zs_code *restrict code, unsigned to, unsigned from)
{
    put_registers(code, HALF, OP_LOAD, to, from);
}

void zs_emit_byte_swap(struct zs_code *restrict code, unsigned reg)
{
    put_short_form(code, WIDE, OP_BSWAP, reg);
}

void zs_emit_not(struct zs_code *restrict code, unsigned reg)
{
    put_registers(code, WIDE, OP_UNARY_GROUP, UNARY_NOT, reg);
}

void zs_emit_read_fs_base(struct zs_code *restrict code, unsigned reg)
{
    put_byte(code, PREFIX_REP);
    put_registers(code, WIDE, OP_BASE_GROUP, BASE_READ_FS, reg);
}

void zs_emit_prefetch_for_write(struct zs_code *restrict code, struct zs_operand line)
{
    put_memory(code, NATURAL, OP_PREFETCH_GROUP, PREFETCH_FOR_WRITE, line);
}

void zs_emit_compare(struct zs_code *restrict code, unsigned reg, struct zs_operand with)
{
    put_memory(code, WIDE, OP_COMPARE, reg, with);
}

void zs_emit_compare_constant(struct zs_code *restrict code, struct zs_operand with, uint32_t value,
                              size_t size)
{
    if (with.base == ZS_RIP)
        with.offset -= (int64_t)size;
    put_memory(code, size == sizeof(uint16_t) ? HALF : NATURAL,
               size == 1 ? OP_ARITHMETIC_BYTE : OP_ARITHMETIC_32, ARITHMETIC_COMPARE, with);
    zs_emit_bytes(code, &value, size);
}

void zs_emit_save_flags(struct zs_code *restrict code)
{
    put_byte(code, OP_LAHF);
    put_registers(code, NATURAL, OP_SET_IF_OVERFLOW, 0, ZS_RAX);
}

void zs_emit_restore_flags(struct zs_code *restrict code)
{
    put_byte(code, OP_ADD_TO_AL);
    put_byte(code, ZS_RESTORED_NO_OVERFLOW);
    put_byte(code, OP_SAHF);
}

void zs_emit_push(struct zs_code *restrict code, struct zs_operand from)
{
    put_memory(code, NATURAL, OP_INDIRECT_GROUP, INDIRECT_PUSH, from);
}

void zs_emit_push_register(struct zs_code *restrict code, unsigned reg)
{
    put_short_form(code, NATURAL, OP_PUSH, reg);
}

bool zs_emit_push_constant(struct zs_code *restrict code, uint64_t value)
{
    if (!fits_signed_word(value))
        return false;
    put_byte(code, OP_PUSH_CONSTANT);
    put_word(code, (uint32_t)value);
    return true;
}

void zs_emit_pop(struct zs_code *restrict code, struct zs_operand to)
{
    put_memory(code, NATURAL, OP_POP_MEMORY, 0, to);
}

void zs_emit_pop_register(struct zs_code *restrict code, unsigned reg)
{
    put_short_form(code, NATURAL, OP_POP, reg);
}

void zs_emit_return(struct zs_code *restrict code)
{
    put_byte(code, OP_RETURN);
}

void zs_emit_jump_through(struct zs_code *restrict code, struct zs_operand pointer)
{
    put_memory(code, NATURAL, OP_INDIRECT_GROUP, INDIRECT_JUMP, pointer);
}

ENCODER struct zs_code put_branch(struct zs_code *restrict code, unsigned opcode, size_t field_size)
{
    put_opcode(code, NATURAL, opcode, ZS_NO_GPR, ZS_NO_GPR, ZS_NO_GPR);
    struct zs_code field = *code;
    zs_emit_bytes(code, &(uint32_t){0}, field_size);
    return field;
}

struct zs_code zs_emit_branch(struct zs_code *restrict code, unsigned condition)
{
    size_t opcode_size = condition >= ZS_ALWAYS ? 1 : 2;
    /* Padding with a prefix that means nothing here costs no operation, unlike a nop. */
    while ((code->address + opcode_size) % FETCH_BLOCK > FETCH_BLOCK - sizeof(uint32_t))
        put_byte(code, PREFIX_CS);
    return put_branch(code,
                      condition == ZS_CALLING  ? OP_CALL
                      : condition == ZS_ALWAYS ? OP_JUMP
                                               : OP_JUMP_IF + condition,
                      sizeof(uint32_t));
}

struct zs_code zs_emit_hidden_jump(struct zs_code *restrict code, uint64_t *jump)
{
    /* The jump's opcode is the nop's SIB byte, and its field is the nop's offset. */
    put_opcode(code, NATURAL, OP_LONG_NOP, ZS_NO_GPR, ZS_NO_GPR, ZS_NO_GPR);
    put_byte(code, zs_modrm(MOD_OFFSET_32, 0, RM_SIB));
    *jump = code->address;
    return put_branch(code, OP_JUMP, sizeof(uint32_t));
}

struct zs_code zs_emit_loop(struct zs_code *restrict code)
{
    return put_branch(code, OP_LOOP, 1);
}

struct zs_code zs_emit_short_jump(struct zs_code *restrict code)
{
    return put_branch(code, OP_SHORT_JUMP, 1);
}

struct zs_code zs_emit_short_branch(struct zs_code *restrict code, unsigned condition)
{
    return put_branch(code, OP_SHORT_JUMP_IF + condition, 1);
}

struct zs_code zs_emit_jump_if_rcx_zero(struct zs_code *restrict code)
{
    return put_branch(code, OP_JUMP_IF_RCX_ZERO, 1);
}

typedef volatile uint32_t __attribute__((aligned(1), may_alias)) live_word;
typedef volatile uint64_t __attribute__((aligned(1), may_alias)) live_pair;

void zs_aim(struct zs_code field, uint64_t to)
{
    __atomic_thread_fence(__ATOMIC_RELEASE);
    *(live_word *)field.at = (uint32_t)(to - (field.address + sizeof(uint32_t)));
}

void zs_aim_short(struct zs_code field, uint64_t to)
{
    *field.at = (uint8_t)(to - (field.address + 1));
}

void zs_emit_patch_room(struct zs_code *restrict code)
{
    size_t left = FETCH_BLOCK - code->address % FETCH_BLOCK;
    if (left < ZS_JUMP_LENGTH)
        zs_emit_nops(code, left);
}

struct zs_code zs_patch_jump(struct zs_code code, uint64_t to)
{
    uint8_t bytes[sizeof(uint64_t)];
    size_t position = code.address % FETCH_BLOCK;
    size_t lead =
        position > FETCH_BLOCK - sizeof bytes ? position - (FETCH_BLOCK - sizeof bytes) : 0;
    memcpy(bytes, code.at - lead, sizeof bytes);
    struct zs_code copy = {bytes + lead, code.address};
    zs_aim(put_branch(&copy, OP_JUMP, sizeof(uint32_t)), to);
    uint64_t patched;
    memcpy(&patched, bytes, sizeof patched);
    *(live_pair *)(code.at - lead) = patched;
    return (struct zs_code){code.at + 1, code.address + 1};
}
