#include "report/view/roofline.h"

#include <math.h>

#include "analysis/rooflines.h"
#include "base/util.h"
#include "model/probes.h"
#include "report/view/calibration.h"
#include "report/view/wording.h"

/* In percent. */
#define HOT_SHARE 1.0    /* of the time, for a function to be listed */
#define FAR_BELOW 50.0   /* of the roof */
#define WELL_ABOVE 110.0 /* of the roof: more than timing's noise */

struct view {
    struct zs_result *result;
    const struct zs_modelled_trace *trace;
    struct zs_program *program;
    struct zs_core core;
    struct zs_rooflines lines;
    bool is_timed;
};

/* Three figures, however small the number. */
static struct zs_value rate(double value)
{
    double places = value > 0 && isfinite(value) ? 2 - floor(log10(value)) : 0;
    return zs_real(value, (uint8_t)fmin(fmax(places, 0), 12));
}

static struct zs_value bytes_of(const struct zs_roofline *line, enum zs_level level)
{
    return zs_bytes((uint64_t)llround(line->bytes[level]));
}

static struct zs_value evidence_name(enum zs_evidence evidence)
{
    return zs_text(zs_evidence_names[evidence]);
}

static void begin(struct zs_result *result, enum zs_evidence evidence,
                  const struct zs_trace_info *info)
{
    char command[ZS_COMMAND_TEXT_SIZE];
    zs_result_begin(result, evidence, "Roofline");
    zs_result_fact(result, "command", ZS_HIDDEN, zs_text(zs_command_text(info->command, command)));
    zs_result_fact(result, "function", info->function ? NULL : ZS_HIDDEN, zs_text(info->function));
    zs_result_fact(result, "instructions", NULL, zs_count(info->instructions));
    for (size_t i = 0; i < info->reason_count; i++)
        zs_result_incomplete(result, "%s", info->reasons[i].text);
}

static void show_figures(const struct view *view)
{
    static const struct zs_column columns[] = {
        {NULL, "figure"}, {NULL, "value"}, {NULL, "evidence"}};
    const struct zs_roofline *line = &view->lines.whole.line;
    enum zs_evidence time = view->is_timed ? ZS_EVIDENCE_COUNTED : ZS_EVIDENCE_MODELLED;
    const struct {
        const char *key, *label;
        struct zs_value value;
        enum zs_evidence evidence;
    } figures[] = {
        {"flops", "floating-point operations", zs_count(view->lines.whole.work.flops),
         ZS_EVIDENCE_EXACT},
        {"seconds", "time outside the kernel", zs_seconds(line->seconds), time},
        {"gflops", "GFLOP/s", rate(line->gflops), time},
        {"peak_gflops", "peak GFLOP/s of one core", rate(line->peak_gflops), ZS_EVIDENCE_COUNTED},
        {"intensity", "operations per byte, at the tightest level",
         rate(line->intensity[line->memory_bound]), ZS_EVIDENCE_MODELLED},
        {"percent_of_roof", "percent of the lowest roof", zs_real(line->percent_of_roof, 1),
         ZS_EVIDENCE_MODELLED},
        {"vectorising_gain", "most gain from vectorising, times", zs_real(line->vector_gain, 2),
         ZS_EVIDENCE_MODELLED},
        {"locality_gain", "most gain from locality, times", zs_real(line->locality_gain, 2),
         ZS_EVIDENCE_MODELLED},
    };
    struct zs_result *result = view->result;
    zs_result_aside(result, NULL, NULL, columns, ZS_COUNT(columns));
    for (size_t i = 0; i < ZS_COUNT(figures); i++)
        zs_result_row(result, zs_text(figures[i].label), figures[i].value,
                      evidence_name(figures[i].evidence));
    zs_result_close(result);

    for (size_t i = 0; i < ZS_COUNT(figures); i++)
        zs_result_fact(result, figures[i].key, ZS_HIDDEN, figures[i].value);
    zs_result_object(result, "evidence_of", ZS_HIDDEN);
    for (size_t i = 0; i < ZS_COUNT(figures); i++)
        zs_result_fact(result, figures[i].key, NULL, evidence_name(figures[i].evidence));
    zs_result_fact(result, "operations", NULL, evidence_name(ZS_EVIDENCE_EXACT));
    static const char *const modelled[] = {"bytes", "roofs", "bound", "functions"};
    for (size_t i = 0; i < ZS_COUNT(modelled); i++)
        zs_result_fact(result, modelled[i], NULL, evidence_name(ZS_EVIDENCE_MODELLED));
    zs_result_close(result);
}

