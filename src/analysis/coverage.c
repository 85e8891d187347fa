#include "analysis/coverage.h"

#include <string.h>
#include <xxhash.h>

#include "analysis/coverage_scope.h"
#include "analysis/source_globs.h"
#include "analysis/static_blocks.h"
#include "analysis/trace_profile.h"
#include "analysis/vanished.h"
#include "base/merge.h"
#include "base/util.h"
#include "code/names.h"

struct builder {
    const struct zs_query *query;
    struct zs_program *program;
    struct zs_profile profile;
    struct zs_coverage_scope scope;
    struct zs_coverage *coverage;

    struct zs_map inlined;   /* by function: 1 + its index among the coverage's inlined ones */
    struct zs_map blocks;    /* by inlined function: 1 + the last block that had some of it */
    struct zs_map copies;    /* the inlined functions and calling lines of the current function */
    struct zs_map optimised; /* by the name of a file that has optimised code: 1 + its module */
    enum zs_optimisation optimisation; /* of the current function */
    bool may_be_optimised;
    bool has_toolchain_code, out_of_memory;
};

/* A branch to the next instruction has only one way to go. */
static bool has_directions(const struct zs_listing_row *row)
{
    return row->flow == ZS_FLOW_CONDITIONAL && row->target != row->site.address + row->site.length;
}

static void count_row(struct zs_covered_function *function, const struct zs_listing_row *row,
                      bool starts_block)
{
    function->blocks += starts_block;
    function->blocks_run += starts_block && row->site.count;
    if (!has_directions(row))
        return;
    function->directions += 2;
    function->directions_run += (uint64_t)(row->site.taken > 0) + (row->site.not_taken > 0);
}

static uint64_t *entry_of(struct builder *builder, struct zs_map *map, uint64_t key)
{
    uint64_t *entry = zs_map_insert(map, key);
    builder->out_of_memory |= !entry;
    return entry;
}

/* The frame after `frame` is that of its caller. */
static void add_inlined(struct builder *builder, const struct zs_listing_row *row,
                        const struct zs_source_frame *frame)
{
    struct zs_coverage *coverage = builder->coverage;
    const struct zs_site *site = &row->site;
    uint32_t id = zs_program_inlined_function(builder->program, site->module, site->address, frame);
    uint64_t *index = entry_of(builder, &builder->inlined, id);
    uint64_t *block = entry_of(builder, &builder->blocks, id);
    uint64_t *copy = entry_of(builder, &builder->copies, (uint64_t)id << 32 | frame[1].line);
    if (builder->out_of_memory)
        return;
    if (!*index) {
        struct zs_covered_function added = {.function = id, .frame = *frame};
        added.frame.line = frame->declared ? frame->declared : frame->line;
        if ((builder->out_of_memory = !zs_vec_push(&coverage->inlined, added)))
            return;
        *index = coverage->inlined.count;
    }
    struct zs_covered_function *function = &coverage->inlined.items[*index - 1];
    count_row(function, row, *block != coverage->blocks.count);
    *block = coverage->blocks.count;
    /* A copy has no entry, so it counts as often as the first of its instructions that ran. */
    if (*copy)
        return;
    *copy = site->count;
    function->count += site->count;
}

/* An instruction belongs to its own line, and to each line whose inlined call it is part of. */
static void add_lines(struct builder *builder, const struct zs_listing_row *row)
{
    const struct zs_site *site = &row->site;
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count = zs_program_frames_at(builder->program, site->module, site->address, frames);
    size_t depth = count;
    if (builder->scope.by_inlines && !zs_program_function(builder->program, site->function)->named)
        depth = zs_program_named_depth(builder->program, frames, count);
    for (size_t i = 0; i < depth; i++) {
        if (!frames[i].file || !zs_program_keeps_file(builder->program, frames[i].file))
            continue;
        struct zs_covered_line line = {frames[i].file, frames[i].line, site->count};
        builder->out_of_memory |= line.line && !zs_vec_push(&builder->coverage->lines, line);
        if (!builder->query->sources.count && zs_is_toolchain_file(line.file)) {
            builder->has_toolchain_code = true;
            continue;
        }
        if (i + 1 < count)
            add_inlined(builder, row, &frames[i]);
        builder->may_be_optimised |= builder->optimisation == ZS_PERHAPS_OPTIMISED;
        uint64_t *module = builder->optimisation == ZS_OPTIMISED
                               ? entry_of(builder, &builder->optimised, (uintptr_t)line.file)
                               : NULL;
        if (module)
            *module = site->module + UINT64_C(1);
    }
}

