#include "topdown/stat.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "base/vec.h"
#include "topdown/formula.h"
#include "topdown/stat_row.h"

#define LINE_SIZE 4096    /* perf's are far shorter; the rest of a longer one is dropped */
#define CYCLES_SPREAD 1.5 /* groups that take turns see cycle counts closer than this ratio */

#define ZEN_COMMAND "perf stat -M PipelineL1,PipelineL2 -- COMMAND"
#define INTEL_COMMAND                                                                              \
    "perf stat -e '{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound}' "  \
    "-- COMMAND"
#define SKYLAKE_COMMAND                                                                            \
    "perf stat -e cycles,idq_uops_not_delivered.core,uops_issued.any,uops_retired.retire_slots,"   \
    "int_misc.recovery_cycles -- COMMAND"

struct entry {
    struct zs_stat_row row;
    size_t order;
};

/* What the file says of the width of an AMD core; 0 where it says nothing. */
struct width_hints {
    unsigned by_name, by_comment;
};

struct import {
    const char *name;
    size_t line;
    struct zs_stat_row object; /* the JSON object being read */
    bool in_object;

    ZS_VEC(struct entry) entries; /* of the current interval */
    ZS_VEC(struct zs_slot_reading) readings;
    double printed[ZS_LEVEL1_COUNT];
    double time; /* of the current interval */
    size_t intervals, first_line;
    bool run_ended, follows_count;

    struct zs_counts counts;
    struct width_hints hints;
    enum zs_modes scope;
    double least_running;
    bool uncounted[ZS_IN_COUNT];
    bool saw_atom, saw_other_scope, saw_rounded, saw_labels, saw_spread;
};

static const struct zs_cpu_facts *zen_of_width(double width, double tolerance)
{
    for (enum zs_generation generation = ZS_CPU_ZEN4; generation <= ZS_CPU_ZEN6; generation++)
        if (fabs(width / zs_cpu_facts(generation)->slots - 1) <= tolerance)
            return zs_cpu_facts(generation);
    return NULL;
}

/* perf does not print its groups, but each of its metrics counts one family of events. */
static unsigned families_of(enum zs_slot_event input)
{
    enum { SPECULATION = 1, RETIRING = 2, FRONTEND = 4, BACKEND = 8, SMT = 16, ANY = 31 };
    switch (input) {
    case ZS_IN_MISPREDICTS:
    case ZS_IN_RESYNCS:
    case ZS_IN_DISPATCHED_OPS:
        return SPECULATION;
    case ZS_IN_RETIRED_OPS:
        return SPECULATION | RETIRING;
    case ZS_IN_MICROCODE_OPS:
        return RETIRING;
    case ZS_IN_FRONTEND_SLOTS:
    case ZS_IN_EMPTY_CYCLES:
        return FRONTEND;
    case ZS_IN_BACKEND_SLOTS:
    case ZS_IN_NOT_COMPLETE:
    case ZS_IN_LOAD_NOT_COMPLETE:
        return BACKEND;
    case ZS_IN_SMT_SLOTS:
        return SMT;
    default:
        return ANY;
    }
}

struct group {
    uint32_t number;
    bool has[ZS_IN_COUNT], led_by_cycles;
    unsigned families;
    double running;
};

static bool starts_group(const struct group *group, const struct zs_stat_row *row)
{
    enum zs_slot_event input = row->name.input;
    if (group->number == 0 || group->has[input] || fabs(row->running - group->running) > 0)
        return true;
    return group->has[ZS_IN_CYCLES] && !group->led_by_cycles &&
           !(group->families & families_of(input));
}

static void join_group(struct group *group, const struct zs_stat_row *row)
{
    enum zs_slot_event input = row->name.input;
    if (starts_group(group, row))
        *group = (struct group){.number = group->number + 1,
                                .led_by_cycles = input == ZS_IN_CYCLES,
                                .families = families_of(input),
                                .running = NAN};
    group->has[input] = true;
    group->families &= families_of(input);
    if (!isnan(row->running))
        group->running = row->running;
}

/* Slot events decide, since a file may hold cycles for each mode beside them. */
static enum zs_modes choose_scope(const struct import *import)
{
    zs_vec_each (entry, &import->entries)
        if (entry->row.name.input > ZS_IN_INSTRUCTIONS &&
            entry->row.name.input != ZS_IN_MISPREDICTS)
            return entry->row.name.scope;
    return import->entries.items[0].row.name.scope;
}

