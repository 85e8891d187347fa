/* The one module that a profile for a compiler is about. */
#ifndef ZS_ANALYSIS_MAIN_MODULE_H
#define ZS_ANALYSIS_MAIN_MODULE_H

#include "analysis/profile.h"

struct zs_main_module {
    uint32_t module; /* its copies have the same `identity` */
    uint32_t rival;  /* the next best program, or ZS_UNKNOWN if only one ran */
    bool has_lines;
};

/* The one that the query's --module names, or else the program with most of the profile's edges,
 * preferring those with source lines; or with --source the library, if no program has those files.
 * Fails if none ran, or if it ran in several builds. */
int zs_profile_main_module(const struct zs_profile *profile, struct zs_main_module *found,
                           struct zs_error *error);

#endif
