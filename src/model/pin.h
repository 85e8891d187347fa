/* Keeps the calling thread, and the children that it starts, on one CPU while they are timed. */
#ifndef ZS_MODEL_PIN_H
#define ZS_MODEL_PIN_H

#include <sched.h>
#include <stdbool.h>

struct zs_pin {
    cpu_set_t allowed;
    int cpu; /* -1 if the system refused, which only costs steadiness */
};

/* To the CPU that the thread is on. */
void zs_pin_take(struct zs_pin *pin);
void zs_pin_release(const struct zs_pin *pin);

/* Moves on through a few of the allowed CPUs until one has no busy sibling thread, and returns
 * whether one did. `sustained_width` is that of struct zs_machine. */
bool zs_pin_find_core_alone(struct zs_pin *pin, double sustained_width);

#endif
