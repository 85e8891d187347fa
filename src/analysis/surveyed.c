#include "analysis/surveyed.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/generated_names.h"
#include "base/util.h"
#include "survey/wall.h"

/* How far the shares by samples may differ from those by period before a report says so. */
#define UNEVEN_PERIODS 0.05

static bool weighs_by_period(const struct zs_query *query)
{
    return query->by_period || query->wall;
}

static uint64_t weight_of(const struct zs_query *query, const struct zs_observation *seen)
{
    return weighs_by_period(query) ? seen->sample->period : 1;
}

int zs_surveyed_blame(const struct zs_input *input, int status, struct zs_error *error)
{
    if (status >= 0 || !error)
        return status;
    struct zs_error cause = *error;
    zs_error_set(error, status, "%s: %s", input->name, cause.message);
    zs_error_advise(error, "%s", cause.remedy);
    return status;
}

/* How many frames, from the innermost, are inside the outermost call of --function. */
static size_t depth_in_function(const struct zs_surveyed *surveyed,
                                const struct zs_observation *seen)
{
    struct zs_query own_code = *surveyed->query;
    own_code.callees = false;
    own_code.module = NULL;
    own_code.sources.count = 0;
    size_t depth = seen->frame_count;
    for (; depth; depth--) {
        const struct zs_binding *at = zs_surveyed_at(surveyed, seen->frames[depth - 1]);
        if (zs_program_keeps(surveyed->profile->program, &own_code, at->function, at->address))
            break;
    }
    return depth;
}

/* A stack that is `rooted` starts at the query's function. */
static bool push(struct zs_surveyed *surveyed, uint32_t function, bool rooted)
{
    const struct zs_function *found = zs_program_function(surveyed->profile->program, function);
    if (rooted && !surveyed->stack.count && !found->named)
        return true;
    struct zs_call_node call = {.function = function,
                                .kind = found->is_inlined ? ZS_CALL_INLINED : ZS_CALL_PLAIN};
    if (!found->is_inlined && surveyed->stack.count)
        call.site = surveyed->call_site;
    return zs_vec_push(&surveyed->stack, call);
}

static bool push_inlined(struct zs_surveyed *surveyed, uint32_t chain, bool rooted)
{
    if (chain == ZS_EMPTY_CHAIN)
        return true;
    const struct zs_inline_link *link = zs_inline_link(&surveyed->inlined, chain);
    return push_inlined(surveyed, link->outer, rooted) && push(surveyed, link->function, rooted);
}

/* Of the innermost `depth` frames. False when out of memory. */
static bool add_stack(struct zs_surveyed *surveyed, const struct zs_observation *seen, size_t depth)
{
    const struct zs_query *query = surveyed->query;
    struct zs_program *program = surveyed->profile->program;
    bool with_inlines = query->inlines && surveyed->parts & ZS_PROFILE_INLINED_CALLS;
    surveyed->stack.count = 0;
    for (size_t i = depth; i-- > 0;) {
        const struct zs_binding *at = zs_surveyed_at(surveyed, seen->frames[i]);
        if (!zs_program_is_in_sources(program, at->module, at->address)) {
            if (i == 0)
                return true;
            continue;
        }
        bool rooted = with_inlines && query->callees && i + 1 == depth;
        uint32_t chain = with_inlines
                             ? zs_inline_chains_at(&surveyed->inlined, at->module, at->address)
                             : ZS_EMPTY_CHAIN;
        if (!push(surveyed, at->function, rooted) || !push_inlined(surveyed, chain, rooted))
            return false;
        surveyed->call_site = at->address;
    }
    return !surveyed->inlined.out_of_memory &&
           zs_calltree_add_stack(&surveyed->profile->tree, surveyed->stack.items,
                                 surveyed->stack.count, weight_of(query, seen));
}

static void add_stack_cost(struct zs_surveyed *surveyed, const struct zs_observation *seen)
{
    struct zs_stack_costs *costs = &surveyed->stack_costs;
    if (!zs_surveyed_keeps(surveyed, zs_surveyed_at(surveyed, seen->frames[0])))
        return;
    uint32_t callers = ZS_CALLTREE_ROOT;
    for (size_t i = seen->frame_count; i-- > 0;) {
        const struct zs_binding *at = zs_surveyed_at(surveyed, seen->frames[i]);
        uint32_t place = zs_stack_costs_place(
            costs, (struct zs_code_place){at->address, at->module, at->function});
        if (i > 0)
            callers = zs_stack_costs_call(costs, callers, place);
        else
            zs_stack_costs_add(costs, callers, place, weight_of(surveyed->query, seen));
    }
}

