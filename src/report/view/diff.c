/* The change in cost for each function, and the gate on the total. */
#include "report/view/diff.h"

#include <math.h>
#include <string.h>

#include "base/merge.h"
#include "base/util.h"
#include "code/names.h"
#include "report/costs.h"
#include "report/view/diff_calls.h"
#include "report/view/wording.h"

enum { ROWS_FOR_PEOPLE = 20, MOST_WARNINGS = 8 };

struct change {
    const char *module, *function;
    uint64_t costs[2];
};

struct differ {
    struct zs_request *request;
    const struct zs_diff_options *options;
    struct zs_intern texts;
    struct zs_costs sides[2];
    ZS_VEC(struct change) changes;
    const char *warnings[MOST_WARNINGS];
    size_t warning_count;
    struct zs_traces traces; /* with --same or --view calls */
    struct zs_lockstep comparison;
    struct zs_input inputs[3]; /* with --view calls: the two, and the noise */
    struct zs_query calls_query;
    struct zs_partings partings;
};

#define warn(differ, ...)                                                                          \
    ((differ)->warning_count < MOST_WARNINGS                                                       \
         ? (void)((differ)->warnings[(differ)->warning_count++] =                                  \
                      zs_intern_format(&(differ)->texts, __VA_ARGS__))                             \
         : (void)0)

static int refuse(const struct differ *differ, const char *why, struct zs_error *error)
{
    return zs_fail(error, ZS_ERR_FORMAT, "cannot compare %s and %s: %s",
                   differ->request->query.inputs[0].name, differ->request->query.inputs[1].name,
                   why);
}

static int check_kinds(const struct differ *differ, struct zs_error *error)
{
    const struct zs_input *inputs = differ->request->query.inputs;
    if ((inputs[0].kind == ZS_INPUT_SURVEY) != (inputs[1].kind == ZS_INPUT_SURVEY))
        return refuse(differ, "one is exact, from a trace, and the other is sampled", error);
    bool are_traces = inputs[0].kind == ZS_INPUT_TRACE && inputs[1].kind == ZS_INPUT_TRACE;
    if (differ->options->has_same && !are_traces)
        return refuse(differ, "--same needs two traces, since nothing else has the order", error);
    if (differ->options->shows_calls && !are_traces)
        return refuse(differ, "--view calls needs two traces, since nothing else has the order",
                      error);
    return ZS_OK;
}

static int check_scopes(struct differ *differ, struct zs_error *error)
{
    const struct zs_costs *a = &differ->sides[0], *b = &differ->sides[1];
    if (a->events != b->events || a->rates != b->rates) {
        zs_error_set(error, ZS_ERR_FORMAT,
                     "cannot compare %s and %s: one sampled %s at %s and the other %s at %s",
                     a->name, b->name, a->events, a->rates, b->events, b->rates);
        zs_error_advise(error, "record both with the same -e and the same -F or -c");
        return ZS_ERR_FORMAT;
    }
    if (!*a->scope != !*b->scope && !differ->request->query.function)
        return refuse(differ, "one covers a function and the other the whole program", error);
    if (a->scope != b->scope && !differ->request->query.function)
        warn(differ, "the recordings cover different functions: %s and %s", a->scope, b->scope);
    if (*a->cpu && *b->cpu && a->cpu != b->cpu)
        warn(differ, "the CPU differs (%s; %s), so libraries may have chosen other code", a->cpu,
             b->cpu);
    return ZS_OK;
}

static void check_endings(struct differ *differ)
{
    const struct zs_costs *a = &differ->sides[0], *b = &differ->sides[1];
    char name[ZS_SIGNAL_NAME_SIZE];
    for (const struct zs_costs *side = a; side <= b; side++)
        if (side->signal)
            warn(differ, "%s killed the run of %s", zs_signal_name(side->signal, name), side->name);
    if (a->exit_status >= 0 && b->exit_status >= 0 && a->exit_status != b->exit_status)
        warn(differ, "the exit status differs (%d; %d), so the runs may have done different work",
             a->exit_status, b->exit_status);
}

static const struct zs_cost_module *find_module(const struct zs_costs *costs, const char *name)
{
    zs_vec_each (module, &costs->modules)
        if (module->name == name)
            return module;
    return NULL;
}

/* The one program of `costs` that `other` does not have, or NULL. */
static const struct zs_cost_module *renamed_program(const struct zs_costs *costs,
                                                    const struct zs_costs *other)
{
    const struct zs_cost_module *found = NULL;
    zs_vec_each (module, &costs->modules) {
        if (zs_module_is_library(module->name) || find_module(other, module->name))
            continue;
        if (found)
            return NULL;
        found = module;
    }
    return found;
}

/* What `module` of the first side became: ./old becomes ./new, and libz.so.1.2 libz.so.1.3. */
static const struct zs_cost_module *successor(const struct differ *differ,
                                              const struct zs_cost_module *module)
{
    const struct zs_costs *a = &differ->sides[0], *b = &differ->sides[1];
    const struct zs_cost_module *same = find_module(b, module->name);
    if (same)
        return same;
    if (module == renamed_program(a, b))
        return renamed_program(b, a);
    const char *version = strstr(module->name, ".so.");
    zs_vec_each (other, &b->modules)
        if (version &&
            !strncmp(other->name, module->name, (size_t)(version - module->name) + strlen(".so.")))
            return other;
    return NULL;
}

