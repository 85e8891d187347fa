/* Where an instruction gets its values, as far as following a pointer needs to know. */
#ifndef ZS_CODE_OPERANDS_H
#define ZS_CODE_OPERANDS_H

#include "code/insn.h"

#define ZS_NO_REGISTER UINT8_MAX
#define ZS_MAX_MEMORY_OPERANDS 2

struct zs_memory_operand {
    uint64_t displacement;
    uint8_t base, index; /* enum zs_gpr, or ZS_NO_REGISTER */
    uint8_t scale;
};

enum zs_movement {
    ZS_MOVES_OTHER,
    ZS_MOVES_LOAD,     /* memory into `to`, or into rip */
    ZS_MOVES_STORE,    /* all of `from` into memory */
    ZS_MOVES_REGISTER, /* `from` into `to` or rip, perhaps with an offset or a mask */
};

struct zs_operands {
    enum zs_movement movement;
    uint8_t from, to; /* enum zs_gpr, or ZS_NO_REGISTER */
    bool in_frame;    /* its memory is at a fixed distance from rsp or rbp */
    struct zs_memory_operand memory[ZS_MAX_MEMORY_OPERANDS];
    size_t memory_count;
};

/* False if the bytes are no instruction. */
bool zs_operands_decode(const uint8_t *bytes, size_t size, struct zs_operands *operands);

#endif
