/* Source and disassembly, with counts and branch ratios. */
#include <string.h>

#include "analysis/listing.h"
#include "base/util.h"
#include "report/view/views.h"

enum {
    HOTTEST_FOR_PEOPLE = 3,
    NAMED_FOR_PEOPLE = 20,
    LONGEST_UNABRIDGED = 200, /* rows; a longer function has its cold stretches left out */
    SHORTEST_OMISSION = 8,
    HOT_PERCENT = 5,
    LINE_SIZE = 1024,
};

struct annotator {
    const struct zs_profile *profile;
    const struct zs_function_cost *function;
    struct zs_result *result;
    struct zs_source_frame shown; /* the source line that was last written */
};

static void show_remark(const struct annotator *annotator, enum zs_tone tone, const char *text)
{
    zs_result_row(annotator->result, zs_text(""), zs_text(""), zs_text(""),
                  zs_toned(tone, zs_text(text)));
}

static void show_source(struct annotator *annotator, const struct zs_listing_row *row)
{
    struct zs_program *program = annotator->profile->program;
    const struct zs_source_frame *frame = &row->frame;
    if (!frame->file ||
        (frame->file == annotator->shown.file && frame->line == annotator->shown.line))
        return;
    annotator->shown = *frame;
    const char *source = zs_program_statement(program, row->site.module, frame);
    char text[LINE_SIZE];
    snprintf(text, sizeof text, "%s%s%s%s  %s", zs_program_place(program, frame),
             row->inlined ? " (inlined " : "",
             row->inlined ? zs_program_spell(program, frame->function) : "",
             row->inlined ? ")" : "", source);
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
    show_remark(annotator, ZS_TONE_STRONG, text);
}

/* 0.0 is kept for never, and 100.0 for always. */
static double taken_percent(const struct zs_site *site)
{
    double percent = 100.0 * (double)site->taken / (double)(site->taken + site->not_taken);
    return site->taken && site->not_taken ? ZS_MAX(0.1, ZS_MIN(percent, 99.9)) : percent;
}

static void show_instruction(const struct annotator *annotator, const struct zs_listing_row *row)
{
    const struct zs_site *site = &row->site;
    char text[LINE_SIZE], ratio[LINE_SIZE / 8] = "";
    if (site->taken + site->not_taken)
        snprintf(ratio, sizeof ratio, "  # taken %.1f%% (%s of %s)", taken_percent(site),
                 zs_spell(zs_count(site->taken)),
                 zs_spell(zs_count(site->taken + site->not_taken)));
    snprintf(text, sizeof text, "    %s%s%.700s%s%s", row->text, row->callee ? " <" : "",
             row->callee ? row->callee : "", row->callee ? ">" : "", ratio);
    double share = 100.0 * (double)site->count / (double)annotator->function->own;
    enum zs_tone tone = !site->count           ? ZS_TONE_DIM
                        : share >= HOT_PERCENT ? ZS_TONE_WARN
                                               : ZS_TONE_PLAIN;
    zs_result_row(annotator->result, zs_toned(tone, zs_count(site->count)),
                  site->count ? zs_toned(tone, zs_percent(share, 1)) : zs_text(""),
                  zs_toned(ZS_TONE_DIM, zs_address(site->address)), zs_toned(tone, zs_text(text)));
}

static size_t cold_stretch(const struct zs_listing *listing, size_t from)
{
    size_t to = from;
    while (to < listing->rows.count && !listing->rows.items[to].site.count)
        to++;
    return to - from;
}

static void show_for_people(struct annotator *annotator, const struct zs_listing *listing)
{
    const struct zs_profile *profile = annotator->profile;
    bool exact = profile->evidence == ZS_EVIDENCE_EXACT;
    const struct zs_column columns[] = {
        {NULL, exact ? "count" : "samples"}, {NULL, "share"}, {NULL, "address"}, {NULL, "code"}};
    char text[LINE_SIZE];
    uint32_t function = annotator->function->function;
    snprintf(text, sizeof text, "%.800s in %.100s: %s %s, %.1f%%",
             zs_program_name(profile->program, function),
             zs_program_module_name(profile->program, function),
             zs_spell(zs_count(annotator->function->own)), profile->unit,
             zs_profile_share(profile, annotator->function->own));
    zs_result_aside(annotator->result, NULL, text, columns, ZS_COUNT(columns));
    for (size_t i = 0; i < listing->rows.count;) {
        size_t cold = listing->rows.count > LONGEST_UNABRIDGED ? cold_stretch(listing, i) : 0;
        if (cold >= SHORTEST_OMISSION) {
            snprintf(text, sizeof text, "    ... %zu instructions that %s", cold,
                     exact ? "did not run" : "have no samples");
            show_remark(annotator, ZS_TONE_DIM, text);
            i += cold;
            continue;
        }
        show_source(annotator, &listing->rows.items[i]);
        show_instruction(annotator, &listing->rows.items[i++]);
    }
    zs_result_close(annotator->result);
}

static void show_for_machines(const struct annotator *annotator, const struct zs_listing *listing)
{
    struct zs_program *program = annotator->profile->program;
    zs_vec_each (row, &listing->rows) {
        const struct zs_site *site = &row->site;
        const struct zs_source_frame *frame = &row->frame;
        bool has_ratio = site->taken + site->not_taken;
        zs_result_row(annotator->result, zs_text(zs_program_name(program, site->function)),
                      zs_text(zs_program_module_name(program, site->function)),
                      zs_address(site->address), zs_count(site->count),
                      has_ratio ? zs_count(site->taken) : zs_null(),
                      has_ratio ? zs_count(site->not_taken) : zs_null(), zs_text(row->text),
                      zs_text(row->callee), zs_text(frame->file),
                      frame->file ? zs_integer(frame->line) : zs_null(),
                      zs_text(row->inlined ? zs_program_spell(program, frame->function) : NULL),
                      zs_text(zs_program_source(program, site->module, frame->file, frame->line)));
    }
}

int zs_view_annotate(const struct zs_profile *profile, struct zs_request *request,
                     struct zs_error *error)
{
    static const struct zs_column columns[] = {
        {.key = "function"}, {.key = "module"},    {.key = "address"},     {.key = "count"},
        {.key = "taken"},    {.key = "not_taken"}, {.key = "instruction"}, {.key = "callee"},
        {.key = "file"},     {.key = "line"},      {.key = "inlined"},     {.key = "source"}};
    bool for_people = zs_result_for_people(request->result);
    zs_result_begin(request->result, profile->evidence, "Annotated code");
    if (!for_people)
        zs_result_table(request->result, "instructions", NULL, columns, ZS_COUNT(columns));
    size_t count = zs_request_rows(request, profile->functions.count,
                                   request->query.function ? NAMED_FOR_PEOPLE : HOTTEST_FOR_PEOPLE);
    int status = ZS_OK;
    for (size_t i = 0; status == ZS_OK && i < count; i++) {
        struct annotator annotator = {profile, &profile->functions.items[i], request->result, {0}};
        struct zs_listing listing;
        status = zs_listing_build(profile, annotator.function, &listing, error);
        if (status == ZS_OK && for_people)
            show_for_people(&annotator, &listing);
        else if (status == ZS_OK)
            show_for_machines(&annotator, &listing);
        zs_vec_free(&listing.rows);
    }
    if (!for_people)
        zs_result_close(request->result);
    return status;
}
