/* Data accesses of a run of instructions.
 *
 * A plan names the few register values to capture while the run executes, and holds a recipe for
 * each access that turns those values into an address. A register that is unchanged, or moved by a
 * constant, is captured once.
 *
 * A plan also reads the time stamp counter around instructions that synchronise, and captures the
 * arguments and results of allocators, and the masks of floating-point arithmetic. Those recipes
 * yield no access. */
#ifndef ZS_CODE_ACCESS_H
#define ZS_CODE_ACCESS_H

#include "code/insn.h"

enum zs_capture_kind {
    ZS_CAPTURE_GPR,     /* one value */
    ZS_CAPTURE_FS_BASE, /* one value */
    ZS_CAPTURE_MASK,    /* k0 to k7: one value, of which the low `mask_bits` count */
    ZS_CAPTURE_VECTOR,  /* xmm, ymm or zmm: 2, 4 or 8 values */
    ZS_CAPTURE_GS_BASE, /* one value; only for an instruction with ZS_INSN_USES_GS */
    ZS_CAPTURE_CLOCK,   /* one value: the time stamp counter */
};

struct zs_capture {
    uint8_t insn;      /* index in the run */
    uint8_t kind;      /* enum zs_capture_kind */
    uint8_t reg;       /* the register's number within its kind */
    uint8_t values;    /* how many 64-bit values it yields */
    uint8_t mask_bits; /* 16, or 64 where the instruction itself needs AVX512BW */
    bool after;        /* taken after the instruction; at most one: the clock, or a rep's pointer */
};

/* How a recipe yields accesses. Trace files store these values. */
enum zs_recipe_kind {
    ZS_RECIPE_PLAIN = 0,
    ZS_RECIPE_REPEATED = 1,   /* `extra` and the value after it: a pointer before and after `rep` */
    ZS_RECIPE_MASKED = 2,     /* the elements that the mask in `extra` selects */
    ZS_RECIPE_COMPRESSED = 3, /* as many elements from the start as that mask selects */
    ZS_RECIPE_BROADCAST = 4,  /* element n % period, for each lane n that it selects */
    ZS_RECIPE_GATHER = 5,     /* `index` starts a vector; `extra` is the mask */
    ZS_RECIPE_BIT = 6,        /* `extra` is a signed offset in bits */
    ZS_RECIPE_TABLE = 7,      /* the low byte of `index` counts, as in xlat */
    ZS_RECIPE_LINE = 8,       /* the aligned `size` bytes around the address */
    ZS_RECIPE_STATE = 9,      /* xsave: `extra` requests components, of those enabled in `size` */
    /* No access. A stamp after its instruction is lost if it is below the one before that. */
    ZS_RECIPE_STAMP_BEFORE = 10, /* `base` is the clock */
    ZS_RECIPE_STAMP_AFTER = 11,
    ZS_RECIPE_ENTRY = 12,  /* `period` is an enum zs_probe; `base` starts rsp and the arguments */
    ZS_RECIPE_RESULT = 13, /* `base` is what the instruction returns or stores */
    ZS_RECIPE_LANES = 14,  /* `base` is the mask of floating-point arithmetic */
};

/* Where xsave puts the components after AVX, in the `period` of ZS_RECIPE_STATE. */
enum zs_state_layout { ZS_STATE_COMPACTED, ZS_STATE_STANDARD, ZS_STATE_STANDARD_WITHOUT_MPX };

enum zs_recipe_flag {
    ZS_RECIPE_READS = 1 << 0,
    ZS_RECIPE_WRITES = 1 << 1,
    ZS_RECIPE_ADDRESS_32 = 1 << 2,   /* the sum wraps at 32 bits, before the segment is added */
    ZS_RECIPE_SIGN_MASK = 1 << 3,    /* the mask is the top bit of each element of a vector */
    ZS_RECIPE_WIDE_INDICES = 1 << 4, /* a gather's indices have 64 bits, not 32 */
    ZS_RECIPE_IN_MODULE = 1 << 5,    /* the address moves with the instruction's module */
};

#define ZS_NO_VALUE UINT16_MAX