/* perf's percentages are never results, but they tell which width it divided by. */
static void read_width_from_comments(struct import *import)
{
    static const enum zs_slot_event inputs[ZS_LEVEL1_COUNT] = {
        [ZS_BUCKET_RETIRING] = ZS_IN_RETIRED_OPS,
        [ZS_BUCKET_FRONTEND] = ZS_IN_FRONTEND_SLOTS,
        [ZS_BUCKET_BACKEND] = ZS_IN_BACKEND_SLOTS};
    for (enum zs_bucket bucket = 0; bucket < ZS_LEVEL1_COUNT; bucket++) {
        double printed = import->printed[bucket];
        const struct zs_cpu_facts *cpu =
            printed >= 2
                ? zen_of_width(100 * zs_counts_ratio(&import->counts, inputs[bucket]) / printed,
                               ZS_SLOTS_TOLERANCE)
                : NULL;
        if (cpu)
            import->hints.by_comment = cpu->slots;
    }
}

/* The entries of one label in one interval. */
static int add_block(struct import *import, const struct entry *entries, size_t count,
                     struct zs_error *error)
{
    struct group group = {0};
    double least_cycles = INFINITY, most_cycles = 0;
    import->readings.count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct zs_stat_row *row = &entries[i].row;
        if (row->name.scope != import->scope) {
            import->saw_other_scope = true;
            continue;
        }
        join_group(&group, row);
        struct zs_slot_reading reading = {row->name.input, group.number, row->value};
        if (!zs_vec_push(&import->readings, reading))
            return zs_fail_memory(error);
        import->least_running = fmin(import->least_running, row->running);
        if (row->name.input == ZS_IN_CYCLES) {
            least_cycles = fmin(least_cycles, row->value);
            most_cycles = fmax(most_cycles, row->value);
        }
    }
    import->saw_spread |= isnan(import->time) && most_cycles > CYCLES_SPREAD * least_cycles;
    zs_counts_add(&import->counts, import->readings.items, import->readings.count);
    return ZS_OK;
}

static int by_label(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    return a->row.label != b->row.label ? ZS_COMPARE(a->row.label, b->row.label)
                                        : ZS_COMPARE(a->order, b->order);
}

static int end_interval(struct import *import, struct zs_error *error)
{
    size_t count = import->entries.count;
    if (count == 0)
        return ZS_OK;
    if (!import->scope)
        import->scope = choose_scope(import);
    zs_vec_sort(&import->entries, by_label);
    const struct entry *entries = import->entries.items;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].row.label == entries[first].row.label)
            end++;
        import->saw_labels |= first > 0;
        ZS_TRY(add_block(import, entries + first, end - first, error));
    }
    if (import->intervals++ == 0 && !import->saw_labels)
        read_width_from_comments(import);
    import->entries.count = 0;
    return ZS_OK;
}

static int refuse_second_run(const struct import *import, struct zs_error *error)
{
    zs_error_set(error, ZS_ERR_FORMAT,
                 "%s holds more than one run of perf stat: counts start at line %zu and again at "
                 "line %zu",
                 import->name, import->first_line, import->line);
    zs_error_advise(error, "keep one run in the file");
    return ZS_ERR_FORMAT;
}

static int add_count(struct import *import, const struct zs_stat_row *row, struct zs_error *error)
{
    bool has_intervals = !isnan(import->time);
    if (has_intervals && isnan(row->time))
        return ZS_OK; /* --summary repeats the intervals */
    if (import->run_ended || row->time < import->time ||
        (import->first_line && !has_intervals && !isnan(row->time)))
        return refuse_second_run(import, error);
    if (row->time > import->time)
        ZS_TRY(end_interval(import, error));
    import->time = row->time;
    if (!import->first_line)
        import->first_line = import->line;
    if (import->entries.count == ZS_STAT_MAX_ROWS)
        return zs_fail(error, ZS_ERR_LIMIT, "%s has more than %d counts in one interval",
                       import->name, ZS_STAT_MAX_ROWS);
    if (!zs_vec_push(&import->entries, (struct entry){*row, import->entries.count}))
        return zs_fail_memory(error);
    import->follows_count = true;
    import->saw_rounded |= row->rounded;
    if (row->name.width)
        import->hints.by_name = row->name.width;
    /* Of several thresholds, the highest is the one that can be the width. */
    import->counts.empty_cmask = ZS_MAX(import->counts.empty_cmask, row->name.cmask);
    return ZS_OK;
}

