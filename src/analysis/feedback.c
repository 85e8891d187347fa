/* Each kind of recording says how many ranges start and end at each address. One sweep pairs them.
 */
#include "analysis/feedback.h"

#include "analysis/main_module.h"
#include "analysis/trace_profile.h"
#include "base/merge.h"
#include "base/util.h"
#include "code/names.h"

struct boundary {
    uint64_t address;
    uint64_t starts, ends;
    uint64_t joins; /* how many of the starts may continue a range that ends here */
};

struct builder {
    struct zs_feedback *feedback;
    struct zs_program *program;
    struct zs_main_module main;
    ZS_VEC(struct boundary) boundaries;
    bool out_of_memory;
};

static bool is_ours(const struct builder *builder, uint32_t module)
{
    return zs_program_module(builder->program, module)->identity == builder->main.module;
}

static void add_boundary(struct builder *builder, struct boundary boundary)
{
    if (boundary.starts || boundary.ends)
        builder->out_of_memory |= !zs_vec_push(&builder->boundaries, boundary);
}

static int by_address(const void *left, const void *right)
{
    const struct boundary *a = left, *b = right;
    return ZS_COMPARE(a->address, b->address);
}

static void merge_boundary(void *kept, const void *other)
{
    struct boundary *sum = kept;
    const struct boundary *more = other;
    sum->starts += more->starts;
    sum->ends += more->ends;
    sum->joins += more->joins;
}

static int by_ends(const void *left, const void *right)
{
    const struct zs_passage *a = left, *b = right;
    return a->from != b->from ? ZS_COMPARE(a->from, b->from) : ZS_COMPARE(a->to, b->to);
}

static void merge_passage(void *kept, const void *other)
{
    struct zs_passage *sum = kept;
    const struct zs_passage *more = other;
    sum->count += more->count;
    sum->mispredicted += more->mispredicted;
}

/* No compiler made a PLT stub, and BOLT counts a range in one as a mismatch. */
static bool keeps(const struct builder *builder, uint64_t address)
{
    struct zs_program *program = builder->program;
    uint32_t function = zs_program_function_at(program, builder->main.module, address);
    if (zs_name_is_plt_stub(zs_program_function(program, function)->symbol))
        return false;
    struct zs_query query = *zs_program_query(program);
    query.module = NULL;
    return zs_program_keeps(program, &query, function, address);
}

static void pair_boundaries(struct builder *builder)
{
    struct zs_passages open = {0};
    zs_vec_merge(&builder->boundaries, by_address, merge_boundary);
    zs_vec_each (boundary, &builder->boundaries) {
        uint64_t joined = ZS_MIN(boundary->joins, boundary->ends);
        struct zs_passage begun = {.from = boundary->address, .count = boundary->starts - joined};
        if (begun.count)
            builder->out_of_memory |= !zs_vec_push(&open, begun);
        for (uint64_t ends = boundary->ends - joined; ends && open.count;) {
            struct zs_passage *latest = &open.items[open.count - 1];
            struct zs_passage range = {.from = latest->from,
                                       .to = boundary->address,
                                       .count = ZS_MIN(ends, latest->count)};
            if (keeps(builder, range.from))
                builder->out_of_memory |= !zs_vec_push(&builder->feedback->ranges, range);
            ends -= range.count;
            latest->count -= range.count;
            open.count -= !latest->count;
        }
    }
    zs_vec_free(&open);
    zs_vec_merge(&builder->feedback->ranges, by_ends, merge_passage);
}

static uint64_t end_of_branch(const struct builder *builder, uint32_t function, uint64_t address)
{
    uint32_t module = zs_program_function(builder->program, function)->module;
    return is_ours(builder, module) ? address : ZS_OUTSIDE;
}

static void add_branches(struct builder *builder, const struct zs_profile *profile)
{
    zs_vec_each (edge, &profile->edges) {
        struct zs_passage branch = {end_of_branch(builder, edge->from_function, edge->from),
                                    end_of_branch(builder, edge->to_function, edge->to),
                                    edge->count, edge->mispredicted};
        if (branch.from != ZS_OUTSIDE || branch.to != ZS_OUTSIDE)
            builder->out_of_memory |= !zs_vec_push(&builder->feedback->branches, branch);
    }
    zs_vec_merge(&builder->feedback->branches, by_ends, merge_passage);
}

