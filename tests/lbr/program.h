/* Routines in executable memory, and what really ran in them. */
#ifndef ZS_TESTS_LBR_PROGRAM_H
#define ZS_TESTS_LBR_PROGRAM_H

#include "base/vec.h"
#include "code/insn.h"

struct retired {
    struct zs_insn insn;
    uint64_t next;
};

/* A routine takes one argument. Before it lies a helper that it may call. */
struct program {
    uint8_t *memory;
    uint64_t base, size;
    size_t exits; /* of a random one: returns and jumps out */
    long argument;
    ZS_VEC(struct retired) execution; /* of the routine and its helpers */
};

/* Branches, loops, jump tables and calls, steered by the bits of its argument. */
void program_random(struct program *program, uint64_t seed);
void program_from_bytes(struct program *program, const uint8_t *bytes, size_t size);
/* Runs the routine under the trap flag and keeps its execution. */
void program_record(struct program *program, long argument);
/* Of the recording. */
size_t program_taken(const struct program *program);
bool program_calls_system(const struct program *program);
void program_free(struct program *program);

/* Loops of `argument` trips: a plain one, and one with a direct jump in each trip. */
void program_plain_loop(struct program *program);
void program_jump_loop(struct program *program);
/* Takes ten branches of four kinds, its return included. */
void program_ten_branches(struct program *program);

#endif