static int add_row(struct import *import, const struct zs_stat_row *row, struct zs_error *error)
{
    int status = ZS_OK;
    if (row->has_event) {
        import->follows_count = false;
        if (row->name.on_atom_core)
            import->saw_atom |= row->value > 0;
        else if (isnan(row->value))
            import->uncounted[row->name.input] = true;
        else if (!row->name.cmask || zen_of_width(row->name.cmask, 0))
            status = add_count(import, row, error);
    } else if (import->follows_count && !isnan(row->running)) {
        struct zs_stat_row *last = &import->entries.items[import->entries.count - 1].row;
        last->running = isnan(last->running) ? row->running : last->running;
    }
    if (row->printed_bucket != ZS_BUCKET_NONE)
        import->printed[row->printed_bucket] = row->printed;
    return status;
}

static int locate(const struct import *import, int status, struct zs_error *error)
{
    if (status < 0 && error) {
        struct zs_error why = *error;
        zs_error_set(error, status, "%s, line %zu: %s", import->name, import->line, why.message);
        zs_error_advise(error, "%s", why.remedy);
    }
    return status;
}

static int read_line(struct import *import, char *line, struct zs_error *error)
{
    zs_stat_line_clean(line);
    bool closes = strchr(line, '}');
    if (zs_stat_line_is_json(line)) {
        if (!import->in_object)
            zs_stat_row_clear(&import->object);
        import->in_object = true;
        ZS_TRY(locate(import, zs_stat_row_parse_json(line, &import->object, error), error));
    } else if (!import->in_object || !closes) {
        bool is_boundary = strstr(line, "Performance counter stats") ||
                           strstr(line, "seconds time elapsed") || strstr(line, "# started on");
        import->run_ended |= is_boundary && import->first_line;
        struct zs_stat_row row;
        zs_stat_row_clear(&row);
        ZS_TRY(locate(import, zs_stat_row_parse_text(line, &row, error), error));
        return add_row(import, &row, error);
    }
    import->in_object = !closes;
    return closes ? add_row(import, &import->object, error) : ZS_OK;
}

/* A JSON array may sit on one line, so the end of an object ends a piece too. */
static int read_lines(struct import *import, FILE *file, struct zs_error *error)
{
    char line[LINE_SIZE];
    size_t length = 0;
    import->line = 1;
    for (int c = 0, previous = 0; c != EOF; previous = c) {
        c = getc_unlocked(file);
        if (c == '\0') {
            zs_error_set(error, ZS_ERR_FORMAT, "%s is not UTF-8 text: line %zu has a NUL byte",
                         import->name, import->line);
            zs_error_advise(error, "convert UTF-16 with `iconv -f UTF-16 -t UTF-8`; read a "
                                   "perf.data with `zenscope report`");
            return ZS_ERR_FORMAT;
        }
        bool ends_line = c == '\n' || c == '\r' || c == EOF;
        if (!ends_line && length < sizeof line - 1)
            line[length++] = (char)c;
        if (ends_line || c == '}') {
            line[length] = '\0';
            length = 0;
            ZS_TRY(read_line(import, line, error));
        }
        import->line += c == '\r' || (c == '\n' && previous != '\r');
    }
    if (ferror(file))
        return zs_fail_errno(error, "cannot read %s", import->name);
    return end_interval(import, error);
}

static bool has_zen_slots(const struct zs_counts *counts)
{
    return zs_counts_have_any(counts, ZS_IN_FRONTEND_SLOTS, ZS_IN_MICROCODE_OPS);
}

static bool has_intel_slots(const struct zs_counts *counts)
{
    return zs_counts_have_any(counts, ZS_IN_CORE_CYCLES, ZS_IN_CLEARS);
}

/* Every slot is dispatched or lost for one of three reasons, so the four add up to the width. */
static double slots_per_cycle(const struct zs_counts *counts, bool *is_whole)
{
    static const enum zs_slot_event parts[] = {ZS_IN_FRONTEND_SLOTS, ZS_IN_BACKEND_SLOTS,
                                               ZS_IN_SMT_SLOTS, ZS_IN_DISPATCHED_OPS};
    double sum =
        counts->has[ZS_IN_DISPATCHED_OPS] ? 0 : fmax(zs_counts_ratio(counts, ZS_IN_RETIRED_OPS), 0);
    *is_whole = true;
    for (size_t i = 0; i < ZS_COUNT(parts); i++) {
        sum += fmax(zs_counts_ratio(counts, parts[i]), 0);
        *is_whole &= counts->has_ratio[parts[i]];
    }
    return sum;
}

