/* Names for address ranges, whether they come from an ELF file, kallsyms, a runtime's map of its
 * generated code or a recording. A zeroed table is empty. */
#ifndef ZS_CODE_SYMTAB_H
#define ZS_CODE_SYMTAB_H

#include "code/spans.h"

struct zs_symbol {
    const char *name; /* mangled, with no version suffix */
    uint64_t address, size;
    bool is_ifunc; /* `address` is that of the resolver */
    /* These two count against it among the names of one address. */
    bool is_label, is_local;
    /* `size` is only a bound. Indexing ends it at the next symbol, as for hand-written code, or
     * makes it 0 for a mere label inside a function. */
    bool is_unsized;
    /* Generated code reuses addresses. This says from when the name holds, by any one clock. */
    uint64_t since;
};

struct zs_symtab {
    ZS_VEC(struct zs_symbol) symbols; /* once indexed: by address, each best name first */
    struct zs_spans spans;            /* one for each address, from its first symbol */
    ZS_VEC(char *) blocks;            /* of names */
    char *unused, *block_end;
    size_t indexed;
    bool is_dated; /* some symbol has a `since` */
};

/* Copies the name. False when out of memory. Ends the life of the symbols found so far. */
bool zs_symtab_add(struct zs_symtab *table, const struct zs_symbol *symbol);
/* Call between adding and finding. False when out of memory, and then fewer are found. */
bool zs_symtab_index(struct zs_symtab *table);
void zs_symtab_free(struct zs_symtab *table);

/* The innermost symbol that covers `address`, under its best name, or NULL. Of generated code, the
 * last that was there. */
const struct zs_symbol *zs_symtab_find(const struct zs_symtab *table, uint64_t address);
/* An address up to which either search gives what it gives for this one. */
uint64_t zs_symtab_same_until(const struct zs_symtab *table, uint64_t address);
/* The one that was there at `time`, or else the first that came: a name may be given late. */
const struct zs_symbol *zs_symtab_find_at(const struct zs_symtab *table, uint64_t address,
                                          uint64_t time);
/* That rule, for whether what holds since `a` beats what holds since `b`. */
bool zs_since_suits_better(uint64_t a, uint64_t b, uint64_t time);
/* Visits every name that `address` has ever had. */
void zs_symtab_each_at(const struct zs_symtab *table, uint64_t address,
                       void (*visit)(void *context, const struct zs_symbol *symbol), void *context);
/* The next best name of the same code, or NULL. A linker that folds functions makes these too. */
const struct zs_symbol *zs_symtab_alias(const struct zs_symtab *table,
                                        const struct zs_symbol *symbol);

#endif
