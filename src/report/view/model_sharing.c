#include "report/view/model_sharing.h"

#include <math.h>

#include "base/util.h"

enum { MOST_ROWS = 5 };

/* Those that the model passed on most. With no such, those of the trace. Returns how many. */
static size_t choose(const struct zs_contention *contention, size_t chosen[MOST_ROWS + 1])
{
    const struct zs_contended_line *lines = contention->lines.items;
    size_t count = 0;
    for (size_t i = 0; i < contention->lines.count; i++) {
        size_t at = count;
        for (; at > 0 && lines[chosen[at - 1]].handoffs < lines[i].handoffs; at--)
            chosen[at] = chosen[at - 1];
        chosen[at] = i;
        count = ZS_MIN(count + 1, MOST_ROWS);
    }
    while (count > 1 && lines[chosen[count - 1]].handoffs < lines[chosen[0]].handoffs / 100)
        count--;
    return count;
}

static const char *kind_of(const struct zs_shared_line *line)
{
    return line->kind == ZS_SHARING_FALSE ? "false" : "true";
}

static const struct zs_sharer *main_sharer(const struct zs_sharing *sharing,
                                           const struct zs_shared_line *line)
{
    return &sharing->sharers.items[line->first_sharer];
}

static const char *function_of(struct zs_program *program, const struct zs_sharer *sharer)
{
    return zs_program_name(program, zs_program_function_at(program, sharer->module, sharer->code));
}

void zs_model_sharing_view(struct zs_result *result, struct zs_modelled_trace *trace)
{
    static const struct zs_column columns[] = {{"kind", "sharing"},
                                               {"handoffs", "traced hand-overs"},
                                               {"modelled_handoffs", "modelled"},
                                               {"threads", NULL},
                                               {"object", NULL},
                                               {"function", NULL}};
    const struct zs_sharing *sharing = &trace->sharing;
    struct zs_program *program = trace->recording.program;
    double percent = zs_model_sharing_percent(&trace->model, &trace->calibration.machine);
    bool matters = percent > ZS_SHARING_MATTERS;
    size_t chosen[MOST_ROWS + 1], count = matters ? choose(&trace->contention, chosen) : 0;

    zs_result_fact(result, "sharing_percent", ZS_HIDDEN, zs_percent(percent, 1));
    zs_result_aside(result, "sharing", count ? "Cache lines that pass between threads" : ZS_HIDDEN,
                    columns, ZS_COUNT(columns));
    for (size_t i = 0; i < count; i++) {
        const struct zs_shared_line *line = &sharing->lines.items[chosen[i]];
        const struct zs_sharer *sharer = main_sharer(sharing, line);
        zs_result_row(
            result, zs_text(kind_of(line)), zs_count(line->handoffs),
            zs_count((uint64_t)llround(trace->contention.lines.items[chosen[i]].handoffs)),
            zs_count(line->sharer_count), zs_text(sharer->object),
            zs_text(function_of(program, sharer)));
    }
    zs_result_close(result);
    if (count == 0)
        return;
    const struct zs_shared_line *worst = &sharing->lines.items[chosen[0]];
    zs_result_note(result,
                   "The costliest line has %s sharing, of %s in %s. zenscope trace --memory and "
                   "report --view sharing show each thread's bytes.",
                   kind_of(worst), main_sharer(sharing, worst)->object,
                   function_of(program, main_sharer(sharing, worst)));
}
