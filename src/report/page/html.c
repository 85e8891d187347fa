/* What the page in page/ draws a profile from. Every function is listed, while the flame graph and
 * the listings keep the costliest part, so that a page stays a few megabytes for any program. */
#include "report/export/export.h"

#include <string.h>

#include "analysis/call_links.h"
#include "analysis/listing.h"
#include "base/util.h"
#include "code/names.h"

#define MAX_FLAME_NODES 50000
#define MAX_LINKS 200000
#define MAX_LISTINGS 300
#define MAX_LISTING_ROWS 60000 /* over all listings */
#define LONG_LISTING 2000      /* past this, instructions that never ran are left out */
#define MAX_NAME 1000
#define MAX_SOURCE_COLUMNS 400
#define CONTEXT_LINES 3

struct place {
    const char *file;
    uint32_t line;
};

struct page {
    const struct zs_profile *profile;
    struct zs_program *program;
    const struct zs_request *request;
    struct zs_result *result;
    struct zs_call_links sums; /* of the tree, if there is one */
    struct zs_map rows;        /* from a function to its row in the table, plus 1 */
    struct zs_map files;       /* from a path's address to its number, plus 1 */
    ZS_VEC(const char *) paths;
    bool out_of_memory;
};

/* Cuts between characters. */
static const char *clip(const char *text, char *buffer, size_t size)
{
    if (strnlen(text, size) < size)
        return text;
    size_t kept = size - sizeof "...";
    for (int i = 0; i < 3 && (text[kept] & 0xc0) == 0x80; i++)
        kept--;
    memcpy(mempcpy(buffer, text, kept), "...", sizeof "...");
    return buffer;
}

/* The tree's totals count each frame from its call to its return, and so take in code that a filter
 * has left out, and know nothing of inlined functions. */
static struct zs_value inclusive_of(const struct page *page, uint32_t function, uint64_t own)
{
    const struct zs_query *query = &page->request->query;
    const struct zs_calltree *tree = &page->profile->tree;
    if (!page->profile->has_tree)
        return zs_null();
    bool by_frames =
        !query->module && !query->sources.count && !query->inlines && function < tree->totals.count;
    uint64_t inclusive = by_frames ? tree->totals.items[function].inclusive
                                   : page->sums.functions[function].inclusive;
    /* Stubs and cold parts get no frames, so the tree knows less of them than their own cost. */
    return zs_count(ZS_MAX(inclusive, own));
}

static void add_function(struct page *page, uint32_t function, uint64_t own)
{
    uint64_t *row = zs_map_insert(&page->rows, function);
    page->out_of_memory |= !row;
    if (!row || *row)
        return;
    *row = page->rows.count;
    const struct zs_profile *profile = page->profile;
    const struct zs_function *found = zs_program_function(page->program, function);
    bool counts_calls = profile->has_tree && profile->evidence == ZS_EVIDENCE_EXACT &&
                        !found->is_inlined && function < profile->tree.totals.count;
    if (profile->has_tree && page->request->query.inlines)
        own = page->sums.functions[function].own;
    const char *full = zs_program_full_name(page->program, function);
    char *folded = page->request->full_names ? NULL : zs_name_fold(full), buffer[MAX_NAME];
    bool differs = folded && strcmp(folded, full) != 0;
    zs_result_row(page->result, zs_text(differs ? folded : full),
                  zs_text(differs ? clip(full, buffer, sizeof buffer) : NULL),
                  zs_count(found->module), zs_count(own), inclusive_of(page, function, own),
                  counts_calls ? zs_count(profile->tree.totals.items[function].calls) : zs_null(),
                  zs_count(found->is_inlined), zs_count(function));
    free(folded);
}

/* The first rows are the profile's functions, in its order. Callers with no cost follow. */
static void add_functions(struct page *page)
{
    static const struct zs_column columns[] = {
        {.key = "name"},      {.key = "full_name"}, {.key = "module"},  {.key = "own"},
        {.key = "inclusive"}, {.key = "calls"},     {.key = "inlined"}, {.key = "id"}};
    zs_result_list(page->result, "modules", NULL);
    for (uint32_t i = 0; i < zs_program_module_count(page->program); i++)
        zs_result_fact(page->result, NULL, NULL,
                       zs_text(zs_program_module(page->program, i)->name));
    zs_result_close(page->result);

    const struct zs_profile *profile = page->profile;
    zs_result_table(page->result, "functions", NULL, columns, ZS_COUNT(columns));
    zs_vec_each (cost, &profile->functions)
        add_function(page, cost->function, cost->own);
    for (size_t i = 1; profile->has_tree && i < profile->tree.nodes.count; i++)
        add_function(page, profile->tree.nodes.items[i].function, 0);
    zs_result_close(page->result);
}