static int observe(void *context, const struct zs_observation *seen, struct zs_error *error)
{
    struct zs_surveyed *surveyed = context;
    const struct zs_query *query = surveyed->query;
    for (size_t i = 0; i < seen->frame_count; i++)
        ZS_TRY(zs_binder_bind(&surveyed->binder, seen->frames[i], error));
    size_t depth =
        query->function && query->callees ? depth_in_function(surveyed, seen) : seen->frame_count;
    /* Pages and data sources are not kept by instruction, so they must be filtered now. */
    if (!depth || (surveyed->parts & ZS_PROFILE_ACCESSES &&
                   !zs_surveyed_keeps(surveyed, zs_surveyed_at(surveyed, seen->frames[0]))))
        return 0;
    if (surveyed->profile->has_tree && !add_stack(surveyed, seen, depth))
        return zs_fail_memory(error);
    if (surveyed->parts & ZS_PROFILE_STACK_COSTS)
        add_stack_cost(surveyed, seen);
    return 1;
}

static bool observe_access(void *context, const struct zs_observation *seen,
                           const struct zs_sampled_access *access)
{
    struct zs_surveyed *surveyed = context;
    return !zs_surveyed_keeps(surveyed, zs_surveyed_at(surveyed, seen->frames[0])) ||
           zs_sampled_lines_add(&surveyed->lines, &surveyed->binder, seen, access);
}

static void append(char *text, size_t size, const char *word)
{
    size_t length = strlen(text);
    snprintf(text + length, size - length, "%s%s", length ? ", " : "", word);
}

/* Of the file that has just been read. */
static struct zs_survey_facts gather_facts(const struct zs_aggregator *aggregator,
                                           const struct zs_perf_file *file)
{
    struct zs_survey_facts facts = {.truncated = file->cut[0]};
    for (size_t i = aggregator->first_event; i < aggregator->events.count; i++) {
        const struct zs_aggregator_event *event = &aggregator->events.items[i];
        char rate[48];
        if (!event->selected || !event->samples)
            continue;
        snprintf(rate, sizeof rate, event->attr.freq ? "%llu Hz" : "period %llu",
                 event->attr.sample_period);
        append(facts.events, sizeof facts.events, event->name);
        append(facts.rates, sizeof facts.rates, rate);
    }
    const char *cpu = file->meta.texts[ZS_META_CPU_NAME];
    snprintf(facts.cpu, sizeof facts.cpu, "%s", cpu ? cpu : "");
    return facts;
}

static int merge_facts(struct zs_surveyed *surveyed, const struct zs_input *input,
                       const struct zs_survey_facts *facts, struct zs_error *error)
{
    const struct zs_query *query = surveyed->query;
    struct zs_survey_facts *merged = &surveyed->facts;
    bool truncated = merged->truncated || facts->truncated;
    if (!merged->events[0])
        *merged = *facts;
    merged->truncated = truncated;
    if (!facts->events[0])
        return ZS_OK;
    if (strcmp(merged->events, facts->events) != 0)
        return zs_fail(error, ZS_ERR_FORMAT, "cannot merge its samples of %s with samples of %s",
                       facts->events, merged->events);
    if (strcmp(merged->rates, facts->rates) != 0 && !weighs_by_period(query))
        zs_note(query->notes,
                "%s was sampled at another rate (%s, not %s), so its samples weigh "
                "differently; --by-period evens that out",
                input->name, facts->rates, merged->rates);
    return ZS_OK;
}

