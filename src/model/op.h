/* One instruction, reduced to what the pipeline model needs: its class and its dependences. */
#ifndef ZS_MODEL_OP_H
#define ZS_MODEL_OP_H

#include <stdint.h>

#include "model/machine.h"

/* What can carry a dependence. The general registers come first, as in enum zs_gpr. */
enum {
    ZS_REG_VECTOR = 16,
    ZS_REG_MASK = ZS_REG_VECTOR + 32,
    ZS_REG_CARRY =
        ZS_REG_MASK + 8, /* renamed apart, so that inc and adc do not wait on each other */
    ZS_REG_FLAGS,
    ZS_REG_X87,
    ZS_REG_NONE, /* always ready */
    ZS_REG_COUNT,
};

enum zs_op_trait {
    ZS_OP_MEMORY = 1 << 0, /* has a memory operand that it accesses */
    ZS_OP_STACK = 1 << 1,  /* push, pop, call or return */
    ZS_OP_VECTOR = 1 << 2, /* works on vector registers */
    ZS_OP_FUSES = 1 << 3,  /* shares its slot with a conditional branch that follows it */
    ZS_OP_MICROCODE = 1 << 4,
    ZS_OP_NEW_INTEGER = 1 << 5, /* its result takes a physical register */
    ZS_OP_NEW_VECTOR = 1 << 6,
    ZS_OP_COMPLEX_ADDRESS = 1 << 8, /* its index is scaled, or comes with a base and an offset */
    ZS_OP_JOINS_FLAGS = 1 << 9,     /* a select whose condition is made of several flags */
    ZS_OP_STREAMS = 1 << 7,         /* a store that goes past the caches */
};

#define ZS_OP_MAX_REGS 5

struct zs_op {
    uint16_t traits;
    uint16_t mnemonic;     /* Zydis's */
    uint16_t displacement; /* its low bits, unless it is from the instruction pointer */
    uint8_t class;         /* enum zs_class */
    uint8_t width;         /* enum zs_vector_width: of its widest vector register, if it has any */
    uint8_t slots;         /* of dispatch; never 0 */
    uint8_t base, index;   /* of its memory operand */
    uint8_t source_count, result_count;
    uint8_t sources[ZS_OP_MAX_REGS], results[ZS_OP_MAX_REGS];
};

/* What cannot be decoded is of ZS_CLASS_UNKNOWN. */
void zs_op_decode(const uint8_t *bytes, size_t length, struct zs_op *op);
const char *zs_op_mnemonic(uint16_t mnemonic);

static inline struct zs_port_timing zs_op_ports(const struct zs_op *op,
                                                const struct zs_machine *machine)
{
    return machine->ports[op->width];
}

#endif
