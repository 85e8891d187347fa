#include "analysis/listing.h"

#include <string.h>

#include "base/merge.h"
#include "base/util.h"

static int by_line(const void *left, const void *right)
{
    const struct zs_line_cost *a = left, *b = right;
    if (a->function != b->function)
        return ZS_COMPARE(a->function, b->function);
    if (a->frame.file != b->frame.file)
        return strcmp(a->frame.file ? a->frame.file : "", b->frame.file ? b->frame.file : "");
    if (a->frame.line != b->frame.line)
        return ZS_COMPARE(a->frame.line, b->frame.line);
    return a->inlined != b->inlined ? ZS_COMPARE(a->inlined, b->inlined)
                                    : strcmp(a->frame.function, b->frame.function);
}

void zs_line_cost_absorb(void *kept, const void *other)
{
    struct zs_line_cost *sum = kept;
    const struct zs_line_cost *more = other;
    sum->count += more->count;
}

static int costliest_first(const void *left, const void *right)
{
    const struct zs_line_cost *a = left, *b = right;
    return a->count != b->count ? ZS_COMPARE(b->count, a->count) : by_line(a, b);
}

int zs_lines_build(const struct zs_profile *profile, struct zs_lines *lines, struct zs_error *error)
{
    *lines = (struct zs_lines){0};
    if (!zs_vec_reserve(&lines->all, profile->sites.count + 1))
        return zs_fail_memory(error);
    struct zs_line_cost *all = lines->all.items;
    zs_vec_each (site, &profile->sites) {
        struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
        size_t depth = zs_program_frames_at(profile->program, site->module, site->address, frames);
        all[lines->all.count++] =
            (struct zs_line_cost){frames[0], site->function, depth > 1, site->count};
    }
    zs_vec_merge(&lines->all, by_line, zs_line_cost_absorb);
    zs_vec_sort(&lines->all, costliest_first);
    return zs_program_status(profile->program, error);
}

/* Takes from the file the bytes that the recording lacks. */
static void fill_bytes(struct zs_site *site, const struct zs_image *image)
{
    size_t size;
    struct zs_insn insn;
    const uint8_t *bytes = image ? zs_image_bytes_at(image, site->address, &size) : NULL;
    if (site->length || !bytes)
        return;
    bool valid = zs_insn_decode(bytes, size, site->address, &insn) == ZS_DECODE_OK;
    site->length = valid ? insn.length : 1;
    memcpy(site->bytes, bytes, site->length);
}

static struct zs_listing_row describe(struct zs_program *program, const struct zs_site *site)
{
    struct zs_listing_row row = {.site = *site};
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    row.inlined = zs_program_frames_at(program, site->module, site->address, frames) > 1;
    row.frame = frames[0];
    if (site->length)
        zs_disasm(site->bytes, site->length, site->address, row.text);
    struct zs_insn insn;
    if (zs_insn_decode(site->bytes, site->length, site->address, &insn) != ZS_DECODE_OK)
        return row;
    row.flow = insn.flow;
    row.target = insn.target;
    if (insn.flow == ZS_FLOW_CALL || insn.flow == ZS_FLOW_JUMP ||
        insn.flow == ZS_FLOW_CONDITIONAL) {
        uint32_t callee = zs_program_function_at(program, site->module, insn.target);
        if ((callee != site->function || insn.flow == ZS_FLOW_CALL) &&
            zs_program_function(program, callee)->size)
            row.callee = zs_program_name(program, callee);
    }
    return row;
}

int zs_listing_build(const struct zs_profile *profile, const struct zs_function_cost *function,
                     struct zs_listing *listing, struct zs_error *error)
{
    *listing = (struct zs_listing){0};
    const struct zs_function *whole = zs_program_function(profile->program, function->function);
    const struct zs_image *image = zs_program_image(profile->program, whole->module);
    size_t seen = function->first_site, seen_end = seen + function->site_count;
    /* A function that a filter has cut into would seem not to have run in the rest. */
    bool is_cut =
        (profile->selects_inlines && !whole->named) ||
        (profile->selects_sources && !zs_program_selects(profile->program, function->function));
    uint64_t at = whole->address, end = image && !is_cut ? at + whole->size : at;
    while (seen < seen_end || at < end) {
        struct zs_site site = {
            .address = at, .module = whole->module, .function = function->function};
        if (seen < seen_end && (profile->sites.items[seen].address <= at || at >= end))
            site = profile->sites.items[seen++];
        fill_bytes(&site, image);
        at = site.length ? ZS_MAX(at, site.address + site.length) : end;
        if ((site.length || site.count) &&
            !zs_vec_push(&listing->rows, describe(profile->program, &site)))
            return zs_fail_memory(error);
    }
    return zs_program_status(profile->program, error);
}