/* A name made up from an address means nothing in another build. */
static void rename_functions(struct zs_costs *costs, const char *module, const char *as,
                             bool rebuilt)
{
    const char *unknown = zs_costs_keep(costs, "[unknown]");
    zs_vec_each (function, &costs->functions) {
        if (function->module != module)
            continue;
        function->module = as;
        if (rebuilt && zs_name_is_made_up(function->function))
            function->function = unknown;
    }
}

static void pair_modules(struct differ *differ)
{
    zs_vec_each (module, &differ->sides[0].modules) {
        const struct zs_cost_module *next = successor(differ, module);
        if (!next)
            continue;
        bool rebuilt = module->build_id != next->build_id;
        rename_functions(&differ->sides[0], module->name, next->name, rebuilt);
        rename_functions(&differ->sides[1], next->name, next->name, rebuilt);
        if (rebuilt && *module->build_id && *next->build_id && zs_module_is_library(module->name))
            warn(differ,
                 "the build id of %s differs (%.12s; %.12s), so the change may be its doing",
                 next->name, module->build_id, next->build_id);
    }
}

static int by_name(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    int order = strcmp(a->function, b->function);
    return order ? order : strcmp(a->module, b->module);
}

static void add_costs(void *kept, const void *other)
{
    struct change *sum = kept;
    const struct change *more = other;
    sum->costs[0] += more->costs[0];
    sum->costs[1] += more->costs[1];
}

static int64_t difference(const uint64_t costs[2])
{
    return (int64_t)(costs[1] - costs[0]);
}

static int largest_change_first(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    int order = ZS_COMPARE(llabs(difference(b->costs)), llabs(difference(a->costs)));
    if (!order)
        order = ZS_COMPARE(b->costs[1], a->costs[1]);
    return order ? order : by_name(a, b);
}

static bool pair_functions(struct differ *differ)
{
    for (size_t side = 0; side < 2; side++) {
        zs_vec_each (function, &differ->sides[side].functions) {
            struct change change = {function->module, function->function, {0}};
            change.costs[side] = function->cost;
            if (!zs_vec_push(&differ->changes, change))
                return false;
        }
    }
    zs_vec_merge(&differ->changes, by_name, add_costs);
    zs_vec_sort(&differ->changes, largest_change_first);
    return true;
}

static double percent_change(const uint64_t costs[2])
{
    return costs[0] ? 100.0 * (double)difference(costs) / (double)costs[0] : NAN;
}

static enum zs_tone tone_of(const uint64_t costs[2])
{
    return costs[1] > costs[0] ? ZS_TONE_BAD : costs[1] < costs[0] ? ZS_TONE_GOOD : ZS_TONE_PLAIN;
}

static void show_change(const struct zs_request *request, const struct change *change)
{
    bool for_people = zs_result_for_people(request->result);
    char *folded = for_people && !request->full_names ? zs_name_fold(change->function) : NULL;
    zs_result_row(request->result, zs_count(change->costs[0]), zs_count(change->costs[1]),
                  zs_toned(tone_of(change->costs), zs_change(difference(change->costs))),
                  zs_percent_change(percent_change(change->costs), for_people ? 2 : 4),
                  zs_text(change->module), zs_text(folded ? folded : change->function));
    free(folded);
}

static void show_changes(const struct differ *differ)
{
    static const struct zs_column columns[] = {{.key = "before"}, {.key = "after"},
                                               {.key = "change"}, {.key = "percent"},
                                               {.key = "module"}, {.key = "function"}};
    struct zs_result *result = differ->request->result;
    size_t count = differ->changes.count;
    while (zs_result_for_people(result) && count &&
           !difference(differ->changes.items[count - 1].costs))
        count--;
    if (!count && zs_result_for_people(result)) {
        zs_result_line(result, ZS_TONE_PLAIN, "%s", "");
        zs_result_line(result, ZS_TONE_PLAIN, "No function's count changed.");
        return;
    }
    zs_result_table(result, "functions", "Functions that changed", columns, ZS_COUNT(columns));
    size_t rows = zs_request_rows(differ->request, count, ROWS_FOR_PEOPLE);
    for (size_t i = 0; i < rows; i++)
        show_change(differ->request, &differ->changes.items[i]);
    zs_result_close(result);
}

static void show_warnings(const struct differ *differ)
{
    struct zs_result *result = differ->request->result;
    zs_result_list(result, "warnings", ZS_HIDDEN);
    for (size_t i = 0; i < differ->warning_count; i++) {
        if (!differ->warnings[i])
            continue;
        zs_result_fact(result, NULL, NULL, zs_text(differ->warnings[i]));
        zs_result_note(result, "warning: %s", differ->warnings[i]);
    }
    zs_result_close(result);
}

