/* Event syntax, against the sysfs of a simulated machine that has every PMU and term. */
#include <string.h>

#include "fuzz/input.h"
#include "perf/event.h"
#include "sim/sim.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    sim_boot("zen6,kernel=7.1");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    struct zs_event_list list = {0};
    struct zs_error error = {0};
    bool parsed = zs_event_parse(text, &list, &error) == ZS_OK;
    if (parsed ? !list.events.count : list.events.count || !error.message[0])
        abort();
    zs_vec_each (event, &list.events)
        if (!memchr(event->name, 0, sizeof event->name) ||
            !memchr(event->pmu, 0, sizeof event->pmu))
            abort();
    zs_event_list_free(&list);
    free(text);
    return 0;
}
