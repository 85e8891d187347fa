#include "code/allocator.h"

#include <string.h>

#include "base/prefix.h"
#include "base/util.h"

struct known_name {
    const char *name;
    enum zs_probe probe;
};

/* jemalloc, tcmalloc and mimalloc can be built to put these before the usual names. */
static const char *without_vendor(const char *name)
{
    static const char *const vendors[] = {"__libc_", "je_", "_rjem_", "tc_", "mi_"};
    for (size_t i = 0; i < ZS_COUNT(vendors); i++)
        if (zs_starts_with(name, vendors[i]))
            return name + strlen(vendors[i]);
    return name;
}

/* The forms of new and delete differ in what follows the first parameter. A compiler's clone of one
 * may take anything, and placement forms allocate nothing. */
static enum zs_probe probe_of_operator(const char *name)
{
    static const struct known_name operators[] = {{"_Znwm", ZS_PROBE_MALLOC},
                                                  {"_Znam", ZS_PROBE_MALLOC},
                                                  {"_ZdlPv", ZS_PROBE_FREE},
                                                  {"_ZdaPv", ZS_PROBE_FREE}};
    static const char *const further_parameters[] = {"",
                                                     "m",
                                                     "RKSt9nothrow_t",
                                                     "St11align_val_t",
                                                     "mSt11align_val_t",
                                                     "St11align_val_tRKSt9nothrow_t"};
    for (size_t i = 0; i < ZS_COUNT(operators); i++) {
        if (!zs_starts_with(name, operators[i].name))
            continue;
        for (size_t j = 0; j < ZS_COUNT(further_parameters); j++)
            if (strcmp(name + strlen(operators[i].name), further_parameters[j]) == 0)
                return operators[i].probe;
    }
    return ZS_PROBE_NONE;
}

static enum zs_probe probe_of(const char *symbol)
{
    static const struct known_name functions[] = {
        {"malloc", ZS_PROBE_MALLOC},
        {"mallocx", ZS_PROBE_MALLOC},
        {"malloc_aligned", ZS_PROBE_MALLOC},
        {"valloc", ZS_PROBE_MALLOC},
        {"pvalloc", ZS_PROBE_MALLOC},
        {"calloc", ZS_PROBE_CALLOC},
        {"realloc", ZS_PROBE_REALLOC},
        {"rallocx", ZS_PROBE_REALLOC},
        {"reallocarray", ZS_PROBE_REALLOCARRAY},
        {"memalign", ZS_PROBE_MEMALIGN},
        {"aligned_alloc", ZS_PROBE_MEMALIGN},
        {"posix_memalign", ZS_PROBE_POSIX_MEMALIGN},
        {"free", ZS_PROBE_FREE},
        {"cfree", ZS_PROBE_FREE},
        {"free_sized", ZS_PROBE_FREE},
        {"free_aligned_sized", ZS_PROBE_FREE},
        {"dallocx", ZS_PROBE_FREE},
        {"sdallocx", ZS_PROBE_FREE},
        {"runtime.mallocgc", ZS_PROBE_GO_MALLOC},
        {"pthread_spin_unlock", ZS_PROBE_UNLOCK},
    };
    if (zs_starts_with(symbol, "_Z"))
        return probe_of_operator(symbol);
    const char *name = without_vendor(symbol);
    for (size_t i = 0; i < ZS_COUNT(functions); i++)
        if (*name == *functions[i].name && strcmp(name, functions[i].name) == 0)
            return functions[i].probe;
    return ZS_PROBE_NONE;
}

bool zs_name_is_allocator(const char *symbol)
{
    enum zs_probe probe = probe_of(symbol);
    return probe != ZS_PROBE_NONE && probe != ZS_PROBE_UNLOCK;
}

static bool consider(struct zs_allocator *allocator, const struct zs_symbol *symbol)
{
    enum zs_probe probe = probe_of(symbol->name);
    if (probe == ZS_PROBE_NONE || symbol->is_ifunc)
        return true;
    uint64_t *entry = zs_map_insert(&allocator->entries, symbol->address);
    if (!entry)
        return false;
    if (*entry != ZS_PROBE_NONE)
        return true;
    *entry = probe;
    if (probe == ZS_PROBE_POSIX_MEMALIGN) {
        allocator->storing_start = symbol->address;
        allocator->storing_size = symbol->size;
    }
    return true;
}

/* Any name counts, and the best one first: glibc's pthread_spin_unlock is also pthread_spin_init.
 */
bool zs_allocator_find(struct zs_allocator *allocator, struct zs_image *image)
{
    zs_vec_each (symbol, &zs_image_functions(image)->symbols)
        if (!consider(allocator, symbol))
            return false;
    return true;
}

void zs_allocator_free(struct zs_allocator *allocator)
{
    zs_map_free(&allocator->entries);
}

enum zs_probe zs_allocator_probe(const struct zs_allocator *allocator, uint64_t bias,
                                 const struct zs_insn *insn)
{
    if (allocator->entries.count == 0)
        return ZS_PROBE_NONE;
    uint64_t address = insn->address - bias;
    const uint64_t *entry = zs_map_find(&allocator->entries, address);
    if (entry)
        return (enum zs_probe)(*entry);
    /* After tail calls, any function of the image may be the one that returns the block. */
    if (insn->flow == ZS_FLOW_RETURN)
        return ZS_PROBE_RESULT;
    bool may_store_block = address - allocator->storing_start < allocator->storing_size;
    return may_store_block && (insn->traits & ZS_INSN_STORES) ? ZS_PROBE_STORED : ZS_PROBE_NONE;
}
