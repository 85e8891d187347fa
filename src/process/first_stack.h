/* What the kernel leaves on the stack of a program that it has just loaded. */
#ifndef ZS_PROCESS_FIRST_STACK_H
#define ZS_PROCESS_FIRST_STACK_H

#include "process/memory.h"

struct zs_first_stack {
    uint64_t pointer;              /* at argc, which the three vectors follow */
    size_t vectors_size;           /* with argc */
    uint64_t strings, strings_end; /* of the arguments and then of the environment */
    uint64_t environment_hash;
};

/* False if it cannot be read. */
bool zs_first_stack_read(struct zs_first_stack *stack, const struct zs_memory *memory,
                         uint64_t pointer);
/* False under `setarch -R`. */
bool zs_first_stack_is_random(pid_t tid);
/* Moves argc and the vectors down to the start of their page, as if ASLR had left a larger gap
 * above them, and updates `pointer`. The caller sets rsp. Frames then lie alike in their pages in
 * every run. */
void zs_first_stack_align(struct zs_first_stack *stack, const struct zs_memory *memory);

#endif
