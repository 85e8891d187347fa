/* Finding a frame's caller, by the call frame information of an ELF file, which elfutils reads.
 * Addresses are those objdump shows, except in registers and on the stack. */
#ifndef ZS_CODE_UNWIND_H
#define ZS_CODE_UNWIND_H

#include "code/dwarf_expression.h"
#include "code/image.h"

enum zs_unwind_result {
    ZS_UNWIND_CALLER,      /* the frame is now the caller's, and its pc a return address */
    ZS_UNWIND_INTERRUPTED, /* it is now the one that a signal interrupted */
    ZS_UNWIND_ROOT,        /* there is no caller */
    ZS_UNWIND_BEYOND_COPY, /* the caller is deeper than the copy goes */
    ZS_UNWIND_LOST,
};

/* How to leave the frame at one address. */
struct zs_unwind_rule;
struct zs_unwind_table;

/* Retains the image. NULL when out of memory. */
struct zs_unwind_table *zs_unwind_table_new(struct zs_image *image);
void zs_unwind_table_delete(struct zs_unwind_table *table);

/* The rule for a frame that is about to run `address`, or that will return to it. It lasts as long
 * as the table. Code that is not described, or a NULL table, gets the rule of a frame pointer. NULL
 * when out of memory. */
const struct zs_unwind_rule *zs_unwind_table_find(struct zs_unwind_table *table, uint64_t address,
                                                  bool is_return);

/* Leaves the frame as it is, unless there is a next one. */
enum zs_unwind_result zs_unwind_step(const struct zs_unwind_rule *rule,
                                     struct zs_unwind_frame *frame);

bool zs_unwind_rule_is_root(const struct zs_unwind_rule *rule);
bool zs_unwind_rule_is_signal(const struct zs_unwind_rule *rule);
/* Whether it takes rbp for a frame pointer, for want of a description. */
bool zs_unwind_rule_is_assumed(const struct zs_unwind_rule *rule);
bool zs_unwind_rule_has_frame_pointer(const struct zs_unwind_rule *rule);
/* Not the opposite: a frame that an expression describes, as a realigned one, may keep rbp too. */
bool zs_unwind_rule_omits_frame_pointer(const struct zs_unwind_rule *rule);
/* Whether no call pushed this return address, so that the byte before it is other code. */
bool zs_unwind_rule_is_planted(const struct zs_unwind_rule *rule);

/* Whether this return address is in a part of Go's runtime that calls on another stack. */
bool zs_unwind_table_changes_stack(struct zs_unwind_table *table, uint64_t address);

/* For a function with a frame pointer: at least how far rsp is below that, after its prologue. */
uint64_t zs_unwind_table_least_frame(struct zs_unwind_table *table, uint64_t address);

/* Whether this return address is in the C library's caller of main or of a thread's function. A
 * walk of frame pointers gets no further, and misses nothing of the program. */
bool zs_unwind_table_is_startup(struct zs_unwind_table *table, uint64_t address);
/* Whether a chain that ends in this function, which may be NULL, is whole by its name alone. */
bool zs_unwind_is_named_as_root(const struct zs_symbol *function);

#endif
