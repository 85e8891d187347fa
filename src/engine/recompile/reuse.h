/* A process that ends leaves its code cache to the next that runs the same program.
 *
 * Each unit of it comes back once the same module is mapped, with the same bytes in every page that
 * was translated. Fragments that span modules, or hold code that can change, are left behind. */
#ifndef ZS_ENGINE_RECOMPILE_REUSE_H
#define ZS_ENGINE_RECOMPILE_REUSE_H

#include "engine/recompile/cache.h"

/* Takes the cache of an address space that has ended, to keep or to free. */
void zs_reuse_keep(struct zs_code_cache *cache);
/* A kept one for `program`, mapped in the space; or NULL. */
struct zs_code_cache *zs_reuse_take(struct zs_recompiler *recompiler, uint64_t program,
                                    struct zs_space *space, struct zs_injector *injector);
/* Brings back the units whose code has been mapped. */
void zs_reuse_restore_units(struct zs_code_cache *cache);
void zs_reuse_end(struct zs_recompiler *recompiler);

#endif
