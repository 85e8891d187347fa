/* Function names as people write and read them. */
#ifndef ZS_CODE_NAMES_H
#define ZS_CODE_NAMES_H

#include "base/near.h"

/* These three return text for the caller to free, or NULL when out of memory. */

/* A C++ or Rust symbol as source code, with its parameters; any other name as it is. */
char *zs_name_demangle(const char *symbol);
/* Shortens a long demangled name: its template arguments become <...>, then its parameters. */
char *zs_name_fold(const char *demangled);
/* The qualified name alone: no return type, template arguments, parameters or clone suffix, and for
 * generated code no tag or source file. */
char *zs_name_bare(const char *symbol);

/* Removes, in place, what tells a runtime's compilations of one function apart. Returns the rest.
 */
char *zs_name_drop_tier(char *name);

/* Whether `pattern`, as --function takes it, names `symbol` or what `symbol` is a clone or part of.
 * It may be mangled, demangled with or without parameters and template arguments, or a glob. */
bool zs_name_matches(const char *pattern, const char *symbol);

/* Offers the bare name of `symbol` as a near match. */
void zs_name_offer(struct zs_near *near, const char *symbol);

/* A part of a function that the compiler moved out of line: .cold, or clang's .__part.N and .eh. */
bool zs_name_is_cold_part(const char *symbol);
/* How much of the name of such a part is that of its function; of any other name, all. */
size_t zs_name_length_of_whole(const char *symbol);
bool zs_name_is_plt_stub(const char *symbol);
/* The name that code/image.h makes up for a function that has none. */
bool zs_name_is_made_up(const char *symbol);

/* Whether `symbol` is `name`, with or without the suffix that Go gives a function in assembly. */
bool zs_name_is(const char *symbol, const char *name);

#endif