static void show_keys(struct zs_result *result, const struct zs_roofline *line)
{
    zs_result_fact(result, "bound", ZS_HIDDEN, zs_text(zs_roof_name(line->bound)));
    zs_result_fact(result, "intensity_level", ZS_HIDDEN, zs_text(zs_roof_name(line->memory_bound)));
    zs_result_object(result, "bytes", ZS_HIDDEN);
    for (enum zs_level level = ZS_L1; level < ZS_LEVELS; level++)
        zs_result_fact(result, zs_roof_name(level), NULL, bytes_of(line, level));
    zs_result_close(result);
    zs_result_object(result, "roofs", ZS_HIDDEN);
    for (unsigned roof = 0; roof < ZS_ROOFS; roof++)
        zs_result_fact(result, zs_roof_name(roof), NULL, rate(line->roofs[roof]));
    zs_result_close(result);
}

static void show_operations(struct zs_result *result, const struct zs_work *work)
{
    static const char *const precisions[] = {"half", "single", "double", "extended"};
    static const char *const widths[] = {"scalar", "128", "256", "512"};
    static const struct zs_column columns[] = {
        {"precision", NULL}, {"width", NULL}, {"flops", "operations"}, {"percent", "share"}};
    zs_result_aside(result, "operations", "Operations (exact)", columns, ZS_COUNT(columns));
    for (int precision = 0; precision < ZS_PRECISIONS; precision++) {
        for (int width = 0; width < ZS_VECTOR_WIDTHS; width++) {
            uint64_t flops = work->flops_by[precision][width];
            if (flops)
                zs_result_row(result, zs_text(precisions[precision]), zs_text(widths[width]),
                              zs_count(flops),
                              zs_percent(100 * (double)flops / (double)work->flops, 1));
        }
    }
    zs_result_close(result);
}

static void show_roofs(struct zs_result *result, const struct zs_roofline *line)
{
    static const struct zs_column columns[] = {{"roof", NULL},
                                               {"bytes", NULL},
                                               {"intensity", "per byte"},
                                               {"gigabytes_per_second", "most GB/s"},
                                               {"gflops", "most GFLOP/s"},
                                               {"percent_of_roof", "reached"},
                                               {NULL, " "}};
    zs_result_aside(result, "levels", "Roofs (modelled bytes, calibrated rates)", columns,
                    ZS_COUNT(columns));
    for (unsigned roof = 0; roof < ZS_ROOFS; roof++) {
        bool moves = roof != ZS_ROOF_COMPUTE;
        enum zs_tone tone = roof == line->bound ? ZS_TONE_WARN : ZS_TONE_PLAIN;
        double percent = 100 * line->gflops / line->roofs[roof];
        zs_result_row(result, zs_toned(tone, zs_text(zs_roof_name(roof))),
                      moves ? bytes_of(line, roof) : zs_null(),
                      moves ? rate(line->intensity[roof]) : zs_null(),
                      moves ? rate(line->gigabytes[roof]) : zs_null(), rate(line->roofs[roof]),
                      zs_toned(tone, zs_percent(percent, 1)),
                      zs_toned(tone, zs_bar(fmin(percent, 100))));
    }
    zs_result_close(result);
}

