#include "report/view/topdown.h"

#include <math.h>
#include <stdarg.h>

#include "base/util.h"

static struct zs_value whole(double value)
{
    return zs_real(value, value == floor(value) || value >= 1000 ? 0 : 2);
}

static void show_rates(struct zs_result *result, const struct zs_topdown *topdown)
{
    const struct zs_slots *slots = &topdown->slots;
    const struct {
        const char *key, *label;
        struct zs_value value;
    } facts[] = {
        {"width", NULL, whole(slots->width)},
        {"cycles", NULL, whole(slots->cycles)},
        {"slots", NULL, whole(slots->total)},
        {"ipc", "IPC", zs_real(topdown->ipc, zs_result_for_people(result) ? 2 : 3)},
        {"cpi", "CPI", zs_real(topdown->cpi, 3)},
        {"ops_per_cycle", isnan(topdown->ipc) ? NULL : ZS_HIDDEN,
         zs_real(topdown->ops_per_cycle, 2)},
    };
    zs_result_fact(result, "source", ZS_HIDDEN, zs_text(slots->source));
    for (size_t i = 0; i < ZS_COUNT(facts); i++)
        zs_result_fact(result, facts[i].key,
                       isnan(facts[i].value.real) ? ZS_HIDDEN : facts[i].label, facts[i].value);
    if (slots->evidence == ZS_SLOTS_MODELLED) {
        zs_result_fact(result, "modelled_cycles", NULL, whole(slots->modelled_cycles));
        zs_result_fact(result, "model_error_percent", "model error",
                       zs_percent_change(slots->model_error_percent, 1));
    }
}

static const char *experiment_of(const struct zs_topdown *topdown)
{
    bool has_one = topdown->hypothesis != ZS_BUCKET_NONE;
    const char *own = has_one ? topdown->slots.experiments[topdown->hypothesis] : NULL;
    return own ? own : zs_bucket_experiment(topdown->hypothesis);
}

static void show_keys(struct zs_result *result, const struct zs_topdown *topdown)
{
    zs_result_object(result, "buckets", ZS_HIDDEN);
    for (enum zs_bucket b = 0; b < ZS_LEVEL1_COUNT; b++)
        zs_result_fact(result, zs_bucket_name(b), NULL, zs_percent(topdown->percent[b], 1));
    zs_result_fact(result, "unattributed", NULL, zs_percent(topdown->unattributed, 1));
    zs_result_close(result);
    zs_result_object(result, "level2", ZS_HIDDEN);
    for (enum zs_bucket b = ZS_LEVEL1_COUNT; b < ZS_BUCKET_COUNT; b++)
        zs_result_fact(result, zs_bucket_name(b), NULL, zs_percent(topdown->percent[b], 1));
    zs_result_close(result);

    const struct {
        const char *key;
        struct zs_value value;
    } facts[] = {
        {"consistent", zs_flag(topdown->consistent)},
        {"partial", zs_flag(topdown->partial)},
        {"hypothesis", zs_text(zs_bucket_name(topdown->hypothesis))},
        {"ipc_ceiling", zs_real(topdown->ipc_ceiling, 3)},
        {"headroom", zs_real(topdown->headroom, 3)},
        {"instructions_per_op", zs_real(topdown->instructions_per_op, 3)},
        {"ipc_limit", zs_real(topdown->ipc_limit, 3)},
        {"speedup_ceiling", zs_real(topdown->speedup_ceiling, 3)},
        {"experiment", zs_text(experiment_of(topdown))},
    };
    for (size_t i = 0; i < ZS_COUNT(facts); i++)
        zs_result_fact(result, facts[i].key, ZS_HIDDEN, facts[i].value);
}