/* One memory operand, at segment + base + index * scale + displacement. `base`, `index`, `segment`
 * and `extra` number the run's captured values from 0, or are ZS_NO_VALUE. */
struct zs_recipe {
    uint64_t displacement;
    uint16_t base, index, segment, extra;
    uint16_t size; /* of the access, or of each element */
    uint8_t lanes; /* elements that a mask covers */
    uint8_t scale;
    uint8_t insn;   /* index in the run */
    uint8_t kind;   /* enum zs_recipe_kind */
    uint8_t flags;  /* enum zs_recipe_flag */
    uint8_t period; /* of ZS_RECIPE_BROADCAST; or an enum zs_state_layout, or an enum zs_probe */
};

/* The values of a ZS_RECIPE_ENTRY. */
enum { ZS_ENTRY_SP, ZS_ENTRY_ARGUMENTS, ZS_ENTRY_VALUES = ZS_ENTRY_ARGUMENTS + 3 };

static inline bool zs_recipe_is_access(const struct zs_recipe *recipe)
{
    return recipe->kind < ZS_RECIPE_STAMP_BEFORE;
}

#define ZS_PLAN_MAX_INSNS 64
#define ZS_PLAN_MAX_CAPTURES (ZS_PLAN_MAX_INSNS * 10)
#define ZS_INSN_MAX_RECIPES 5
#define ZS_INSN_MAX_VALUES 16

struct zs_access_plan {
    struct zs_capture captures[ZS_PLAN_MAX_CAPTURES]; /* in the order in which they are taken */
    size_t capture_count;
    struct zs_recipe recipes[ZS_PLAN_MAX_INSNS * ZS_INSN_MAX_RECIPES]; /* in order of instruction */
    size_t recipe_count;
    uint16_t values_through[ZS_PLAN_MAX_INSNS]; /* by index: values captured up to and with it */
    size_t insn_count;
};

/* `insns` are in execution order, and may repeat. The plan of a prefix is a prefix of the plan. */
void zs_access_plan_build(const struct zs_insn *insns, size_t count, struct zs_access_plan *plan);
/* The plan that captures for each instruction what its own plan alone would. */
void zs_access_plan_build_unshared(const struct zs_insn *insns, size_t count,
                                   struct zs_access_plan *plan);

/* Adjacent elements of a masked operand are one access, as is all that a `rep` passes over through
 * one pointer. Each element of a gather or scatter is an access of its own. */
struct zs_access {
    uint64_t address, size; /* `address` is the lowest, also for a `rep` that runs downwards */
    bool reads, writes;
};

/* For one instruction: every other byte of a zmm register. */
#define ZS_ACCESS_MAX 32

static inline uint64_t zs_value_or_zero(const uint64_t *values, uint16_t number)
{
    return number == ZS_NO_VALUE ? 0 : values[number];
}

/* At `offset` from the recipe's address without its index. */
static inline struct zs_access zs_access_at(const struct zs_recipe *recipe, const uint64_t *values,
                                            uint64_t offset, uint64_t size)
{
    uint64_t address = zs_value_or_zero(values, recipe->base) + recipe->displacement + offset;
    if (recipe->flags & ZS_RECIPE_ADDRESS_32)
        address = (uint32_t)address;
    return (struct zs_access){.address = address + zs_value_or_zero(values, recipe->segment),
                              .size = size,
                              .reads = recipe->flags & ZS_RECIPE_READS,
                              .writes = recipe->flags & ZS_RECIPE_WRITES};
}

/* That of a ZS_RECIPE_PLAIN. */
static inline struct zs_access zs_plain_access(const struct zs_recipe *recipe,
                                               const uint64_t *values)
{
    return zs_access_at(recipe, values, zs_value_or_zero(values, recipe->index) * recipe->scale,
                        recipe->size);
}

/* Whether a recipe from a file makes sense, and uses only the first `value_count` values. */
bool zs_recipe_is_valid(const struct zs_recipe *recipe, size_t value_count);
/* Returns how many accesses it wrote: at most one, unless the recipe has lanes. */
size_t zs_recipe_evaluate(const struct zs_recipe *recipe, const uint64_t *values,
                          struct zs_access *accesses);

#endif
