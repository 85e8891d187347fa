/* The engine that single-steps from outside. It needs nothing inside the program, and is slow. */
#ifndef ZS_ENGINE_STEPPER_STEPPER_H
#define ZS_ENGINE_STEPPER_STEPPER_H

#include "follow/session.h"

extern const struct zs_engine zs_stepper_engine;

#endif