static void show_bucket(struct zs_result *result, const struct zs_topdown *topdown,
                        enum zs_bucket bucket)
{
    enum zs_bucket parent = zs_bucket_parent(bucket);
    double percent = topdown->percent[bucket];
    bool is_child = parent != ZS_BUCKET_NONE;
    enum zs_tone tone = bucket == topdown->hypothesis ? ZS_TONE_WARN
                        : is_child                    ? ZS_TONE_DIM
                                                      : ZS_TONE_PLAIN;
    char meaning[96];
    if (is_child && topdown->percent[parent] > 0)
        snprintf(meaning, sizeof meaning, "%.0f%% of %s: %s",
                 100 * percent / topdown->percent[parent], zs_bucket_name(parent),
                 zs_bucket_meaning(bucket));
    else
        snprintf(meaning, sizeof meaning, "%s",
                 isnan(percent) ? "not measured" : zs_bucket_meaning(bucket));
    zs_result_row(result, zs_toned(tone, zs_indented(is_child, zs_text(zs_bucket_name(bucket)))),
                  zs_text(zs_bucket_name(parent)), zs_toned(tone, zs_percent(percent, 1)),
                  zs_toned(tone, zs_bar(fmin(fmax(percent, 0), 100))),
                  zs_toned(tone, zs_text(meaning)));
}

static void show_partition(struct zs_result *result, const struct zs_topdown *topdown)
{
    static const struct zs_column columns[] = {{"bucket", NULL},
                                               {"parent", ZS_HIDDEN},
                                               {"percent", "of slots"},
                                               {NULL, " "},
                                               {"meaning", " "}};
    zs_result_table(result, "partition", NULL, columns, ZS_COUNT(columns));
    for (enum zs_bucket b = 0; b < ZS_LEVEL1_COUNT; b++) {
        if (b == ZS_BUCKET_SMT_CONTENTION && isnan(topdown->percent[b]) &&
            !topdown->slots.has_smt_bucket)
            continue;
        show_bucket(result, topdown, b);
        enum zs_bucket first = zs_bucket_first_child(b);
        if (first != ZS_BUCKET_NONE && !isnan(topdown->percent[first])) {
            show_bucket(result, topdown, first);
            show_bucket(result, topdown, first + 1);
        }
    }
    double rest = topdown->unattributed;
    if (rest != 0 || !zs_result_for_people(result))
        zs_result_row(
            result, zs_text("unattributed"), zs_null(),
            zs_toned(topdown->consistent ? ZS_TONE_PLAIN : ZS_TONE_BAD, zs_percent(rest, 1)),
            zs_bar(fmax(rest, 0)),
            zs_text(rest < 0           ? "the buckets claim more slots than there were"
                    : topdown->partial ? "includes what was not measured"
                                       : "no bucket claims these"));
    zs_result_close(result);
    zs_result_note(result, "Shares are rounded to tenths by largest remainder, so that they sum to "
                           "100.0 and parts sum to their whole.");
}

static void show_stalls(struct zs_result *result, const struct zs_slots *slots)
{
    static const struct zs_column columns[] = {
        {"stall", NULL}, {"percent_of_cycles", "of cycles"}, {"description", "cycles in which"}};
    zs_result_line(result, ZS_TONE_PLAIN, "%s", "");
    zs_result_line(result, ZS_TONE_STRONG,
                   "These stalls are overlapping: one cycle can be in several, so they are not "
                   "shares and do not add up.");
    zs_result_table(result, "stalls", NULL, columns, ZS_COUNT(columns));
    for (size_t i = 0; i < slots->stall_count; i++)
        zs_result_row(result, zs_text(slots->stalls[i].name),
                      zs_percent(slots->stalls[i].percent_of_cycles, 1),
                      zs_text(slots->stalls[i].description));
    zs_result_close(result);
    zs_result_fact(result, "overlapping", ZS_HIDDEN, zs_flag(true));
    if (!zs_result_for_people(result))
        zs_result_note(result, "The stalls are overlapping, so they do not add up.");
}