static void show_function(const struct view *view, const struct zs_roofed *own)
{
    struct zs_roofline line = own->line;
    zs_result_row(view->result, zs_percent(100 * line.seconds / view->lines.whole.line.seconds, 1),
                  zs_seconds(line.seconds), zs_count(own->work.flops), rate(line.gflops),
                  rate(line.intensity[line.memory_bound]), zs_text(zs_roof_name(line.bound)),
                  zs_percent(line.percent_of_roof, 1), zs_real(line.vector_gain, 2),
                  zs_real(line.locality_gain, 2), bytes_of(&line, ZS_L1), bytes_of(&line, ZS_L2),
                  bytes_of(&line, ZS_L3), bytes_of(&line, ZS_DRAM), rate(line.roofs[ZS_L1]),
                  rate(line.roofs[ZS_L2]), rate(line.roofs[ZS_L3]), rate(line.roofs[ZS_DRAM]),
                  rate(line.roofs[ZS_ROOF_COMPUTE]), rate(line.peak_gflops),
                  zs_text(zs_program_module_name(view->program, own->function)),
                  zs_text(zs_program_name(view->program, own->function)));
}

static bool is_hot(const struct zs_rooflines *lines, size_t index)
{
    return index == 0 ||
           100 * lines->functions[index].line.seconds >= HOT_SHARE * lines->whole.line.seconds;
}

static void show_functions(const struct view *view, size_t top)
{
    static const struct zs_column columns[] = {{"percent", "of time"},
                                               {"seconds", ZS_HIDDEN},
                                               {"flops", "operations"},
                                               {"gflops", "GFLOP/s"},
                                               {"intensity", "per byte"},
                                               {"bound", NULL},
                                               {"percent_of_roof", "of roof"},
                                               {"vectorising_gain", "vectorising"},
                                               {"locality_gain", "locality"},
                                               {"l1_bytes", ZS_HIDDEN},
                                               {"l2_bytes", ZS_HIDDEN},
                                               {"l3_bytes", ZS_HIDDEN},
                                               {"dram_bytes", ZS_HIDDEN},
                                               {"l1_roof", ZS_HIDDEN},
                                               {"l2_roof", ZS_HIDDEN},
                                               {"l3_roof", ZS_HIDDEN},
                                               {"dram_roof", ZS_HIDDEN},
                                               {"compute_roof", ZS_HIDDEN},
                                               {"peak_gflops", ZS_HIDDEN},
                                               {"module", ZS_HIDDEN},
                                               {"function", NULL}};
    zs_result_table(view->result, "functions",
                    "Hot functions, without their callees (exact operations, the rest modelled)",
                    columns, ZS_COUNT(columns));
    const struct zs_rooflines *lines = &view->lines;
    for (size_t i = 0; i < ZS_MIN(lines->count, top); i++)
        if (is_hot(lines, i))
            show_function(view, &view->lines.functions[i]);
    zs_result_close(view->result);
}

static void show_finding(const struct view *view)
{
    static const char *const limits[ZS_ROOFS] = {
        "the rate of loads and stores", "the bandwidth of L2", "the bandwidth of L3",
        "the bandwidth of memory", "the arithmetic units, for the instructions that it uses"};
    struct zs_result *result = view->result;
    const struct zs_roofline *line = &view->lines.whole.line;
    zs_result_line(result, ZS_TONE_PLAIN, "%s", "");
    zs_result_line(result, ZS_TONE_STRONG,
                   "Bound: %s (%s). The code reaches %.0f%% of that roof: %s of %s GFLOP/s.",
                   zs_roof_name(line->bound), limits[line->bound], line->percent_of_roof,
                   zs_spell(rate(line->gflops)), zs_spell(rate(line->roofs[line->bound])));
    zs_result_line(result, ZS_TONE_PLAIN,
                   "At most, vectorising to %u bits makes it %.2f times as fast, and better "
                   "locality %.2f times.",
                   zs_vector_bits(view->core.widest), line->vector_gain, line->locality_gain);
    if (line->percent_of_roof < FAR_BELOW)
        zs_result_line(result, ZS_TONE_PLAIN,
                       "This far below every roof, latency or other work sets the pace: "
                       "zenscope topdown says which.");
}

static bool has_function_above_roof(const struct zs_rooflines *lines)
{
    for (size_t i = 0; i < lines->count && is_hot(lines, i); i++)
        if (lines->functions[i].line.percent_of_roof > WELL_ABOVE)
            return true;
    return false;
}