static int choose_module(struct builder *builder, const struct zs_profile *profile,
                         struct zs_error *error)
{
    struct zs_feedback *feedback = builder->feedback;
    ZS_TRY(zs_profile_main_module(profile, &builder->main, error));
    feedback->evidence = profile->evidence;
    feedback->has_lines = builder->main.has_lines;
    feedback->module = zs_program_module(builder->program, builder->main.module);
    feedback->image = zs_program_image(builder->program, builder->main.module);
    if (feedback->image && feedback->module->path[0] == '/')
        return ZS_OK;
    zs_error_set(error, ZS_ERR_NOT_FOUND, "%s is gone, has been rebuilt since, or is not a file",
                 feedback->module->path);
    zs_error_advise(error, "record again, or name a folder with the recorded build in --symfs");
    return ZS_ERR_NOT_FOUND;
}

static int finish(struct builder *builder, const struct zs_profile *profile, struct zs_error *error)
{
    const struct zs_query *query = zs_program_query(builder->program);
    const char *name = builder->feedback->module->name;
    pair_boundaries(builder);
    add_branches(builder, profile);
    zs_vec_free(&builder->boundaries);
    if (builder->out_of_memory)
        return zs_fail_memory(error);
    if (!builder->feedback->ranges.count) {
        zs_error_set(error, ZS_ERR_NOT_FOUND, "the recording shows no stretch of %s running", name);
        zs_error_advise(error, "record for longer, and with every kind of branch");
        return ZS_ERR_NOT_FOUND;
    }
    if (builder->main.rival != ZS_UNKNOWN)
        zs_note(query->notes, "this is the profile of %s; --module chooses another, such as %s",
                name, zs_program_module(builder->program, builder->main.rival)->name);
    if (query->function || query->sources.count || query->last)
        zs_note(query->notes, "the code that was filtered out will be taken for cold");
    return ZS_OK;
}

static int refuse_mixture(const struct builder *builder, uint32_t other, struct zs_error *error)
{
    zs_error_set(error, ZS_ERR_FORMAT,
                 "the recordings are of different programs or builds: %s and %s",
                 builder->feedback->module->name, zs_program_module(builder->program, other)->name);
    zs_error_advise(error, "record one build, or choose one with --module");
    return ZS_ERR_FORMAT;
}

static int check_each_trace(const struct builder *builder, const struct zs_traces *traces,
                            struct zs_error *error)
{
    const struct zs_query *query = zs_program_query(builder->program);
    for (const struct zs_recording *one = traces->all; one < traces->all + traces->count; one++) {
        bool has_module = false;
        for (uint32_t i = 0; i < one->info->module_count; i++)
            has_module |= is_ours(builder, one->modules[i]);
        if (!has_module && builder->main.rival != ZS_UNKNOWN)
            return refuse_mixture(builder, builder->main.rival, error);
        if (!has_module)
            zs_note(query->notes, "%s adds nothing: this build of %s is not in it", one->name,
                    builder->feedback->module->name);
        if (one->info->function)
            zs_note(query->notes,
                    "only calls of %s were traced, so the rest will be taken for cold",
                    one->info->function);
    }
    return ZS_OK;
}

/* How often control went on from one site to the next without a taken branch. */
static uint64_t steps_between(const struct zs_site *site, const struct zs_site *next)
{
    if (next->module != site->module || next->address != site->address + site->length)
        return 0;
    return ZS_MIN(site->count, site->not_taken + next->count - next->entries);
}

static void bound_sites(struct builder *builder, const struct zs_profile *profile)
{
    uint64_t arrivals = 0;
    for (size_t i = 0; i < profile->sites.count; i++) {
        const struct zs_site *site = &profile->sites.items[i];
        uint64_t onward = 0;
        if (i + 1 < profile->sites.count)
            onward = ZS_MIN(steps_between(site, site + 1), site[1].count);
        if (is_ours(builder, site->module))
            add_boundary(builder, (struct boundary){.address = site->address,
                                                    .starts = site->count - arrivals,
                                                    .ends = site->count - onward});
        arrivals = onward;
    }
}

static int profile_traces(struct builder *builder, const struct zs_traces *traces,
                          const struct zs_profile *profile, struct zs_error *error)
{
    ZS_TRY(choose_module(builder, profile, error));
    ZS_TRY(check_each_trace(builder, traces, error));
    bound_sites(builder, profile);
    return finish(builder, profile, error);
}

