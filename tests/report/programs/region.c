/* usage: region NAME FILE. Saves a library trace of one call of sign(), in a region of that name.
 */
#include <zenscope/trace.h>

extern const char __start_signs[], __stop_signs[];
volatile long sink;

__attribute__((noipa)) void outside(void)
{
    sink = 0;
}

__attribute__((noipa, section("signs"))) void negative(void)
{
    sink = -1;
}

__attribute__((noipa, section("signs"))) long sign(long value)
{
    outside();
    if (value < 0)
        negative();
    return sink;
}

int main(int count, char **words)
{
    struct zs_tracer_options options = {.size = sizeof options, .backend = ZS_BACKEND_STEP};
    struct zs_tracer *tracer;
    struct zs_trace *trace;
    if (count != 3 || zs_tracer_new(&options, &tracer, NULL) ||
        zs_tracer_add_region(tracer, words[1], __start_signs, __stop_signs - __start_signs, NULL) ||
        zs_tracer_begin(tracer, words[1], NULL))
        return 1;
    sign(1);
    if (zs_tracer_end(tracer, &trace, NULL) || zs_trace_save(trace, words[2], NULL))
        return 1;
    zs_trace_delete(trace);
    zs_tracer_delete(tracer);
    return 0;
}