static void add_links(struct page *page)
{
    static const struct zs_column columns[] = {
        {.key = "caller"}, {.key = "callee"}, {.key = "inclusive"}, {.key = "calls"}};
    size_t count = ZS_MIN(page->sums.links.count, MAX_LINKS);
    zs_result_fact(page->result, "links_left_out", NULL, zs_count(page->sums.links.count - count));
    zs_result_table(page->result, "links", NULL, columns, ZS_COUNT(columns));
    for (const struct zs_call_sum *link = page->sums.links.items; count--; link++) {
        const uint64_t *caller = zs_map_find(&page->rows, link->caller);
        const uint64_t *callee = zs_map_find(&page->rows, link->callee);
        if (caller && callee)
            zs_result_row(page->result, zs_count(*caller - 1), zs_count(*callee - 1),
                          zs_count(link->inclusive), zs_count(link->calls));
    }
    zs_result_close(page->result);
}

/* The least power of two that leaves few enough nodes with that cost or more. */
static uint64_t flame_threshold(const struct zs_calltree *tree)
{
    size_t by_magnitude[64] = {0}, kept = 0;
    zs_vec_each (node, &tree->nodes)
        if (node->inclusive)
            by_magnitude[63 - __builtin_clzll(node->inclusive)]++;
    int bit = 63;
    while (bit > 0 && (kept += by_magnitude[bit]) + by_magnitude[bit - 1] <= MAX_FLAME_NODES)
        bit--;
    return UINT64_C(1) << bit;
}

static void add_flame(struct page *page)
{
    static const struct zs_column columns[] = {
        {.key = "depth"}, {.key = "function"}, {.key = "own"}, {.key = "inclusive"}};
    const struct zs_calltree *tree = &page->profile->tree;
    uint64_t threshold = flame_threshold(tree);
    zs_result_fact(page->result, "flame_threshold", NULL, zs_count(threshold));
    zs_result_fact(page->result, "flame_total", NULL,
                   zs_count(tree->nodes.items[ZS_CALLTREE_ROOT].inclusive));
    zs_result_table(page->result, "flame", NULL, columns, ZS_COUNT(columns));
    bool shown = true;
    for (uint32_t at = ZS_CALLTREE_ROOT; (at = zs_calltree_next(tree, at, shown));) {
        const struct zs_call_node *node = &tree->nodes.items[at];
        const uint64_t *row = zs_map_find(&page->rows, node->function);
        shown = row && node->inclusive >= threshold;
        if (shown)
            zs_result_row(page->result, zs_count(node->depth), zs_count(*row - 1),
                          zs_count(node->own), zs_count(node->inclusive));
    }
    zs_result_close(page->result);
}

static struct zs_value file_number(struct page *page, const char *file)
{
    if (!file)
        return zs_null();
    uint64_t *number = zs_map_insert(&page->files, (uintptr_t)file);
    if (number && !*number && zs_vec_push(&page->paths, file))
        *number = page->paths.count;
    page->out_of_memory |= !number || !*number;
    return page->out_of_memory ? zs_null() : zs_count(*number - 1);
}

static void add_instructions(struct page *page, const struct zs_listing *listing)
{
    static const struct zs_column columns[] = {
        {.key = "address"}, {.key = "count"},     {.key = "text"}, {.key = "callee"},
        {.key = "taken"},   {.key = "not_taken"}, {.key = "file"}, {.key = "line"}};
    zs_result_table(page->result, "instructions", NULL, columns, ZS_COUNT(columns));
    zs_vec_each (row, &listing->rows) {
        char buffer[MAX_SOURCE_COLUMNS];
        zs_result_row(page->result, zs_address(row->site.address), zs_count(row->site.count),
                      zs_text(row->text),
                      zs_text(row->callee ? clip(row->callee, buffer, sizeof buffer) : NULL),
                      zs_count(row->site.taken), zs_count(row->site.not_taken),
                      file_number(page, row->frame.file), zs_count(row->frame.line));
    }
    zs_result_close(page->result);
}

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    return a->file != b->file ? strcmp(a->file, b->file) : ZS_COMPARE(a->line, b->line);
}