int zs_traces_feedback(const struct zs_traces *traces, const struct zs_query *query,
                       struct zs_feedback *feedback, struct zs_error *error)
{
    *feedback = (struct zs_feedback){0};
    struct builder builder = {.feedback = feedback, .program = traces->program};
    struct zs_profile profile;
    int status = zs_traces_profile(traces, query, ZS_PROFILE_EDGES, &profile, error);
    if (status == ZS_OK)
        status = profile_traces(&builder, traces, &profile, error);
    zs_profile_free(&profile);
    return status;
}

/* Adds ranges from `start` to the next branch, which with `falls_through` is not the one there. */
static void bound_block(struct builder *builder, uint64_t start, uint64_t count, bool falls_through)
{
    struct zs_insn insn;
    for (uint64_t at = start;; at = zs_insn_end(&insn)) {
        size_t size;
        const uint8_t *bytes = zs_image_bytes_at(builder->feedback->image, at, &size);
        if (!bytes || zs_insn_decode(bytes, size, at, &insn) != ZS_DECODE_OK)
            return;
        bool stops = zs_flow_is_branch(insn.flow) || insn.traits & ZS_INSN_TRAPS;
        if (stops && (at != start || !falls_through))
            break;
    }
    add_boundary(builder, (struct boundary){start, count, .joins = falls_through ? count : 0});
    add_boundary(builder, (struct boundary){insn.address, .ends = count});
}

/* IBS shows one branch at a time. Whichever way it went, the code ran on to the next. */
static void bound_lone_branches(struct builder *builder, const struct zs_surveyed *surveyed)
{
    struct zs_branch_costs branches = {0};
    builder->out_of_memory |= !zs_surveyed_list_branches(surveyed, &branches);
    zs_vec_each (branch, &branches.all)
        if (branch->not_taken && is_ours(builder, branch->at.module))
            bound_block(builder, branch->at.address, branch->not_taken, true);
    zs_vec_free(&branches.all);
    zs_vec_each (edge, &surveyed->profile->edges)
        if (end_of_branch(builder, edge->to_function, edge->to) != ZS_OUTSIDE)
            bound_block(builder, edge->to, edge->count, false);
}

static void bound_samples(struct builder *builder, const struct zs_surveyed *surveyed)
{
    const struct zs_histogram *histogram = &surveyed->aggregator.histogram;
    bool has_runs = false, has_lone_branches = false;
    for (uint32_t i = 0; i < histogram->branches.count; i++) {
        const struct zs_branch_hit *hit = &histogram->branches.items[i];
        const struct zs_binding *at = zs_surveyed_at(surveyed, i);
        has_runs |= hit->run_starts > 0;
        has_lone_branches |= hit->taken || hit->not_taken;
        if (is_ours(builder, at->module))
            add_boundary(builder,
                         (struct boundary){at->address, hit->run_starts, .ends = hit->run_ends});
    }
    if (has_lone_branches && !has_runs)
        bound_lone_branches(builder, surveyed);
}

int zs_surveyed_feedback(const struct zs_surveyed *surveyed, struct zs_feedback *feedback,
                         struct zs_error *error)
{
    *feedback = (struct zs_feedback){0};
    const struct zs_query *query = surveyed->query;
    const struct zs_profile *profile = surveyed->profile;
    struct builder builder = {.feedback = feedback, .program = profile->program};
    if (!surveyed->aggregator.histogram.edges.count) {
        zs_error_set(error, ZS_ERR_FORMAT, "the samples of %s hold no branches",
                     query->inputs->name);
        zs_error_advise(error, "record with `zenscope trace`, or with `zenscope sample -b` or IBS");
        return ZS_ERR_FORMAT;
    }
    if (query->module)
        ZS_TRY(zs_program_check_module(profile->program, error));
    ZS_TRY(zs_program_check_sources(profile->program, error));
    if (query->function && !profile->edges.count)
        ZS_TRY(zs_program_check_function(profile->program, error));
    ZS_TRY(choose_module(&builder, profile, error));
    /* Which file a sample came from is not kept, so any second program may be another build. */
    if (query->input_count > 1 && builder.main.rival != ZS_UNKNOWN)
        return refuse_mixture(&builder, builder.main.rival, error);
    bound_samples(&builder, surveyed);
    return finish(&builder, profile, error);
}

void zs_feedback_free(struct zs_feedback *feedback)
{
    zs_vec_free(&feedback->ranges);
    zs_vec_free(&feedback->branches);
}
