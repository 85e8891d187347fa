/* Names for the bytes and bit fields of x86-64 machine code. */
#ifndef ZS_ENGINE_RECOMPILE_ENCODING_H
#define ZS_ENGINE_RECOMPILE_ENCODING_H

#include <stdint.h>

enum {
    PREFIX_ES = 0x26,
    PREFIX_CS = 0x2e,
    PREFIX_SS = 0x36,
    PREFIX_DS = 0x3e,
    PREFIX_REX = 0x40,
    PREFIX_EVEX = 0x62,
    PREFIX_FS = 0x64,
    PREFIX_GS = 0x65,
    PREFIX_OPERAND_SIZE = 0x66,
    PREFIX_ADDRESS_SIZE = 0x67,
    PREFIX_XOP = 0x8f,
    PREFIX_VEX3 = 0xc4,
    PREFIX_LOCK = 0xf0,
    PREFIX_REPNE = 0xf2,
    PREFIX_REP = 0xf3,
};

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8, REX_BITS = 15 };

/* The byte after a VEX3, XOP or EVEX prefix. An XOP map number tells it from a pop. */
enum { VEX_NOT_B = 0x20, VEX_MAP = 0x1f, XOP_FIRST_MAP = 8 };

enum {
    OP_ADD_TO_AL = 0x04,
    OP_ESCAPE = 0x0f,
    OP_COMPARE = 0x3b,
    OP_PUSH = 0x50,
    OP_POP = 0x58,
    OP_PUSH_CONSTANT = 0x68,
    OP_SHORT_JUMP_IF = 0x70,
    OP_ARITHMETIC_BYTE = 0x80,
    OP_ARITHMETIC_32 = 0x81,
    OP_ARITHMETIC_8 = 0x83,
    OP_STORE = 0x89,
    OP_LOAD = 0x8b,
    OP_LEA = 0x8d,
    OP_POP_MEMORY = 0x8f,
    OP_NOP = 0x90,
    OP_SAHF = 0x9e,
    OP_LAHF = 0x9f,
    OP_CONSTANT = 0xb8,
    OP_RETURN_AND_POP = 0xc2,
    OP_RETURN = 0xc3,
    OP_STORE_BYTE_CONSTANT = 0xc6,
    OP_STORE_CONSTANT = 0xc7,
    OP_LOOP_WHILE_UNEQUAL = 0xe0,
    OP_LOOP = 0xe2,
    OP_JUMP_IF_RCX_ZERO = 0xe3,
    OP_CALL = 0xe8,
    OP_JUMP = 0xe9,
    OP_SHORT_JUMP = 0xeb,
    OP_UNARY_GROUP = 0xf7,
    OP_INDIRECT_GROUP = 0xff,
    OP_PREFETCH_GROUP = 0x0f0d,
    OP_LONG_NOP = 0x0f1f,
    OP_JUMP_IF = 0x0f80,
    OP_SET_IF_OVERFLOW = 0x0f90,
    OP_BASE_GROUP = 0x0fae,
    OP_MOVZX_BYTE = 0x0fb6,
    OP_MOVZX_HALF = 0x0fb7,
    OP_BSWAP = 0x0fc8,
    CONDITION_BITS = 15,
};

/* Opcode extensions, in the reg field. */
enum {
    ARITHMETIC_ADD = 0,
    ARITHMETIC_SUBTRACT = 5,
    ARITHMETIC_COMPARE = 7,
    UNARY_NOT = 2,
    PREFETCH_FOR_WRITE = 1,
    BASE_READ_FS = 0,
    INDIRECT_JUMP = 4,
    INDIRECT_PUSH = 6
};

enum { MOD_PLAIN, MOD_OFFSET_8, MOD_OFFSET_32, MOD_REGISTER };
enum { RM_SIB = 4, RM_RIP = 5, SIB_NO_INDEX = 4, SIB_NO_BASE = 5 };

/* A SIB byte has the same shape: scale, index, base. */
static inline uint8_t zs_modrm(unsigned mod, unsigned reg, unsigned rm)
{
    return (uint8_t)(mod << 6 | reg % 8 << 3 | rm % 8);
}

static inline unsigned zs_modrm_mod(uint8_t modrm)
{
    return modrm >> 6;
}

static inline unsigned zs_modrm_reg(uint8_t modrm)
{
    return modrm >> 3 & 7U;
}

#endif