/* NULL if the file does not settle it. */
static const struct zs_cpu_facts *infer_zen(const struct import *import, const char **reason)
{
    bool is_whole;
    double sum = slots_per_cycle(&import->counts, &is_whole);
    double narrow = zs_cpu_facts(ZS_CPU_ZEN4)->slots, wide = zs_cpu_facts(ZS_CPU_ZEN5)->slots;
    bool only_wide_fits = !is_whole && sum > narrow * (1 + ZS_SLOTS_TOLERANCE) &&
                          sum <= wide * (1 + ZS_SLOTS_TOLERANCE);
    /* One event that counts wrongly can make a sum look like the other width. */
    const struct zs_cpu_facts *by_sum = is_whole ? zen_of_width(sum, ZS_SLOTS_TOLERANCE) : NULL;
    unsigned cmask = import->counts.empty_cmask;
    bool disputed = by_sum && cmask && by_sum->slots != cmask;
    const struct {
        double width;
        const char *reason;
    } clues[] = {
        {import->hints.by_name, "the names of the events"},
        {import->hints.by_comment, "the percentages that perf printed"},
        {by_sum && !disputed ? sum : 0, "the sum of the slot counts"},
        {only_wide_fits ? wide : 0, "counts that a narrower core could not reach"},
        {disputed ? 0 : cmask, "the cmask of the frontend event"},
    };
    for (size_t i = 0; i < ZS_COUNT(clues); i++) {
        const struct zs_cpu_facts *cpu = zen_of_width(clues[i].width, ZS_SLOTS_TOLERANCE);
        *reason = clues[i].reason;
        if (cpu)
            return cpu;
    }
    return NULL;
}

static int choose_cpu(const struct import *import, const struct zs_cpu_facts **cpu,
                      struct zs_slots *slots, struct zs_error *error)
{
    const struct zs_counts *counts = &import->counts;
    const char *reason;
    const struct zs_cpu_facts *given = *cpu, *inferred = infer_zen(import, &reason);
    bool is_zen = has_zen_slots(counts) ||
                  (counts->has[ZS_IN_RETIRED_OPS] &&
                   !zs_counts_have_any(counts, ZS_IN_STALL_FRONTEND, ZS_IN_COUNT - 1));
    if (given && ((has_zen_slots(counts) && (given->vendor != ZS_VENDOR_AMD || !given->slots)) ||
                  (has_intel_slots(counts) && given->vendor != ZS_VENDOR_INTEL))) {
        zs_error_set(error, ZS_ERR_FORMAT, "%s has slot events of %s, which %s lacks", import->name,
                     has_zen_slots(counts) ? "Zen 4 or later" : "Intel's", given->title);
        zs_error_advise(error, "correct --cpu, or leave it out");
        return ZS_ERR_FORMAT;
    }
    if (given && inferred && inferred->slots != given->slots)
        zs_slots_note(slots, "%s is %d wide, but a width of %d follows from %s.", given->title,
                      given->slots, inferred->slots, reason);
    if (given)
        return ZS_OK;
    *cpu = is_zen && inferred ? inferred : zs_cpu_facts(ZS_CPU_UNKNOWN);
    if (is_zen && inferred)
        zs_slots_note(slots, "The width of %d follows from %s; --cpu overrides it.",
                      inferred->slots, reason);
    bool is_whole;
    double sum = slots_per_cycle(counts, &is_whole);
    if (!is_zen || inferred || sum == 0)
        return ZS_OK;
    zs_error_set(
        error, ZS_ERR_FORMAT,
        "the width is ambiguous: the counts in %s come to %.1f slots per cycle, which %s",
        import->name, sum,
        is_whole && zen_of_width(sum, ZS_SLOTS_TOLERANCE)    ? "is not the frontend event's cmask"
        : is_whole || sum > zs_cpu_facts(ZS_CPU_ZEN5)->slots ? "is the width of no Zen core"
                                                             : "fits any Zen core");
    zs_error_advise(error, "give --cpu zen4 (6 wide), or --cpu zen5 or zen6 (8 wide)");
    return ZS_ERR_FORMAT;
}

