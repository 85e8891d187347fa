#include "analysis/wrappers.h"

#include <string.h>

#include "analysis/source_globs.h"
#include "base/prefix.h"
#include "base/util.h"
#include "code/names.h"

enum zs_wrapping zs_wrapping_of(const char *symbol)
{
    static const char *const libraries[] = {
        "std::",  "__gnu_cxx::", "operator new", "operator delete", "alloc::",     "<alloc::",
        "core::", "<core::",     "<std::",       "<T as alloc::",   "hashbrown::", "__rust_",
        "__rdl_", "__rg_",       "__rustc::",    "runtime.",        "_rt0_",
    };
    static const char *const functions[] = {"mmap",    "mmap64",  "mremap",  "syscall",  "strdup",
                                            "strndup", "xmalloc", "xcalloc", "xrealloc", "xstrdup"};
    for (size_t i = 0; i < ZS_COUNT(functions); i++)
        if (strcmp(symbol + strspn(symbol, "_"), functions[i]) == 0)
            return ZS_WRAPS_ALLOCATOR;
    char *name = zs_name_bare(symbol);
    bool in_library = name && zs_starts_with_any(name, libraries, ZS_COUNT(libraries));
    free(name);
    return in_library ? ZS_WRAPS_ANYTHING : ZS_WRAPS_NOTHING;
}

bool zs_own_frame_at(struct zs_program *program, uint32_t module, uint64_t address,
                     struct zs_source_frame *frame)
{
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count = zs_program_frames_at(program, module, address, frames);
    for (size_t i = 0; i < count; i++) {
        *frame = frames[i];
        /* A template of a local type has no qualified name, but its file tells. */
        bool in_library = frame->file && zs_is_toolchain_file(frame->file);
        if (frame->function && !in_library && zs_wrapping_of(frame->function) == ZS_WRAPS_NOTHING)
            return true;
    }
    *frame = frames[0];
    return false;
}
