/* The implementations of an IFUNC, read from the code of its resolver. */
#include "base/util.h"
#include "code/image_private.h"
#include "code/insn.h"
#include "code/names.h"

static bool is_fixed(const struct zs_image *image)
{
    GElf_Ehdr header;
    return gelf_getehdr(image->elf, &header) && header.e_type == ET_EXEC;
}

void zs_image_match_ifuncs(struct zs_image *image, const char *pattern,
                           void (*visit)(void *context, const struct zs_symbol *symbol),
                           void *context)
{
    zs_vec_each (symbol, &zs_image_functions(image)->symbols)
        if (symbol->is_ifunc && zs_name_matches(pattern, symbol->name))
            visit(context, symbol);
}

size_t zs_image_each_implementation(struct zs_image *image, const struct zs_symbol *ifunc,
                                    void (*visit)(void *context, const struct zs_symbol *symbol),
                                    void *context)
{
    const struct zs_symbol *resolver = zs_image_symbol_at(image, ifunc->address);
    size_t size = 0, count = 0;
    const uint8_t *code = zs_image_bytes_at(image, ifunc->address, &size);
    if (!resolver || !code)
        return 0;
    size = ZS_MIN(size, resolver->address + resolver->size - ifunc->address);
    struct zs_insn insn;
    for (size_t at = 0; at < size; at += insn.length) {
        if (zs_insn_decode(code + at, size - at, ifunc->address + at, &insn) != ZS_DECODE_OK)
            break;
        const struct zs_symbol *target =
            insn.traits & ZS_INSN_TAKES_ADDRESS ? zs_image_symbol_at(image, insn.target) : NULL;
        /* In a file that can be loaded anywhere, a constant is an address only by chance. */
        if (!target || target->address != insn.target || target == resolver ||
            (!insn.rip_offset && !is_fixed(image)))
            continue;
        visit(context, target);
        count++;
    }
    return count;
}