static int read_file(struct zs_surveyed *surveyed, const struct zs_input *input,
                     struct zs_perf_file *file, struct zs_error *error)
{
    struct zs_notes *notes = surveyed->query->notes;
    ZS_TRY(zs_perf_file_open(file, input->fd, error));
    zs_namer_anticipate(&surveyed->binder.namer, &file->meta);
    ZS_TRY(zs_aggregator_read(&surveyed->aggregator, file, error));
    surveyed->file_bytes += file->size;
    if (file->cut[0] && !surveyed->aggregator.samples)
        return zs_fail(error, ZS_ERR_FORMAT, "%s, and has no samples before that", file->cut);
    if (file->cut[0])
        zs_note_incomplete(notes, "%s: %s", input->name, file->cut);
    if (file->late)
        zs_note(notes,
                "%s: %s records are more than %d MiB out of order, so some samples may be "
                "in the wrong module",
                input->name, zs_grouped(file->late), ZS_ORDER_MAX_BYTES >> 21);
    struct zs_survey_facts facts = gather_facts(&surveyed->aggregator, file);
    return merge_facts(surveyed, input, &facts, error);
}

static int read_files(struct zs_surveyed *surveyed, struct zs_error *error)
{
    const struct zs_query *query = surveyed->query;
    for (size_t i = 0; i < query->input_count; i++) {
        struct zs_perf_file file;
        int status = read_file(surveyed, &query->inputs[i], &file, error);
        if (i == 0)
            surveyed->machine = file.meta;
        else
            zs_perf_file_close(&file);
        ZS_TRY(zs_surveyed_blame(&query->inputs[i], status, error));
    }
    return zs_surveyed_blame(query->inputs,
                             zs_aggregator_check_not_empty(&surveyed->aggregator, error), error);
}

void zs_survey_note_losses(const struct zs_survey_totals *totals, struct zs_notes *notes)
{
    if (totals->lost)
        zs_note(notes,
                "the kernel lost %s records, beside %s samples kept; sample less often, or "
                "with a larger --data-size",
                zs_grouped(totals->lost), zs_grouped(totals->samples));
    if (totals->gaps)
        zs_note(notes, "an unknown number of records may be lost: a ring was full, or the "
                       "kernel stopped sampling");
    if (totals->throttles)
        zs_note(notes,
                "the kernel throttled sampling %s times, and what ran meanwhile is missing; "
                "sample less often",
                zs_grouped(totals->throttles));
}

void zs_aggregator_note_doubts(const struct zs_aggregator *aggregator, struct zs_notes *notes)
{
    zs_vec_each (event, &aggregator->events) {
        char skew[ZS_SKEW_TEXT_SIZE];
        if (!event->discarding_term)
            continue;
        zs_aggregator_describe_skew(event->name, event->discarding_term, &event->attr, skew);
        zs_note(notes, "%s", skew);
    }
    zs_survey_note_losses(&(struct zs_survey_totals){.samples = aggregator->samples,
                                                     .lost = aggregator->lost,
                                                     .gaps = aggregator->gaps,
                                                     .throttles = aggregator->throttles},
                          notes);
    char warning[ZS_CHAIN_WARNING_SIZE];
    if (zs_chain_ends_warn(&aggregator->chain_ends, aggregator->has_unwound_chains, warning))
        zs_note(notes, "%s", warning);
    if (aggregator->strays)
        zs_note_incomplete(notes,
                           "%s samples are of no event that the file describes, and are left out",
                           zs_grouped(aggregator->strays));
    if (aggregator->has_hardware_trace)
        zs_note(notes,
                "the file also holds a hardware trace, such as Intel PT, which is not decoded");
    if (aggregator->undecoded)
        zs_note(notes, "%s IBS samples have registers that are cut short or not valid",
                zs_grouped(aggregator->undecoded));
    if (aggregator->histogram.unlisted)
        zs_note_incomplete(notes, "edges, pages and cache lines are listed only up to %d each",
                           ZS_HISTOGRAM_MAX_ROWS);
}

static int note_events(const struct zs_surveyed *surveyed, struct zs_error *error)
{
    const struct zs_query *query = surveyed->query;
    const char *first = NULL;
    zs_vec_each (event, &surveyed->aggregator.events) {
        if (!event->selected || !event->samples)
            continue;
        if (query->wall && strcmp(event->name, ZS_WALL_EVENT) != 0) {
            zs_error_set(error, ZS_ERR_FORMAT,
                         "--wall needs samples by the wall clock, and those of %s miss all waiting",
                         event->name);
            zs_error_advise(error, "record with `zenscope sample --wall`");
            return ZS_ERR_FORMAT;
        }
        if (event->discarding_term && query->by_period)
            return zs_fail(error, ZS_ERR_ARGUMENT,
                           "--by-period cannot be used: %s skews the periods of %s",
                           event->discarding_term, event->name);
        if (event->ibs.guessed)
            zs_note(query->notes, "the file names no PMUs or CPU, so IBS samples were "
                                  "told by their shape, and no errata apply");
        if (first && strcmp(first, event->name) != 0)
            zs_note(query->notes,
                    "the samples of several events are added up (%s); --event NAME shows one",
                    surveyed->facts.events);
        first = first ? first : event->name;
    }
    return ZS_OK;
}