static void add_row(struct builder *builder, const struct zs_listing_row *row, bool starts_block)
{
    struct zs_coverage *coverage = builder->coverage;
    const struct zs_site *site = &row->site;
    struct zs_covered_block block = {site->address, site->count, site->function, 0,
                                     row->frame,    row->inlined};
    if (starts_block && !zs_vec_push(&coverage->blocks, block)) {
        builder->out_of_memory = true;
        return;
    }
    coverage->blocks.items[coverage->blocks.count - 1].instructions++;
    if (has_directions(row)) {
        struct zs_covered_branch branch = {site->address, row->target,     site->count,
                                           site->taken,   site->not_taken, site->function,
                                           row->frame,    row->inlined};
        builder->out_of_memory |= !zs_vec_push(&coverage->branches, branch);
    }
    add_lines(builder, row);
}

static void add_function(struct builder *builder, uint32_t id, const struct zs_listing *listing,
                         uint8_t *roles)
{
    const struct zs_function *whole = zs_program_function(builder->program, id);
    struct zs_image *image = zs_program_image(builder->program, whole->module);
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t depth = zs_program_frames_at(builder->program, whole->module, whole->address, frames);
    struct zs_covered_function function = {
        .function = id,
        .frame = frames[depth - 1],
        .count = listing->rows.items->site.count,
        .is_foreign = !zs_program_keeps_file(builder->program, frames[depth - 1].file),
        .is_cold_part = zs_name_is_cold_part(whole->symbol)};
    builder->optimisation = image ? zs_source_optimisation(image, whole->address) : ZS_UNOPTIMISED;
    zs_map_free(&builder->copies);
    zs_listing_find_blocks(listing, image, roles);
    bool starts_block = false;
    for (size_t i = 0; i < listing->rows.count && !builder->out_of_memory; i++) {
        const struct zs_listing_row *row = &listing->rows.items[i];
        starts_block |= roles[i] == ZS_ROW_LEADER;
        if (row->callee)
            zs_coverage_scope_follow(&builder->scope, row->site.module, row->target);
        if (roles[i] == ZS_ROW_PADDING || !zs_coverage_scope_has(&builder->scope, &row->site))
            continue;
        add_row(builder, row, starts_block);
        count_row(&function, row, starts_block);
        starts_block = false;
    }
    builder->out_of_memory |=
        function.blocks && !zs_vec_push(&builder->coverage->functions, function);
}

static int cover_function(struct builder *builder, uint32_t id, struct zs_error *error)
{
    const struct zs_profile *profile = &builder->profile;
    struct zs_function_cost cost = {.function = id};
    const struct zs_site *site = zs_profile_site_at(profile, id, 0);
    if (site)
        cost.first_site = (size_t)(site - profile->sites.items);
    while (site && cost.first_site + cost.site_count < profile->sites.count &&
           site[cost.site_count].function == id)
        cost.site_count++;
    struct zs_listing listing;
    int status = zs_listing_build(profile, &cost, &listing, error);
    uint8_t *roles = malloc(listing.rows.count + 1);
    builder->out_of_memory |= !roles;
    if (status == ZS_OK && roles && listing.rows.count)
        add_function(builder, id, &listing, roles);
    free(roles);
    zs_vec_free(&listing.rows);
    return builder->out_of_memory ? zs_fail_memory(error) : status;
}

static bool has_lines(const struct builder *builder, uint32_t function)
{
    const struct zs_function *found = zs_program_function(builder->program, function);
    return zs_program_has_lines(builder->program, found->module, found->address);
}

static int cover_chosen(struct builder *builder, struct zs_error *error)
{
    const struct zs_coverage_scope *scope = &builder->scope;
    /* If some of the chosen code has lines, the rest is not the user's. */
    bool needs_lines = false;
    zs_vec_each (function, &scope->chosen)
        needs_lines |= has_lines(builder, *function);
    size_t without_lines = 0;
    /* Following calls adds to the list meanwhile. */
    for (size_t i = 0; i < scope->chosen.count; i++) {
        uint32_t function = scope->chosen.items[i];
        if (i >= scope->asked_for && needs_lines && !has_lines(builder, function))
            without_lines++;
        else
            ZS_TRY(cover_function(builder, function, error));
    }
    if (without_lines && !builder->query->sources.count)
        zs_note(builder->query->notes,
                "%zu functions without line information are left out; --function or "
                "--module selects them",
                without_lines);
    return scope->out_of_memory ? zs_fail_memory(error) : ZS_OK;
}

