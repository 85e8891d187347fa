/* Writes the few x86-64 instructions that translations add. Only the compares change flags. */
#ifndef ZS_ENGINE_RECOMPILE_EMIT_H
#define ZS_ENGINE_RECOMPILE_EMIT_H

#include "code/insn.h"

/* Where the next byte goes: in our view of it, and in the program's. */
struct zs_code {
    uint8_t *at;
    uint64_t address;
};

enum { ZS_NO_GPR = 16, ZS_RIP, ZS_JUMP_LENGTH = 5 };

struct zs_operand {
    int64_t offset; /* with ZS_RIP as the base, the address itself */
    uint8_t base, index;
    uint8_t shift; /* of the index */
    bool in_block; /* relative to the GS base */
};

static inline struct zs_operand zs_at(unsigned base, int64_t offset)
{
    return (struct zs_operand){.offset = offset, .base = (uint8_t)base, .index = ZS_NO_GPR};
}

static inline struct zs_operand zs_sum(unsigned base, unsigned index)
{
    return (struct zs_operand){.base = (uint8_t)base, .index = (uint8_t)index};
}

static inline struct zs_operand zs_block(int64_t field)
{
    return (struct zs_operand){
        .offset = field, .base = ZS_NO_GPR, .index = ZS_NO_GPR, .in_block = true};
}

/* Element `index` of an array of addresses that starts at `array`, which has no index itself. */
static inline struct zs_operand zs_element(struct zs_operand array, unsigned index)
{
    array.index = (uint8_t)index;
    array.shift = 3;
    return array;
}

/* Whether a 32-bit displacement in code near `from` can name `to`. */
static inline bool zs_reaches(uint64_t from, uint64_t to)
{
    enum { MARGIN = 1 << 20 };
    int64_t distance = (int64_t)(to - from);
    return distance < INT32_MAX - MARGIN && distance > INT32_MIN + MARGIN;
}

void zs_emit_bytes(struct zs_code *code, const void *bytes, size_t size);
void zs_emit_nops(struct zs_code *code, size_t size);

/* `size` is 1, 2, 4 or 8 bytes, and the value is zero-extended. */
void zs_emit_load(struct zs_code *code, unsigned reg, struct zs_operand from, size_t size);
void zs_emit_store(struct zs_code *code, struct zs_operand to, unsigned reg);
void zs_emit_store_word(struct zs_code *code, struct zs_operand to, uint32_t value);
void zs_emit_store_byte(struct zs_code *code, struct zs_operand to, uint8_t value);
/* The instruction ends with the value in 32 bits, its distance in 32, or the value in 64. */
enum zs_constant_form { ZS_CONSTANT_NARROW, ZS_CONSTANT_RELATIVE, ZS_CONSTANT_WIDE };
enum zs_constant_form zs_emit_constant(struct zs_code *code, unsigned reg, uint64_t value);
void zs_emit_lea(struct zs_code *code, unsigned reg, struct zs_operand address);
/* Loads an address in the arena. Returns the field, to be aimed as a branch is. */
struct zs_code zs_emit_code_address(struct zs_code *code, unsigned reg);
/* Adds a small constant, in an instruction as long as a jump. */
void zs_emit_patchable_add(struct zs_code *code, unsigned reg, int8_t amount);
void zs_emit_low_byte(struct zs_code *code, unsigned to, unsigned from);
/* Replaces only the low 16 bits of `to`. */
void zs_emit_merge_low_half(struct zs_code *code, unsigned to, unsigned from);
void zs_emit_byte_swap(struct zs_code *code, unsigned reg);
void zs_emit_not(struct zs_code *code, unsigned reg);
void zs_emit_read_fs_base(struct zs_code *code, unsigned reg);
void zs_emit_prefetch_for_write(struct zs_code *code, struct zs_operand line);
void zs_emit_compare(struct zs_code *code, unsigned reg, struct zs_operand with);
/* `size` is 1, 2 or 4 bytes. */
void zs_emit_compare_constant(struct zs_code *code, struct zs_operand with, uint32_t value,
                              size_t size);
/* The status flags, to and from ax. The second changes al from 0 or 1 to one of these. */
enum { ZS_RESTORED_NO_OVERFLOW = 0x7f, ZS_RESTORED_OVERFLOW };
void zs_emit_save_flags(struct zs_code *code);
void zs_emit_restore_flags(struct zs_code *code);

void zs_emit_push(struct zs_code *code, struct zs_operand from);
void zs_emit_push_register(struct zs_code *code, unsigned reg);
/* False, with nothing written, if the value is too wide. */
bool zs_emit_push_constant(struct zs_code *code, uint64_t value);
void zs_emit_pop(struct zs_code *code, struct zs_operand to);
void zs_emit_pop_register(struct zs_code *code, unsigned reg);
void zs_emit_return(struct zs_code *code);
void zs_emit_jump_through(struct zs_code *code, struct zs_operand pointer);

/* The low four bits of a jcc opcode; the lowest of them negates. The last two are jmp and call. */
enum zs_condition { ZS_IF_NOT_BELOW = 3, ZS_IF_UNEQUAL = 5, ZS_ALWAYS = 16, ZS_CALLING };

/* Each branch returns its displacement field, to be aimed later. That of zs_emit_branch() lies
 * within 16 aligned bytes, so that it can be changed while it runs. */
struct zs_code zs_emit_branch(struct zs_code *code, unsigned condition);
/* A nop with a jump inside it, at `*jump`. It takes a short branch further, and costs the way past
 * it no taken branch. It cannot be changed while it runs. */
struct zs_code zs_emit_hidden_jump(struct zs_code *code, uint64_t *jump);
struct zs_code zs_emit_loop(struct zs_code *code);
struct zs_code zs_emit_short_jump(struct zs_code *code);
struct zs_code zs_emit_short_branch(struct zs_code *code, unsigned condition);
struct zs_code zs_emit_jump_if_rcx_zero(struct zs_code *code);
void zs_aim(struct zs_code field, uint64_t to);
void zs_aim_short(struct zs_code field, uint64_t to);

/* Turns the instruction at `code`, which may be running, into a jump to `to`, and returns the
 * field. zs_emit_patch_room() must have gone before that instruction. */
struct zs_code zs_patch_jump(struct zs_code code, uint64_t to);
void zs_emit_patch_room(struct zs_code *code);

#endif