static int refuse_unusable(const struct import *import, const struct zs_cpu_facts *cpu,
                           struct zs_error *error)
{
    const struct zs_counts *counts = &import->counts;
    char found[128] = "";
    double ipc = zs_counts_ratio(counts, ZS_IN_INSTRUCTIONS);
    if (counts->has[ZS_IN_CYCLES] && counts->total[ZS_IN_CYCLES] == 0)
        snprintf(found, sizeof found, " (its cycle count is zero)");
    else if (has_zen_slots(counts) && !counts->has[ZS_IN_CYCLES])
        snprintf(found, sizeof found, " (it has slot events, but no cycle count%s)",
                 import->saw_other_scope ? " with the same :u or :k" : "");
    else if (!isnan(ipc))
        snprintf(found, sizeof found, " (it gives only an IPC of %.2f)", ipc);
    else if (memchr(import->uncounted, true, sizeof import->uncounted))
        snprintf(found, sizeof found, " (its events are <not counted> or <not supported>)");
    zs_error_set(error, ZS_ERR_FORMAT,
                 "%s has no usable counts%s: Zen 4 and later need ls_not_halted_cyc with "
                 "ex_ret_ops, de_src_op_disp.all and de_no_dispatch_per_slot.{no_ops_from_frontend,"
                 "backend_stalls,smt_contention}; Intel needs slots with topdown-{retiring,"
                 "bad-spec,fe-bound,be-bound}",
                 import->name, found);
    if (cpu->generation == ZS_CPU_SKYLAKE)
        zs_error_advise(error, "on Skylake, collect them with `%s`", SKYLAKE_COMMAND);
    else
        zs_error_advise(error, "collect them with `%s`, or on Intel `%s`", ZEN_COMMAND,
                        INTEL_COMMAND);
    return ZS_ERR_FORMAT;
}

static void add_notes(const struct import *import, struct zs_slots *slots)
{
    for (enum zs_slot_event input = 0; input < ZS_IN_COUNT; input++)
        if (import->uncounted[input] && !import->counts.has[input] && input < ZS_IN_STALL_FRONTEND)
            zs_slots_note(slots, "%s was not counted, which is not a count of zero.",
                          zs_slot_event_perf_name(input));
    if (import->least_running < 100)
        zs_slots_note(slots,
                      "The events took turns on the counters, some for only %.0f%% of the "
                      "time, so the counts are scaled estimates.",
                      import->least_running);
    if (import->saw_spread)
        zs_slots_note(slots, "The file's cycle counts differ widely. Either it mixes runs, or the "
                             "run was too short for events to take turns.");
    if (import->intervals > 1)
        zs_slots_note(slots, "This is the sum of %zu intervals.", import->intervals);
    if (import->saw_labels)
        zs_slots_note(slots, "The file's CPUs, threads or cgroups are added up.");
    if (import->scope != ZS_MODES_BOTH)
        zs_slots_note(slots, "Only %s mode was counted.",
                      import->scope == ZS_MODES_USER ? "user" : "kernel");
    if (import->saw_other_scope)
        zs_slots_note(slots, "Counts with another :u or :k than the slot events were left out.");
    if (import->saw_atom)
        zs_slots_note(slots, "Counts from efficiency cores (cpu_atom) were left out.");
    if (import->saw_rounded)
        zs_slots_note(slots, "Some counts are in scientific notation, and have lost digits.");
    if (slots->stall_count && !has_zen_slots(&import->counts) && !has_intel_slots(&import->counts))
        zs_slots_note(slots,
                      "For shares of slots, collect `%s` on Zen 4 or later, or run "
                      "`zenscope topdown --model` anywhere.",
                      ZEN_COMMAND);
}

static int conclude(const struct import *import, const struct zs_cpu_facts *cpu,
                    struct zs_slots *slots, struct zs_error *error)
{
    zs_slots_init(slots, ZS_SLOTS_COUNTED);
    ZS_TRY(choose_cpu(import, &cpu, slots, error));
    if (!zs_counts_to_slots(&import->counts, cpu, slots))
        return refuse_unusable(import, cpu, error);
    snprintf(slots->source, sizeof slots->source, "perf stat output");
    add_notes(import, slots);
    for (enum zs_bucket bucket = 0; bucket < ZS_LEVEL1_COUNT && slots->has_smt_bucket; bucket++)
        if (isnan(slots->share[bucket]))
            zs_slots_note(slots, "For the buckets that were not measured, collect `%s`.",
                          ZEN_COMMAND);
    return ZS_OK;
}

int zs_stat_import(FILE *file, const char *name, const struct zs_cpu_facts *cpu,
                   struct zs_slots *slots, struct zs_error *error)
{
    struct import import = {.name = name, .time = NAN, .least_running = NAN};
    int status = read_lines(&import, file, error);
    if (status == ZS_OK)
        status = conclude(&import, cpu, slots, error);
    zs_vec_free(&import.entries);
    zs_vec_free(&import.readings);
    return status;
}
