#include "model/contention.h"

#include "base/random.h"

/* A core keeps a line for this part of the time that the line took to come, since the other core's
 * request for it has to travel too. */
#define TENURE 0.7

void zs_contention_restart(struct zs_contention *contention)
{
    contention->random = 0;
    zs_vec_each (line, &contention->lines)
        line->arrival = line->handoffs = 0;
}

bool zs_contention_loses(struct zs_contention *contention, const struct zs_step *step, double time,
                         double latency)
{
    const uint64_t *index =
        zs_map_find(&contention->by_line, step->accesses[0].address / ZS_LINE_BYTES);
    if (!index)
        return false;
    struct zs_contended_line *line = &contention->lines.items[*index];
    double chance = step->op->class == ZS_CLASS_ATOMIC ? line->atomic_chance : line->chance;
    if (time <= line->arrival + TENURE * latency ||
        (double)zs_random(&contention->random) >= chance * (double)UINT64_MAX)
        return false;
    line->arrival = time + latency;
    line->handoffs += step->weight;
    return true;
}

void zs_contention_free(struct zs_contention *contention)
{
    zs_vec_free(&contention->lines);
    zs_map_free(&contention->by_line);
}
