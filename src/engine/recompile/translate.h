/* Turns the program's code into fragments that record which path ran. */
#ifndef ZS_ENGINE_RECOMPILE_TRANSLATE_H
#define ZS_ENGINE_RECOMPILE_TRANSLATE_H

#include "engine/recompile/cache.h"

/* Makes sure that `pc` has a fragment, and with `indirect` that the table leads to it. If it
 * cannot, the result is NULL and `obstacle` says why, to complete "because it ..."; or is NULL too,
 * when the code cannot be fetched or decoded. Without an injector it also fails when it needs an
 * arena. */
const struct zs_target *zs_translate(struct zs_code_cache *cache, uint64_t pc, bool indirect,
                                     struct zs_injector *injector, const char **obstacle);

/* Samples a slot that a thread has filled. */
void zs_translate_sample(struct zs_code_cache *cache, const uint32_t *words, size_t count);
/* Takes some microseconds to translate again what the samples show to be hot. False if they have
 * all been seen to. */
bool zs_translate_hot(struct zs_recompiler *recompiler);

#endif