/* In place for people, and as a note for machines. */
static void ZS_PRINTF(2) explain(struct zs_result *result, const char *format, ...)
{
    char sentence[ZS_SLOTS_NOTE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    if (zs_result_for_people(result))
        zs_result_line(result, ZS_TONE_PLAIN, "%s", sentence);
    else
        zs_result_note(result, "%s", sentence);
}

/* Says why an IPC, or its ceiling, is more than the core is wide. */
static void explain_excess(struct zs_result *result, const struct zs_topdown *topdown)
{
    const double rounding = 0.005;
    const struct zs_slots *slots = &topdown->slots;
    double highest = fmax(topdown->ipc_ceiling, topdown->ipc) - rounding;
    if (highest > slots->width && topdown->ipc_limit > slots->width + rounding)
        explain(result,
                "IPC can pass the width of %g because fused instructions share a slot. This code "
                "has %.2f to each, so the core allows it %.2f at most.",
                slots->width, topdown->instructions_per_op, topdown->ipc_limit);
    if (!(highest > topdown->ipc_limit))
        return;
    if (slots->evidence == ZS_SLOTS_MODELLED)
        explain(result,
                "Model error (%+.0f%%) takes the formula's ceiling to %.2f, past the %.2f that a "
                "width of %g allows: the shares are the model's, and the IPC is the timed run's.",
                slots->model_error_percent, highest + rounding, topdown->ipc_limit, slots->width);
    else
        explain(result,
                "The formula's ceiling is %.2f, past the %.2f that a width of %g allows, because "
                "the counts claim more slots than there were.",
                highest + rounding, topdown->ipc_limit, slots->width);
}

static void show_hypothesis(struct zs_result *result, const struct zs_topdown *topdown)
{
    enum zs_bucket hypothesis = topdown->hypothesis;
    zs_result_line(result, ZS_TONE_PLAIN, "%s", "");
    if (!topdown->consistent) {
        zs_result_line(result, ZS_TONE_BAD,
                       "No hypothesis: the counts are inconsistent. They are shown as they are, "
                       "not rescaled.");
        if (!zs_result_for_people(result))
            zs_result_note(result, "The counts are inconsistent, so there is no hypothesis.");
        return;
    }
    if (hypothesis == ZS_BUCKET_NONE) {
        zs_result_line(result, ZS_TONE_WARN, "No hypothesis: the evidence supports none.");
        return;
    }
    zs_result_line(result, ZS_TONE_STRONG, "Hypothesis: %s, with %.1f%% of slots (%s).",
                   zs_bucket_name(hypothesis), topdown->percent[hypothesis],
                   zs_bucket_meaning(hypothesis));
    double ceiling = fmin(topdown->ipc_ceiling, fmax(topdown->ipc_limit, topdown->ipc));
    if (!isnan(topdown->ipc_ceiling))
        zs_result_line(result, ZS_TONE_PLAIN,
                       "Upper bound, if all of those retired: IPC ceiling %.2f, headroom %.2f "
                       "(%.2f times as fast).",
                       ceiling, ceiling - topdown->ipc, ceiling / topdown->ipc);
    else if (!isnan(topdown->speedup_ceiling))
        zs_result_line(result, ZS_TONE_PLAIN,
                       "Upper bound, if all of those retired: %.2f times as fast. An IPC ceiling "
                       "needs counts of instructions and cycles.",
                       topdown->speedup_ceiling);
    explain_excess(result, topdown);
    zs_result_line(result, ZS_TONE_PLAIN, "Experiment: %s", experiment_of(topdown));
}

void zs_topdown_view(struct zs_result *result, const struct zs_topdown *topdown)
{
    static const enum zs_evidence evidence[] = {[ZS_SLOTS_COUNTED] = ZS_EVIDENCE_COUNTED,
                                                [ZS_SLOTS_MODELLED] = ZS_EVIDENCE_MODELLED,
                                                [ZS_SLOTS_GIVEN] = ZS_EVIDENCE_GIVEN};
    const struct zs_slots *slots = &topdown->slots;
    char title[sizeof slots->source + 16];
    snprintf(title, sizeof title, "Top-down%s%s", slots->source[0] ? ", from " : "", slots->source);
    zs_result_begin(result, evidence[slots->evidence], title);
    show_rates(result, topdown);
    show_keys(result, topdown);
    if (!isnan(topdown->unattributed))
        show_partition(result, topdown);
    if (slots->stall_count)
        show_stalls(result, slots);
    show_hypothesis(result, topdown);
    if (slots->truncated)
        zs_result_incomplete(result, "the figures cover only part of what was asked for");
    for (size_t i = 0; i < slots->note_count; i++)
        zs_result_note(result, "%s", slots->notes[i]);
}