static int by_file_and_line(const void *left, const void *right)
{
    const struct zs_covered_line *a = left, *b = right;
    return a->file != b->file ? strcmp(a->file, b->file) : ZS_COMPARE(a->line, b->line);
}

static void keep_most_run(void *kept, const void *other)
{
    struct zs_covered_line *sum = kept;
    const struct zs_covered_line *more = other;
    sum->count = ZS_MAX(sum->count, more->count);
}

/* Names are interned, so their addresses will do. Static functions of two files may share one. */
static uint64_t source_key(const struct zs_covered_function *function)
{
    const uintptr_t parts[] = {(uintptr_t)function->frame.function,
                               (uintptr_t)function->frame.file};
    return XXH3_64bits(parts, sizeof parts);
}

/* A function can be both inlined and kept whole. It has run if either has. */
static void join_inlined_to_whole(struct builder *builder)
{
    struct zs_coverage *coverage = builder->coverage;
    struct zs_map wholes = {0};
    zs_vec_each (whole, &coverage->functions) {
        uint64_t *entry = entry_of(builder, &wholes, source_key(whole));
        if (entry)
            *entry = (uintptr_t)whole;
    }
    size_t kept = 0;
    zs_vec_each (inlined, &coverage->inlined) {
        const uint64_t *entry = zs_map_find(&wholes, source_key(inlined));
        if (!entry) {
            coverage->inlined.items[kept++] = *inlined;
            continue;
        }
        struct zs_covered_function *whole = (struct zs_covered_function *)(uintptr_t)*entry;
        whole->count += inlined->count;
    }
    coverage->inlined.count = kept;
    zs_map_free(&wholes);
}

/* `covered` are the lines of one file. */
static void add_vanished(struct builder *builder, uint32_t module,
                         const struct zs_covered_line *covered, size_t count)
{
    uint32_t length = zs_program_source_length(builder->program, module, covered->file);
    struct zs_source_line *lines = calloc((size_t)length + 1, sizeof *lines);
    if (!lines) {
        builder->out_of_memory = true;
        return;
    }
    for (uint32_t i = 0; i < length; i++)
        lines[i].text = zs_program_source(builder->program, module, covered->file, i + 1);
    for (size_t i = 0; i < count && covered[i].line <= length; i++)
        lines[covered[i].line - 1].has_code = true;
    builder->out_of_memory |= !zs_find_vanished(lines, length);
    builder->coverage->unread_files += !length;
    for (uint32_t i = 0; i < length; i++) {
        struct zs_vanished_line line = {{.file = covered->file, .line = i + 1}, module};
        builder->out_of_memory |=
            lines[i].vanished && !zs_vec_push(&builder->coverage->vanished, line);
    }
    free(lines);
}

static void add_files(struct builder *builder)
{
    struct zs_coverage *coverage = builder->coverage;
    for (size_t at = 0; at < coverage->lines.count;) {
        const struct zs_covered_line *first = &coverage->lines.items[at];
        struct zs_covered_file file = {.file = first->file};
        for (; at < coverage->lines.count && coverage->lines.items[at].file == file.file; at++) {
            file.lines++;
            file.lines_run += coverage->lines.items[at].count > 0;
        }
        coverage->lines_run += file.lines_run;
        builder->out_of_memory |= !zs_vec_push(&coverage->files, file);
        const uint64_t *module = zs_map_find(&builder->optimised, (uintptr_t)file.file);
        if (module)
            add_vanished(builder, (uint32_t)(*module - 1), first, file.lines);
    }
}

static void total(struct builder *builder)
{
    struct zs_coverage *coverage = builder->coverage;
    join_inlined_to_whole(builder);
    zs_vec_each (function, &coverage->functions) {
        coverage->blocks_run += function->blocks_run;
        coverage->directions_run += function->directions_run;
        coverage->function_count += zs_covered_function_counts(function);
        coverage->functions_run +=
            zs_covered_function_counts(function) && (function->blocks_run || function->count);
    }
    coverage->function_count += coverage->inlined.count;
    zs_vec_each (function, &coverage->inlined)
        coverage->functions_run += function->count > 0;
    zs_vec_merge(&coverage->lines, by_file_and_line, keep_most_run);
    add_files(builder);
    coverage->is_optimised = builder->optimised.count > 0;
}

