#include "report/view/calibration.h"

#include <string.h>

#include "base/util.h"

#define BUSY_PERCENT 25

static struct zs_value value_of(const struct zs_machine *machine,
                                const struct zs_parameter *parameter)
{
    double value = zs_machine_get(machine, parameter);
    bool whole = strcmp(parameter->unit, "bytes") == 0 || strcmp(parameter->unit, "entries") == 0 ||
                 value == (double)(uint64_t)value;
    return zs_real(value, whole ? 0 : 2);
}

static void note_troubles(struct zs_result *result, const struct zs_calibration *calibration)
{
    if (calibration->machine.busy_percent > BUSY_PERCENT)
        zs_result_note(result,
                       "The machine was busy for %.0f%% of its calibration, which makes caches "
                       "look small. Run zenscope calibrate --force when it is quiet.",
                       calibration->machine.busy_percent);
    if (calibration->machine.assumed > 0)
        zs_result_note(result,
                       "The calibration is an earlier release's, so %.0f figures are assumed. "
                       "zenscope calibrate --force measures them.",
                       calibration->machine.assumed);
    if (calibration->damaged.status != ZS_OK)
        zs_result_note(result, "The machine was calibrated again, because %s.",
                       calibration->damaged.message);
    if (calibration->unsaved.status != ZS_OK)
        zs_result_note(result, "The calibration was not kept, so the next run repeats it: %s.",
                       calibration->unsaved.message);
}

static const char *file_of(const struct zs_calibration *calibration)
{
    return calibration->unsaved.status == ZS_OK ? calibration->path : NULL;
}

#define SIZE(level) zs_spell(zs_bytes((uint64_t)(level).bytes))

void zs_calibration_summary(struct zs_result *result, const struct zs_calibration *calibration)
{
    const struct zs_machine *machine = &calibration->machine;
    const struct zs_level_timing *levels = machine->levels;
    zs_result_line(result, ZS_TONE_PLAIN, "%s", "");
    zs_result_line(result, ZS_TONE_DIM,
                   "Calibration: %.2f GHz, %.0f wide, window %.0f, misprediction %.0f cycles "
                   "(zenscope calibrate shows all).",
                   machine->clock_ghz, machine->width, machine->reorder_buffer,
                   machine->mispredict);
    zs_result_line(result, ZS_TONE_DIM,
                   "Effective caches: %s, %s and %s, at %.0f, %.0f and %.0f cycles; memory %.0f.",
                   SIZE(levels[ZS_L1]), SIZE(levels[ZS_L2]), SIZE(levels[ZS_L3]),
                   levels[ZS_L1].latency, levels[ZS_L2].latency, levels[ZS_L3].latency,
                   levels[ZS_DRAM].latency);

    zs_result_object(result, "calibration", ZS_HIDDEN);
    zs_result_fact(result, "file", NULL, zs_text(file_of(calibration)));
    zs_result_fact(result, "measured", NULL, zs_flag(calibration->measured));
    size_t count;
    for (const struct zs_parameter *parameter = zs_machine_parameters(&count); count--; parameter++)
        zs_result_fact(result, parameter->name, NULL, value_of(machine, parameter));
    zs_result_close(result);
    note_troubles(result, calibration);
}

static void show_classes(struct zs_result *result, const struct zs_machine *machine)
{
    static const struct zs_column columns[] = {
        {"class", NULL}, {"latency", NULL}, {"interval", NULL}, {"timed_on", NULL}};
    zs_result_aside(result, "classes", "Instructions, in cycles", columns, ZS_COUNT(columns));
    for (enum zs_class i = 0; i < ZS_CLASS_COUNT; i++) {
        const struct zs_class_timing *timing = &machine->classes[i];
        zs_result_row(result, zs_text(zs_class_name(i)),
                      timing->interval > 0 ? zs_real(timing->latency, 1) : zs_null(),
                      timing->interval > 0 ? zs_real(timing->interval, 2) : zs_null(),
                      zs_text(zs_class_sample(i)));
    }
    zs_result_close(result);
}

void zs_calibration_view(struct zs_result *result, const struct zs_calibration *calibration)
{
    static const struct zs_column columns[] = {
        {"parameter", NULL}, {"value", NULL}, {"unit", NULL}};
    const struct zs_machine *machine = &calibration->machine;
    zs_result_begin(result, ZS_EVIDENCE_COUNTED, "Calibration");
    zs_result_fact(result, "file", NULL, zs_text(file_of(calibration)));
    zs_result_fact(result, "measured", "measured just now", zs_flag(calibration->measured));
    zs_result_table(result, "parameters", NULL, columns, ZS_COUNT(columns));
    size_t count;
    for (const struct zs_parameter *parameter = zs_machine_parameters(&count); count--; parameter++)
        if (!parameter->of_class || zs_result_format(result) == ZS_FORMAT_CSV)
            zs_result_row(result, zs_text(parameter->name), value_of(machine, parameter),
                          zs_text(parameter->unit));
    zs_result_close(result);
    show_classes(result, machine);
    note_troubles(result, calibration);
}