/* With a frequency, the kernel starts at a period of 1, so the first code gets too many samples. */
static void note_uneven_periods(const struct zs_surveyed *surveyed)
{
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    double period = 0, distance = 0;
    zs_vec_each (event, &surveyed->aggregator.events)
        if (event->discarding_term)
            return;
    zs_vec_each (hit, &histogram->hits)
        period += (double)hit->period;
    zs_vec_each (hit, &histogram->hits)
        distance += fabs((double)hit->period / period -
                         (double)hit->samples / (double)surveyed->aggregator.counted) /
                    2;
    if (distance > UNEVEN_PERIODS && !weighs_by_period(surveyed->query))
        zs_note(surveyed->query->notes,
                "the samples' periods vary; --by-period weighs each by its period, as "
                "perf's Overhead column does");
}

static void note_gaps_in_maps(const struct zs_surveyed *surveyed)
{
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    uint64_t nameless = 0, all = 0;
    for (uint32_t i = 0; i < histogram->hits.count; i++) {
        const struct zs_binding *at = zs_surveyed_at(surveyed, i);
        if (!at->has_map)
            continue;
        all += histogram->hits.items[i].samples;
        if (!zs_program_function(surveyed->profile->program, at->function)->size)
            nameless += histogram->hits.items[i].samples;
    }
    zs_generated_names_note_gaps(nameless, all, "samples", surveyed->query->notes);
}

static bool add_branch_sites(struct zs_surveyed *surveyed)
{
    struct zs_profile *profile = surveyed->profile;
    struct zs_branch_costs branches = {0};
    struct zs_map sampled = {0};
    bool fits = zs_surveyed_list_branches(surveyed, &branches);
    zs_vec_each (site, &profile->sites)
        fits = fits && zs_map_insert(&sampled, site->function);
    zs_vec_each (branch, &branches.all) {
        struct zs_site site = {branch->at.address, branch->at.module, branch->at.function,
                               .taken = branch->taken, .not_taken = branch->not_taken};
        if (fits && zs_map_find(&sampled, site.function) &&
            (branch->not_taken || zs_surveyed_is_conditional(surveyed, &branch->at)))
            fits = zs_vec_push(&profile->sites, site);
    }
    zs_map_free(&sampled);
    zs_vec_free(&branches.all);
    return fits;
}

static bool add_sites(struct zs_surveyed *surveyed)
{
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    for (uint32_t i = 0; i < histogram->hits.count; i++) {
        const struct zs_hit *hit = &histogram->hits.items[i];
        const struct zs_binding *at = zs_surveyed_at(surveyed, i);
        if (!hit->samples || !zs_surveyed_keeps(surveyed, at))
            continue;
        surveyed->samples += hit->samples;
        struct zs_site site = {at->address, at->module, at->function,
                               .count =
                                   weighs_by_period(surveyed->query) ? hit->period : hit->samples};
        if (site.count && !zs_vec_push(&surveyed->profile->sites, site))
            return false;
    }
    if (histogram->branches.count && !add_branch_sites(surveyed))
        return false;
    return zs_surveyed_add_edges(surveyed);
}