static void judge(const struct differ *differ, const uint64_t totals[2])
{
    const struct zs_diff_options *options = differ->options;
    if (!options->has_fail_over && !options->has_same)
        return;
    for (const struct zs_costs *side = differ->sides; side < differ->sides + 2; side++)
        if (side->truncated || !side->total)
            zs_request_fail_gate(differ->request, "the gate cannot pass: %s is %s", side->name,
                                 side->truncated ? "truncated" : "empty");
    const struct zs_costs *killed = &differ->sides[differ->sides[1].signal != 0];
    char name[ZS_SIGNAL_NAME_SIZE];
    if (differ->sides[0].signal != differ->sides[1].signal)
        zs_request_fail_gate(differ->request, "the gate cannot pass: %s killed only the run of %s",
                             zs_signal_name(killed->signal, name), killed->name);
    if (options->has_fail_over && percent_change(totals) > options->fail_over)
        zs_request_fail_gate(differ->request, "%s rose by %.4g%%, which is over %g%%",
                             differ->sides->unit, percent_change(totals), options->fail_over);
}

static void show(struct differ *differ)
{
    struct zs_request *request = differ->request;
    struct zs_result *result = request->result;
    const uint64_t totals[2] = {differ->sides[0].total, differ->sides[1].total};
    judge(differ, totals);
    zs_result_begin(result, differ->sides->evidence, "Difference");
    zs_result_fact(result, "unit", NULL, zs_text(differ->sides->unit));
    zs_result_fact(result, "before", NULL, zs_count(totals[0]));
    zs_result_fact(result, "after", NULL, zs_count(totals[1]));
    zs_result_fact(result, "change", NULL,
                   zs_toned(tone_of(totals), zs_change(difference(totals))));
    zs_result_fact(
        result, "percent", NULL,
        zs_toned(tone_of(totals),
                 zs_percent_change(percent_change(totals), zs_result_for_people(result) ? 2 : 6)));
    if (differ->options->has_same)
        zs_lockstep_show(&differ->comparison, &differ->traces, differ->options->same, request);
    else if (differ->options->has_fail_over)
        zs_result_fact(result, "passed", "within the limit", zs_flag(!request->gate_failure[0]));
    if (differ->options->shows_calls)
        zs_partings_show(&differ->partings, request);
    if (!differ->options->shows_calls || zs_request_is(request, ZS_FORMAT_JSON))
        show_changes(differ);
    show_warnings(differ);
    /* Counts of samples vary as Poisson counts do. */
    if (differ->sides->evidence == ZS_EVIDENCE_SAMPLED && totals[0])
        zs_result_note(result, "chance alone moves a total of this many samples by up to %.1f%%",
                       200 * sqrt((double)(totals[0] + totals[1])) / (double)totals[0]);
}

static int find_partings(struct differ *differ, struct zs_error *error)
{
    struct zs_query *query = &differ->calls_query;
    *query = differ->request->query;
    memcpy(differ->inputs, query->inputs, query->input_count * sizeof *query->inputs);
    query->inputs = differ->inputs;
    query->callees = true;
    if (differ->options->noise) {
        struct zs_input *noise = &differ->inputs[query->input_count++];
        ZS_TRY(zs_input_open(differ->options->noise, noise, error));
        if (noise->kind != ZS_INPUT_TRACE)
            return zs_fail(error, ZS_ERR_FORMAT, "--noise needs a trace, and %s is none",
                           noise->name);
    }
    ZS_TRY(zs_traces_open(&differ->traces, query, error));
    return zs_partings_find(&differ->partings, &differ->traces, error);
}

static int compare(struct differ *differ, struct zs_error *error)
{
    struct zs_request *request = differ->request;
    ZS_TRY(check_kinds(differ, error));
    for (size_t i = 0; i < 2; i++)
        ZS_TRY(zs_costs_load(&differ->sides[i], &differ->texts, &request->query.inputs[i],
                             &request->query, error));
    ZS_TRY(check_scopes(differ, error));
    if (differ->options->shows_calls)
        ZS_TRY(find_partings(differ, error));
    check_endings(differ);
    pair_modules(differ);
    if (!pair_functions(differ))
        return zs_fail_memory(error);
    if (differ->options->has_same) {
        ZS_TRY(zs_traces_open(&differ->traces, &request->query, error));
        ZS_TRY(zs_traces_compare(&differ->traces, &request->query, differ->options->same,
                                 &differ->comparison, error));
    }
    show(differ);
    return ZS_OK;
}

int zs_diff(struct zs_request *request, const struct zs_diff_options *options,
            struct zs_error *error)
{
    struct differ differ = {.request = request, .options = options, .inputs[2].fd = -1};
    int status = compare(&differ, error);
    zs_lockstep_free(&differ.comparison);
    zs_partings_free(&differ.partings);
    zs_traces_close(&differ.traces);
    zs_input_close(&differ.inputs[2]);
    zs_costs_free(&differ.sides[0]);
    zs_costs_free(&differ.sides[1]);
    zs_vec_free(&differ.changes);
    zs_intern_free(&differ.texts);
    return status;
}
