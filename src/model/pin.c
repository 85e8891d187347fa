#include "model/pin.h"

#include "base/util.h"
#include "model/probes.h"

enum { MOST_TRIED = 8 };

static void move_to(int cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
}

void zs_pin_take(struct zs_pin *pin)
{
    pin->cpu = sched_getaffinity(0, sizeof pin->allowed, &pin->allowed) == 0 ? sched_getcpu() : -1;
    if (pin->cpu >= 0)
        move_to(pin->cpu);
}

void zs_pin_release(const struct zs_pin *pin)
{
    if (pin->cpu >= 0)
        sched_setaffinity(0, sizeof pin->allowed, &pin->allowed);
}

bool zs_pin_find_core_alone(struct zs_pin *pin, double sustained_width)
{
    if (pin->cpu < 0)
        return zs_dispatch_is_alone(zs_probe_dispatch(), sustained_width);
    for (int left = ZS_MIN(CPU_COUNT(&pin->allowed), MOST_TRIED); left > 0; left--) {
        if (zs_dispatch_is_alone(zs_probe_dispatch(), sustained_width))
            return true;
        do
            pin->cpu = (pin->cpu + 1) % CPU_SETSIZE;
        while (!CPU_ISSET((size_t)pin->cpu, &pin->allowed));
        move_to(pin->cpu);
    }
    return false;
}
