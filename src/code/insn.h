/* One x86-64 instruction, reduced to what tracing needs to know about it. */
#ifndef ZS_CODE_INSN_H
#define ZS_CODE_INSN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ZS_INSN_MAX_LENGTH 15

/* How control leaves an instruction. Trace files store these values. */
enum zs_flow {
    ZS_FLOW_NEXT = 0,
    ZS_FLOW_SYSCALL = 1,     /* not a branch: it does not end a block */
    ZS_FLOW_CONDITIONAL = 2, /* jcc, loop, jrcxz */
    ZS_FLOW_JUMP = 3,
    ZS_FLOW_INDIRECT_JUMP = 4,
    ZS_FLOW_CALL = 5,
    ZS_FLOW_INDIRECT_CALL = 6,
    ZS_FLOW_RETURN = 7,
    ZS_FLOW_FAR = 8, /* far jump, call or return; iret; sysenter; int 0x80 */
};

static inline bool zs_flow_is_branch(unsigned flow)
{
    return flow >= ZS_FLOW_CONDITIONAL;
}

static inline bool zs_flow_is_call(unsigned flow)
{
    return flow == ZS_FLOW_CALL || flow == ZS_FLOW_INDIRECT_CALL;
}

enum zs_insn_trait {
    ZS_INSN_REPEATS = 1 << 0,      /* a string instruction with a rep prefix */
    ZS_INSN_USES_GS = 1 << 1,      /* reads or changes the GS segment or its base */
    ZS_INSN_RESETS_FLAGS = 1 << 2, /* sets all six status flags, reads none, and cannot fault */
    ZS_INSN_STORES = 1 << 3,       /* writes memory */
    ZS_INSN_PUSHES_FLAGS = 1 << 4,
    ZS_INSN_POPS_FLAGS = 1 << 5,
    ZS_INSN_TRAPS = 1 << 6,        /* never falls through by itself: ud2, hlt, int3 */
    ZS_INSN_TRANSACTION = 1 << 7,  /* xbegin */
    ZS_INSN_TAKES_ADDRESS = 1 << 8 /* lea or mov that yields the constant `target` */
};

/* General registers, by their number in machine code. */
enum zs_gpr {
    ZS_RAX,
    ZS_RCX,
    ZS_RDX,
    ZS_RBX,
    ZS_RSP,
    ZS_RBP,
    ZS_RSI,
    ZS_RDI,
    ZS_R8,
    ZS_R9,
    ZS_R10,
    ZS_R11,
    ZS_R12,
    ZS_R13,
    ZS_R14,
    ZS_R15,
};

/* What a trace with data addresses captures at an instruction, besides its operands. Trace files
 * store these values. */
enum zs_probe {
    ZS_PROBE_NONE = 0,
    /* The entry of a function that takes the arguments of this one. */
    ZS_PROBE_MALLOC = 1,
    ZS_PROBE_CALLOC = 2,
    ZS_PROBE_REALLOC = 3,
    ZS_PROBE_REALLOCARRAY = 4,
    ZS_PROBE_MEMALIGN = 5,
    ZS_PROBE_POSIX_MEMALIGN = 6,
    ZS_PROBE_FREE = 7,
    ZS_PROBE_GO_MALLOC = 8,

    ZS_PROBE_RESULT = 9,  /* a return, which may be from one of those */
    ZS_PROBE_STORED = 10, /* a store in posix_memalign, which may be of its result */
    ZS_PROBE_UNLOCK = 11, /* the entry of a function that unlocks by a plain store */
};

struct zs_insn {
    uint64_t address;
    uint64_t target; /* of a direct branch, or of a RIP-relative operand */
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    uint8_t length;
    uint16_t traits;        /* enum zs_insn_trait */
    uint16_t gprs_used;     /* bit n: register n is read or written, implicitly too */
    uint16_t gprs_written;  /* bit n: it may change */
    uint16_t gprs_replaced; /* bit n: all of it is overwritten, and none of it read */
    uint8_t flow;           /* enum zs_flow */
    uint8_t rip_offset;     /* where a RIP-relative displacement starts in `bytes`, or 0 */
    uint8_t probe;          /* enum zs_probe; decoding leaves it at none */
};

enum zs_decode { ZS_DECODE_OK, ZS_DECODE_SHORT, ZS_DECODE_INVALID };

/* Decodes the instruction at the start of `bytes`. Allocates nothing and is async-signal-safe. */
enum zs_decode zs_insn_decode(const uint8_t *bytes, size_t size, uint64_t address,
                              struct zs_insn *insn);

/* Which bytes of an instruction matter. All that start with the same `key_length` bytes decode
 * alike, but for their `target`. */
struct zs_insn_form {
    uint8_t key_length;
    uint8_t field_offset, field_size; /* what `target` comes from; the size is 0 if nothing */
    bool is_relative, is_signed;
};

enum zs_decode zs_insn_decode_form(const uint8_t *bytes, size_t size, uint64_t address,
                                   struct zs_insn *insn, struct zs_insn_form *form);
/* Sets the target of an instruction that has its address, bytes and length. */
void zs_insn_set_target(struct zs_insn *insn, struct zs_insn_form form);

static inline bool zs_insn_uses(const struct zs_insn *insn, enum zs_gpr reg)
{
    return insn->gprs_used >> reg & 1;
}

static inline uint64_t zs_insn_end(const struct zs_insn *insn)
{
    return insn->address + insn->length;
}

#endif
