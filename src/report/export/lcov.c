/* An lcov tracefile, as geninfo(1) gives it: a record for each source file. */
#include "report/export/export.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/intern.h"
#include "base/util.h"
#include "report/render/escape.h"
#include "report/render/render.h"

/* In the order that a record has them. */
enum kind { FUNCTION, BRANCH, LINE };

struct entry {
    const char *file;
    enum kind kind;
    uint32_t line;
    uint64_t count;
    const char *symbol;                     /* of a function; otherwise empty */
    const struct zs_covered_branch *branch; /* of a branch */
};

struct entries {
    struct entry *items;
    size_t count, capacity;
    struct zs_intern names;
};

static bool add(struct entries *entries, struct entry entry)
{
    return !entry.file || !entry.line || zs_vec_push(entries, entry);
}

static bool add_function(struct entries *entries, const struct zs_covered_function *function,
                         const char *symbol)
{
    const struct zs_source_frame *frame = &function->frame;
    return symbol && add(entries, (struct entry){frame->file, FUNCTION, frame->line,
                                                 function->count, symbol, NULL});
}

static bool gather(const struct zs_coverage *coverage, struct entries *entries)
{
    bool fits = true;
    zs_vec_each (f, &coverage->functions)
        fits &= !zs_covered_function_counts(f) || add_function(entries, f, f->frame.function);
    zs_vec_each (f, &coverage->inlined) {
        /* Every inlined lambda has this name, and lcov knows functions by name. */
        const char *name = f->frame.function;
        if (strncmp(name, "operator()", strlen("operator()")) == 0)
            name = zs_intern_format(&entries->names, "operator()@%" PRIu32, f->frame.line);
        fits &= add_function(entries, f, name);
    }
    zs_vec_each (b, &coverage->branches)
        fits &= add(entries, (struct entry){b->frame.file, BRANCH, b->frame.line, b->count, "", b});
    zs_vec_each (l, &coverage->lines)
        fits &= add(entries, (struct entry){l->file, LINE, l->line, l->count, "", NULL});
    if (!fits) {
        zs_vec_free(entries);
        zs_intern_free(&entries->names);
    }
    return fits;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    int files = a->file == b->file ? 0 : strcmp(a->file, b->file);
    if (files || a->kind != b->kind)
        return files ? files : ZS_COMPARE(a->kind, b->kind);
    int symbols = strcmp(a->symbol, b->symbol);
    if (symbols || a->line != b->line)
        return symbols ? symbols : ZS_COMPARE(a->line, b->line);
    return ZS_COMPARE(a->branch, b->branch);
}

static void write_named(struct zs_sink *sink, const char *tag, uint64_t number, const char *symbol)
{
    zs_sink_format(sink, "%s:%" PRIu64 ",", tag, number);
    zs_escape_field(sink, symbol, ",");
    zs_sink_byte(sink, '\n');
}

/* A static function of a header has a copy in each user, and lcov knows functions by name. */
static void write_functions(struct zs_sink *sink, const struct entry *first,
                            const struct entry *end)
{
    size_t found = 0, hit = 0;
    for (const struct entry *at = first; at < end; at++)
        if (at == first || strcmp(at->symbol, at[-1].symbol) != 0)
            write_named(sink, "FN", at->line, at->symbol);
    for (const struct entry *at = first; at < end; found++) {
        const char *symbol = at->symbol;
        uint64_t count = 0;
        for (; at < end && strcmp(at->symbol, symbol) == 0; at++)
            count += at->count;
        write_named(sink, "FNDA", count, symbol);
        hit += count > 0;
    }
    zs_sink_format(sink, "FNF:%zu\nFNH:%zu\n", found, hit);
}

/* Each conditional jump is a block of its line, with branch 0 taken and branch 1 not. */
static void write_branches(struct zs_sink *sink, const struct entry *first, const struct entry *end)
{
    size_t hit = 0, block = 0;
    for (const struct entry *at = first; at < end; at++) {
        block = at > first && at[-1].line == at->line ? block + 1 : 0;
        const uint64_t ways[] = {at->branch->taken, at->branch->not_taken};
        for (size_t way = 0; way < ZS_COUNT(ways); way++) {
            zs_sink_format(sink, "BRDA:%" PRIu32 ",%zu,%zu,", at->line, block, way);
            if (at->count)
                zs_sink_format(sink, "%" PRIu64 "\n", ways[way]);
            else
                zs_sink_text(sink, "-\n");
            hit += ways[way] > 0;
        }
    }
    zs_sink_format(sink, "BRF:%td\nBRH:%zu\n", 2 * (end - first), hit);
}

static void write_lines(struct zs_sink *sink, const struct entry *first, const struct entry *end)
{
    size_t hit = 0;
    for (const struct entry *at = first; at < end; at++) {
        zs_sink_format(sink, "DA:%" PRIu32 ",%" PRIu64 "\n", at->line, at->count);
        hit += at->count > 0;
    }
    zs_sink_format(sink, "LF:%td\nLH:%zu\n", end - first, hit);
}

/* Returns the first entry of the next file. */
static const struct entry *write_record(struct zs_sink *sink, const struct entry *first,
                                        const struct entry *end)
{
    static void (*const writers[])(struct zs_sink *, const struct entry *, const struct entry *) = {
        [FUNCTION] = write_functions, [BRANCH] = write_branches, [LINE] = write_lines};
    const char *file = first->file;
    zs_sink_text(sink, "TN:\nSF:");
    zs_escape_line(sink, file);
    zs_sink_byte(sink, '\n');
    for (enum kind kind = FUNCTION; kind <= LINE; kind++) {
        const struct entry *at = first;
        while (at < end && at->kind == kind && strcmp(at->file, file) == 0)
            at++;
        writers[kind](sink, first, at);
        first = at;
    }
    zs_sink_text(sink, "end_of_record\n");
    return first;
}

int zs_export_lcov(const struct zs_coverage *coverage, struct zs_request *request,
                   struct zs_error *error)
{
    struct zs_result *result = request->result;
    if (!coverage->lines.count) {
        zs_error_set(error, ZS_ERR_NOT_FOUND, "lcov needs source lines, and this code has none");
        zs_error_advise(error, "build it with -g, or use --view coverage, which works on blocks");
        return ZS_ERR_NOT_FOUND;
    }
    struct entries entries = {0};
    if (!gather(coverage, &entries))
        return zs_fail_memory(error);
    zs_vec_sort(&entries, compare_entries);

    zs_result_begin(result, ZS_EVIDENCE_EXACT, NULL);
    zs_render_preamble(result, "# ");
    if (coverage->is_optimised)
        zs_sink_format(&result->sink, "# Optimised code blurs lines. Lines optimised away: %zu\n",
                       coverage->vanished.count);
    size_t missing = 0;
    for (const struct entry *at = entries.items, *end = at + entries.count; at < end;) {
        if (access(at->file, R_OK) != 0 && !missing++)
            zs_result_note(
                result,
                "'%s' cannot be read here; genhtml stops at such files unless --source GLOB "
                "leaves them out or it is given --ignore-errors source",
                at->file);
        at = write_record(&result->sink, at, end);
    }
    zs_vec_free(&entries);
    zs_intern_free(&entries.names);
    return ZS_OK;
}
