/* Which timed class stands for an instruction. */
#ifndef ZS_MODEL_CLASSIFY_H
#define ZS_MODEL_CLASSIFY_H

#include <Zydis/Zydis.h>

#include "model/machine.h"

struct zs_operand_kinds {
    bool memory, vector, general; /* among its visible operands; `vector` includes the masks */
};

enum zs_class zs_classify(const ZydisDecodedInstruction *insn, const ZydisDecodedOperand *operands,
                          struct zs_operand_kinds kinds);

#endif