static void note_limits(const struct view *view)
{
    struct zs_result *result = view->result;
    const struct zs_timed *timed = &view->trace->timed;
    const struct zs_work *work = &view->lines.whole.work;
    if (!view->is_timed)
        zs_result_note(result, "The time is the model's own, with an unknown error: %s.",
                       timed->why_not);
    if (view->lines.whole.line.percent_of_roof > WELL_ABOVE)
        zs_result_note(result, "The code passes its roof, so the model overrates its bytes, or "
                               "the machine was slower when it was calibrated.");
    else if (has_function_above_roof(&view->lines))
        zs_result_note(result, "A function passes its roof, so the model gives it too little of "
                               "the time or too many bytes. --function times it by itself.");
    if (zs_work_is_scant(work))
        zs_result_note(result,
                       "Under %d%% of the instructions do floating-point arithmetic, so "
                       "a roofline says little of this code.",
                       ZS_SCANT_PERCENT);
    if (view->trace->recording.info->thread_count > 1)
        zs_result_note(result, "The roofs are those of one core, and the time is summed over the "
                               "threads. Bandwidth that cores share is not modelled.");
    struct zs_slots doubts;
    zs_model_judge(&view->trace->model, view->core.machine, timed, &doubts);
    for (size_t i = !view->is_timed; i < doubts.note_count; i++)
        zs_result_note(result, "%s", doubts.notes[i]);
    zs_result_fact(result, "model_error_percent", ZS_HIDDEN,
                   zs_percent_change(doubts.model_error_percent, 1));
}

static void show(struct view *view, size_t top)
{
    const struct zs_modelled_trace *trace = view->trace;
    struct zs_result *result = view->result;
    begin(result, ZS_EVIDENCE_MODELLED, trace->recording.info);
    zs_result_fact(result, "runs", "runs of the program", zs_count(1 + trace->timed.runs));
    show_figures(view);
    show_keys(result, &view->lines.whole.line);
    show_operations(result, &view->lines.whole.work);
    show_roofs(result, &view->lines.whole.line);
    show_functions(view, top);
    show_finding(view);
    note_limits(view);
    zs_calibration_summary(result, &trace->calibration);
}

int zs_roofline_view(struct zs_result *result, const struct zs_modelled_trace *trace,
                     const struct zs_flop_count *count, size_t top, struct zs_error *error)
{
    const struct zs_machine *machine = &trace->calibration.machine;
    const struct zs_timed *timed = &trace->timed;
    struct view view = {.result = result,
                        .trace = trace,
                        .program = trace->recording.program,
                        .core = {.machine = machine, .widest = zs_widest_vector()},
                        .is_timed = !isnan(timed->cycles)};
    view.core.hertz =
        view.is_timed ? timed->cycles / timed->user_seconds : machine->clock_ghz * 1e9;
    double seconds = view.is_timed ? timed->user_seconds : trace->model.cycles / view.core.hertz;
    int status = zs_rooflines_find(&trace->recording, &view.core, count, &trace->model, seconds,
                                   &view.lines, error);
    if (status == ZS_OK)
        show(&view, top);
    zs_rooflines_free(&view.lines);
    return status;
}

void zs_roofline_view_without_flops(struct zs_result *result, const struct zs_reader *reader)
{
    static const char *const unknown[] = {"bytes", "intensity", "gflops",
                                          "roofs", "bound",     "percent_of_roof"};
    const struct zs_trace_info *info = zs_reader_info(reader);
    begin(result, ZS_EVIDENCE_EXACT, info);
    zs_result_fact(result, "flops", "floating-point operations", zs_count(0));
    zs_result_fact(result, "runs", ZS_HIDDEN, zs_count(1));
    for (size_t i = 0; i < ZS_COUNT(unknown); i++)
        zs_result_fact(result, unknown[i], ZS_HIDDEN, zs_null());
    zs_result_note(result,
                   "%s no floating-point arithmetic, so there is no roofline. zenscope topdown "
                   "says what limits other code.",
                   info->truncated ? "What was traced did" : "This code did");
}
