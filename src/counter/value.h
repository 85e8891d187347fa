/* Arithmetic on counts that may have been multiplexed. Pure. */
#ifndef ZS_COUNTER_VALUE_H
#define ZS_COUNTER_VALUE_H

#include <stdbool.h>

#include <zenscope/counter.h>

static inline bool zs_counter_has_value(const struct zs_counter_value *value)
{
    return value->status <= ZS_COUNTER_SCALED;
}

/* Sets the value and status from the raw count and the times. No time passes for a thread that
 * sleeps, so if the counter `was_on`, no time means that nothing happened. */
static inline void zs_counter_settle(struct zs_counter_value *value, bool was_on)
{
    if (value->running_ns == 0 && (value->enabled_ns || !was_on)) {
        value->status = ZS_COUNTER_NOT_COUNTED;
        value->value = ZS_COUNTER_NO_VALUE;
    } else if (value->running_ns >= value->enabled_ns) {
        value->status = ZS_COUNTER_COUNTED;
        value->value = value->raw;
    } else {
        __extension__ unsigned __int128 scaled =
            (unsigned __int128)value->raw * value->enabled_ns / value->running_ns;
        value->status = ZS_COUNTER_SCALED;
        value->value = scaled < ZS_COUNTER_NO_VALUE ? (uint64_t)scaled : ZS_COUNTER_NO_VALUE - 1;
    }
}

/* These two leave the result to be settled. */
static inline void zs_counter_add(struct zs_counter_value *sum, const struct zs_counter_value *more)
{
    sum->raw += more->raw;
    sum->enabled_ns += more->enabled_ns;
    sum->running_ns += more->running_ns;
}

/* Times that were worked out from the TSC can be a few nanoseconds ahead of the kernel's. */
static inline void zs_counter_subtract(struct zs_counter_value *now,
                                       const struct zs_counter_value *then)
{
    now->raw -= then->raw < now->raw ? then->raw : now->raw;
    now->enabled_ns -= then->enabled_ns < now->enabled_ns ? then->enabled_ns : now->enabled_ns;
    now->running_ns -= then->running_ns < now->running_ns ? then->running_ns : now->running_ns;
}

#endif