static struct zs_aggregator_options options_for(struct zs_surveyed *surveyed)
{
    const struct zs_query *query = surveyed->query;
    struct zs_aggregator_options options = {.parts = ZS_AGGREGATOR_CHAIN_ENDS,
                                            .symfs = query->symfs,
                                            .thread = query->thread,
                                            .event = query->event,
                                            .context = surveyed};
    if (surveyed->parts & (ZS_PROFILE_TREE | ZS_PROFILE_STACK_COSTS) ||
        (query->function && query->callees))
        options.parts |= ZS_AGGREGATOR_STACKS;
    if (surveyed->parts & ZS_PROFILE_EDGES)
        options.parts |= ZS_AGGREGATOR_BRANCHES;
    if (surveyed->parts & ZS_PROFILE_ACCESSES)
        options.parts |= ZS_AGGREGATOR_MEMORY;
    if (surveyed->parts & ZS_PROFILE_SHARING) {
        options.parts |= ZS_AGGREGATOR_STACKS;
        options.observe_access = observe_access;
    }
    bool filters_early = surveyed->parts & ZS_PROFILE_ACCESSES && zs_query_chooses_code(query);
    if (options.parts & ZS_AGGREGATOR_STACKS || filters_early)
        options.observe = observe;
    return options;
}

int zs_surveyed_open(struct zs_surveyed *surveyed, const struct zs_query *query, unsigned parts,
                     struct zs_error *error)
{
    struct zs_profile *profile = malloc(sizeof *profile);
    *surveyed = (struct zs_surveyed){.query = query, .parts = parts, .profile = profile};
    if (!profile)
        return zs_fail_memory(error);
    *profile = (struct zs_profile){.program = zs_program_new(query),
                                   .evidence = ZS_EVIDENCE_SAMPLED,
                                   .unit = query->wall        ? "wall_ns"
                                           : query->by_period ? "period"
                                                              : "samples",
                                   .has_tree = parts & ZS_PROFILE_TREE,
                                   .ranks_mere_callers = parts & ZS_PROFILE_MERE_CALLERS,
                                   .tree.by_site = parts & ZS_PROFILE_CALL_SITES};
    if (!profile->program)
        return zs_fail_memory(error);
    surveyed->inlined.program = profile->program;
    surveyed->stack_costs.program = profile->program;
    surveyed->aggregator.options = options_for(surveyed);
    surveyed->binder = (struct zs_binder){profile->program, &surveyed->aggregator.places,
                                          query->notes, .namer.symfs = query->symfs};
    if (query->last)
        return zs_fail(error, ZS_ERR_ARGUMENT,
                       "--last needs a trace: a survey does not know what ran last");
    ZS_TRY(read_files(surveyed, error));
    ZS_TRY(note_events(surveyed, error));
    zs_aggregator_note_doubts(&surveyed->aggregator, query->notes);
    note_uneven_periods(surveyed);
    if (surveyed->aggregator.options.parts & ZS_AGGREGATOR_STACKS && surveyed->aggregator.counted &&
        !surveyed->aggregator.with_chain)
        zs_note(query->notes, "the samples have no call chains, so each function stands "
                              "alone; sample with -g to record them");
    ZS_TRY(zs_binder_bind_all(&surveyed->binder, error));
    note_gaps_in_maps(surveyed);
    return add_sites(surveyed) ? ZS_OK : zs_fail_memory(error);
}

/* A function that only calls others is found by the stacks, so they may be why it was not. */
static void blame_short_chains(const struct zs_aggregator *aggregator, struct zs_error *error)
{
    char warning[ZS_CHAIN_WARNING_SIZE];
    if (zs_chain_ends_warn(&aggregator->chain_ends, aggregator->has_unwound_chains, warning))
        zs_error_advise(error, "%s", warning);
}

int zs_surveyed_finish(const struct zs_surveyed *surveyed, struct zs_error *error)
{
    int status = zs_profile_finish(surveyed->profile, surveyed->query, error);
    if (status == ZS_ERR_NOT_FOUND && error && strstr(error->message, "has no samples"))
        blame_short_chains(&surveyed->aggregator, error);
    ZS_TRY(status);
    if (!surveyed->samples && !surveyed->profile->functions.count)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "no sample passes the filters");
    return ZS_OK;
}

void zs_surveyed_close(struct zs_surveyed *surveyed)
{
    zs_binder_free(&surveyed->binder);
    zs_aggregator_free(&surveyed->aggregator);
    zs_meta_free(&surveyed->machine);
    zs_vec_free(&surveyed->stack);
    zs_sampled_lines_free(&surveyed->lines);
    zs_stack_costs_free(&surveyed->stack_costs);
    zs_inline_chains_free(&surveyed->inlined);
    if (surveyed->profile) {
        zs_program_delete(surveyed->profile->program);
        zs_profile_free(surveyed->profile);
    }
    free(surveyed->profile);
}
