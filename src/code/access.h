/* Data accesses of a run of instructions.
 *
 * A plan names the few register values to capture while the run executes, and holds a recipe for
 * each access that turns those values into an address. A register that is unchanged, or moved by a
 * constant, is captured once. */
#ifndef ZS_CODE_ACCESS_H
#define ZS_CODE_ACCESS_H

#include "code/insn.h"

enum zs_capture_kind {
    ZS_CAPTURE_GPR,     /* one value */
    ZS_CAPTURE_FS_BASE, /* one value */
    ZS_CAPTURE_MASK,    /* k0 to k7: one value, of which the low `mask_bits` count */
    ZS_CAPTURE_VECTOR,  /* xmm, ymm or zmm: 2, 4 or 8 values */
};

struct zs_capture {
    uint8_t insn;      /* index in the run */
    uint8_t kind;      /* enum zs_capture_kind */
    uint8_t reg;       /* the register's number within its kind */
    uint8_t values;    /* how many 64-bit values it yields */
    uint8_t mask_bits; /* 16, or 64 where the instruction itself needs AVX512BW */
    bool after;        /* taken after the instruction; at most one, of rsi or rdi, for `rep` */
};

#define ZS_PLAN_MAX_INSNS 64
#define ZS_PLAN_MAX_CAPTURES (ZS_PLAN_MAX_INSNS * 6)

struct zs_access_plan {
    struct zs_capture captures[ZS_PLAN_MAX_CAPTURES]; /* in the order in which they are taken */
    size_t capture_count;
};

/* `insns` are in execution order, and may repeat. The plan of a prefix is a prefix of the plan. */
void zs_access_plan_build(const struct zs_insn *insns, size_t count, struct zs_access_plan *plan);

struct zs_access {
    uint64_t address, size;
    bool reads, writes;
};

#endif