/* A function can be both inlined at every call and kept whole, which is then dead code. */
static void note_inlined_copy(const struct builder *builder)
{
    struct zs_map unrun = {0}, modules = {0}; /* names are interned, so their addresses will do */
    zs_vec_each (covered, &builder->coverage->functions) {
        const struct zs_function *function =
            zs_program_function(builder->program, covered->function);
        if (!covered->blocks_run && zs_map_insert(&modules, function->module))
            zs_map_insert(&unrun, (uintptr_t)function->symbol);
    }
    const char *found = NULL;
    for (size_t at = 0; !found && at < builder->profile.sites.count; at++) {
        const struct zs_site *site = &builder->profile.sites.items[at];
        struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
        size_t depth =
            zs_map_find(&modules, site->module)
                ? zs_program_frames_at(builder->program, site->module, site->address, frames)
                : 0;
        for (size_t i = 0; i + 1 < depth; i++)
            found = zs_map_find(&unrun, (uintptr_t)frames[i].function) ? frames[i].function : found;
    }
    if (found)
        zs_note(builder->query->notes,
                "%s ran only where it was inlined, so its own copy counts as missed; the "
                "count of lines, and --inlines with --function, take in the inlined code",
                zs_program_spell(builder->program, found));
    zs_map_free(&unrun);
    zs_map_free(&modules);
}

static void note_doubts(const struct builder *builder)
{
    const struct zs_coverage *coverage = builder->coverage;
    struct zs_notes *notes = builder->query->notes;
    note_inlined_copy(builder);
    if (coverage->is_optimised)
        zs_note(
            notes,
            "the code is optimised, which blurs lines: a line counts as run if an "
            "instruction that was moved from it ran, and one that was optimised away "
            "counts neither way; for exact lines, build with -O0, or in Go with -gcflags='-N -l'");
    else if (builder->may_be_optimised)
        zs_note(notes,
                "the debug information does not show whether the code is optimised, which "
                "would blur its lines and hide those that were optimised away; build with -g, "
                "or in Rust with -C debuginfo=2");
    if (coverage->unread_files)
        zs_note(notes,
                "lines that were optimised away are not counted in %zu of the files, whose "
                "text is not at hand",
                coverage->unread_files);
    if (builder->has_toolchain_code)
        zs_note(notes, "the totals take in code from the toolchain's own files; --source GLOB "
                       "keeps only yours");
}

static int explain_nothing(const struct builder *builder, struct zs_error *error)
{
    const struct zs_query *query = builder->query;
    ZS_TRY(zs_program_check_sources(builder->program, error));
    ZS_TRY(zs_program_check_function(builder->program, error));
    if (!query->function)
        return zs_fail(error, ZS_ERR_NOT_FOUND, "those source files have no code to cover");
    return zs_fail(error, ZS_ERR_NOT_FOUND, "function '%s' is not in the chosen %s",
                   query->function, query->sources.count ? "source files" : "modules");
}

static int build(struct builder *builder, const struct zs_traces *traces, struct zs_error *error)
{
    const struct zs_query *query = builder->query;
    struct zs_query unfiltered = *query;
    unfiltered.function = unfiltered.module = NULL;
    unfiltered.sources.count = 0;
    ZS_TRY(zs_traces_profile(traces, &unfiltered, ZS_PROFILE_EDGES, &builder->profile, error));
    ZS_TRY(zs_coverage_scope_init(&builder->scope, traces, &builder->profile, error));
    ZS_TRY(cover_chosen(builder, error));
    if (!builder->coverage->blocks.count && (query->function || query->sources.count))
        return explain_nothing(builder, error);
    total(builder);
    note_doubts(builder);
    return builder->out_of_memory ? zs_fail_memory(error)
                                  : zs_program_status(builder->program, error);
}

int zs_coverage_build(const struct zs_traces *traces, const struct zs_query *query,
                      struct zs_coverage *coverage, struct zs_error *error)
{
    *coverage = (struct zs_coverage){.program = traces->program};
    struct builder builder = {.query = query, .program = traces->program, .coverage = coverage};
    int status = build(&builder, traces, error);
    zs_profile_free(&builder.profile);
    zs_coverage_scope_free(&builder.scope);
    zs_map_free(&builder.inlined);
    zs_map_free(&builder.blocks);
    zs_map_free(&builder.copies);
    zs_map_free(&builder.optimised);
    return status;
}

void zs_coverage_free(struct zs_coverage *coverage)
{
    zs_vec_free(&coverage->functions);
    zs_vec_free(&coverage->inlined);
    zs_vec_free(&coverage->blocks);
    zs_vec_free(&coverage->branches);
    zs_vec_free(&coverage->lines);
    zs_vec_free(&coverage->files);
    zs_vec_free(&coverage->vanished);
}
