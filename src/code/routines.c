#include "code/routines.h"

#include <fnmatch.h>
#include <string.h>

#include "base/util.h"
#include "code/allocator.h"

/* With what glibc puts around the names of its variants, as in __strlen_avx2 and __memcpy_chk. */
#define LIBC(names) "@(@(" names ")|_+(_)?(GI_*(_)|isoc[0-9][0-9]_|libc_)@(" names ")?(_*))"

static const char *const patterns[] = {
    LIBC(
        "?(w|raw)mem@(cpy|pcpy|ccpy|move|set|cmp|cmpeq|chr|rchr|mem)|bcmp|bcopy|?(explicit_)bzero"),
    LIBC("@(str|wcs)?(n)@(len|cpy|cat|cmp|casecmp|dup)|@(stp|wcp)?(n)cpy|strl@(cpy|cat)|?(r)index"),
    LIBC("@(str|wcs)@(chr|rchr|chrnul|spn|cspn|pbrk|str|casestr|coll|xfrm|tok|tok_r|sep)"),
    LIBC("strto@(l|ll|ul|ull|d|f|ld|imax|umax)|ato@(i|l|ll|f)|mbstowcs|wcstombs|getenv"),
    LIBC("?(v)?(f|s|sn|as|d)printf|?(v)sscanf|?(f)puts|fwrite"),
    "_IO_@(puts|fputs|fwrite)",
    "?(_)Py@(Object|Mem)_?(Raw)@(Malloc|Calloc|Realloc|Free)?(.*)",
    "*__@(rust|rdl|rg)_@(alloc|alloc_zeroed|dealloc|realloc)",
    "runtime.@(memmove|memequal|memclrNoHeapPointers|cmpstring|newobject|growslice)",
    "@(memeqbody|cmpbody|indexbytebody)",
    "_ZNSt7__cxx1112basic_string*",
};

bool zs_name_is_routine(const char *symbol)
{
    for (size_t i = 0; i < ZS_COUNT(patterns); i++)
        if (fnmatch(patterns[i], symbol, FNM_EXTMATCH) == 0)
            return true;
    return zs_name_is_allocator(symbol);
}

struct search {
    struct zs_image *image;
    struct zs_map *entries;
    bool out_of_memory;
};

static void add(void *context, const struct zs_symbol *symbol)
{
    struct search *search = context;
    search->out_of_memory |= !zs_map_insert(search->entries, symbol->address);
}

static void consider_ifunc(void *context, const struct zs_symbol *symbol)
{
    struct search *search = context;
    if (zs_name_is_routine(symbol->name))
        zs_image_each_implementation(search->image, symbol, add, search);
}

bool zs_routines_find_variants(struct zs_image *image, struct zs_map *entries)
{
    struct search search = {image, entries, false};
    zs_image_match_ifuncs(image, "*", consider_ifunc, &search);
    return !search.out_of_memory;
}
