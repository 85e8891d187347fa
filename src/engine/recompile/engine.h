/* The engine that runs a recording copy of the program's code. docs/architecture.md explains it. */
#ifndef ZS_ENGINE_RECOMPILE_ENGINE_H
#define ZS_ENGINE_RECOMPILE_ENGINE_H

#include "follow/session.h"

extern const struct zs_engine zs_recompile_engine;

#endif