/* The lines that the listing's code came from, with a few around each. */
static void add_source(struct page *page, uint32_t module, const struct zs_listing *listing)
{
    static const struct zs_column columns[] = {{.key = "file"}, {.key = "line"}, {.key = "text"}};
    ZS_VEC(struct place) places = {0};
    zs_vec_each (row, &listing->rows) {
        struct place place = {row->frame.file, row->frame.line};
        if (place.file && place.line)
            page->out_of_memory |= !zs_vec_push(&places, place);
    }
    zs_vec_sort(&places, compare_places);
    zs_result_table(page->result, "source", NULL, columns, ZS_COUNT(columns));
    uint64_t line = 1;
    for (size_t i = 0; i < places.count; i++) {
        struct place place = places.items[i];
        uint64_t first = ZS_MAX(place.line, CONTEXT_LINES + 1) - CONTEXT_LINES;
        line = i && place.file == places.items[i - 1].file ? ZS_MAX(line, first) : first;
        /* Only a line that has code may show that the file is too short. */
        uint64_t length = zs_program_source_length(page->program, module, place.file);
        uint64_t last = ZS_MIN((uint64_t)place.line + CONTEXT_LINES, ZS_MAX(length, place.line));
        for (; line <= last; line++) {
            char buffer[MAX_SOURCE_COLUMNS];
            const char *text = zs_program_source(page->program, module, place.file, (uint32_t)line);
            if (text)
                zs_result_row(page->result, file_number(page, place.file), zs_count(line),
                              zs_text(clip(text, buffer, sizeof buffer)));
        }
    }
    zs_result_close(page->result);
    zs_vec_free(&places);
}

static void keep_what_ran(struct zs_listing *listing)
{
    size_t kept = 0;
    zs_vec_each (row, &listing->rows)
        if (row->site.count)
            listing->rows.items[kept++] = *row;
    listing->rows.count = kept;
}

static int add_listings(struct page *page, struct zs_error *error)
{
    const struct zs_profile *profile = page->profile;
    uint64_t top = page->request->top, limit = top ? top : MAX_LISTINGS, rows = 0;
    int status = ZS_OK;
    zs_result_list(page->result, "listings", NULL);
    for (size_t i = 0; i < ZS_MIN(profile->functions.count, limit) && status == ZS_OK &&
                       (top || rows < MAX_LISTING_ROWS);
         i++) {
        const struct zs_function_cost *cost = &profile->functions.items[i];
        struct zs_listing listing = {0};
        status = zs_listing_build(profile, cost, &listing, error);
        size_t whole = listing.rows.count;
        if (whole > LONG_LISTING)
            keep_what_ran(&listing);
        rows += listing.rows.count;
        zs_result_object(page->result, NULL, NULL);
        zs_result_fact(page->result, "left_out", NULL, zs_count(whole - listing.rows.count));
        add_instructions(page, &listing);
        add_source(page, zs_program_function(page->program, cost->function)->module, &listing);
        zs_result_close(page->result);
        zs_vec_free(&listing.rows);
    }
    zs_result_close(page->result);

    zs_result_list(page->result, "files", NULL);
    zs_vec_each (path, &page->paths)
        zs_result_fact(page->result, NULL, NULL, zs_text(*path));
    zs_result_close(page->result);
    return status;
}

int zs_export_html(const struct zs_profile *profile, struct zs_request *request,
                   struct zs_error *error)
{
    struct zs_result *result = request->result;
    struct page page = {
        .profile = profile, .program = profile->program, .request = request, .result = result};
    if (profile->has_tree &&
        !zs_call_links_build(&profile->tree, zs_program_function_count(page.program), &page.sums)) {
        zs_call_links_free(&page.sums);
        return zs_fail_memory(error);
    }
    zs_result_begin(result, profile->evidence,
                    profile->evidence == ZS_EVIDENCE_EXACT ? "Trace" : "Survey");
    zs_result_object(result, "page_profile", NULL);
    zs_result_fact(result, "unit", NULL, zs_text(profile->unit));
    zs_result_fact(result, "total", NULL, zs_count(profile->total));
    add_functions(&page);
    if (profile->has_tree) {
        add_flame(&page);
        add_links(&page);
    }
    int status = add_listings(&page, error);
    zs_result_close(result);
    zs_call_links_free(&page.sums);
    zs_map_free(&page.rows);
    zs_map_free(&page.files);
    zs_vec_free(&page.paths);
    return status == ZS_OK && page.out_of_memory ? zs_fail_memory(error) : status;
}
