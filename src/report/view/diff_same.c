/* Shows where two traces part. */
#include <inttypes.h>

#include "base/util.h"
#include "report/view/diff.h"

enum { TEXT_SIZE = 256 };

struct spot {
    const struct zs_recording *recording;
    uint32_t id, module;
    uint64_t address;
    struct zs_source_frame frame;
};

static struct spot spot_at(const struct zs_recording *recording, uint32_t id)
{
    struct spot spot = {.recording = recording, .id = id};
    if (id != ZS_NO_ID) {
        spot.module = zs_recording_module(recording, id);
        spot.address = zs_recording_address(recording, id);
        spot.frame = zs_program_line_at(recording->program, spot.module, spot.address);
    }
    return spot;
}

static void show_spot(struct zs_result *result, const struct spot *spot)
{
    struct zs_program *program = spot->recording->program;
    const char *place = zs_program_place(program, &spot->frame);
    const char *source = zs_program_statement(program, spot->module, &spot->frame);
    char text[ZS_DISASM_SIZE];
    zs_result_fact(result, "function", NULL,
                   zs_text(zs_program_spell(program, spot->frame.function)));
    zs_result_fact(result, "place", place ? "line" : ZS_HIDDEN, zs_text(place));
    zs_result_fact(result, "file", ZS_HIDDEN, zs_text(spot->frame.file));
    zs_result_fact(result, "line", ZS_HIDDEN, place ? zs_integer(spot->frame.line) : zs_null());
    zs_result_fact(result, "source", *source ? NULL : ZS_HIDDEN, zs_text(*source ? source : NULL));
    zs_result_fact(result, "module", NULL, zs_text(zs_program_module(program, spot->module)->name));
    zs_result_fact(result, "address", NULL, zs_address(spot->address));
    zs_result_fact(result, "instruction", NULL,
                   zs_text(zs_recording_disassemble(spot->recording, spot->id, text)));
}

static void describe_next(const struct spot *spot, char text[TEXT_SIZE])
{
    struct zs_program *program = spot->recording->program;
    const char *place = zs_program_place(program, &spot->frame);
    if (spot->id == ZS_NO_ID)
        snprintf(text, TEXT_SIZE, "ends here");
    else
        snprintf(text, TEXT_SIZE, "goes to 0x%" PRIx64 " in %.120s, %.80s", spot->address,
                 zs_program_spell(program, spot->frame.function),
                 place ? place : zs_program_module(program, spot->module)->name);
}

/* Run-time addresses differ anyway, so also count from what ASLR moved. */
static void describe_access(const struct zs_recording *recording, uint32_t thread,
                            const struct zs_access *access, char text[TEXT_SIZE])
{
    const struct zs_trace_info *info = recording->info;
    const char *area = "the stack";
    uint64_t base = info->threads[thread].thread.stack_pointer, address = access->address;
    uint64_t nearest = ZS_MIN(base - address, address - base),
             heap = info->threads[thread].thread.heap_start;
    if (heap && address - heap < nearest) {
        area = "the heap";
        base = heap;
        nearest = address - heap;
    }
    for (uint32_t i = 0; i < info->module_count; i++) {
        uint64_t bias = info->modules[i].module.bias,
                 apart = ZS_MIN(bias - address, address - bias);
        if (info->modules[i].module.path[0] == '/' && apart < nearest) {
            area = zs_program_module(recording->program, recording->modules[i])->name;
            base = bias;
            nearest = apart;
        }
    }
    if (!access->size)
        snprintf(text, TEXT_SIZE, "touches no more memory");
    else
        snprintf(text, TEXT_SIZE,
                 "%s %" PRIu64 " byte%s at 0x%" PRIx64 " (%.100s %c 0x%" PRIx64 ")",
                 access->writes ? "writes" : "reads", access->size, access->size == 1 ? "" : "s",
                 address, area, address < base ? '-' : '+', nearest);
}

static void show_side(struct zs_result *result, const char *key,
                      const struct zs_recording *recording, const struct zs_divergence *divergence,
                      size_t side)
{
    struct spot spot = spot_at(recording, divergence->ids[side]);
    const struct zs_access *access = &divergence->accesses[side];
    bool by_address = divergence->kind == ZS_DIVERGENCE_ADDRESS;
    char text[TEXT_SIZE];
    if (by_address)
        describe_access(recording, divergence->thread, access, text);
    else
        describe_next(&spot, text);
    if (zs_result_for_people(result)) {
        zs_result_fact(result, key, side ? "the second" : "the first", zs_text(text));
        return;
    }
    zs_result_object(result, key, NULL);
    zs_result_fact(result, "description", NULL, zs_text(text));
    if (by_address) {
        zs_result_fact(result, "data_address", NULL,
                       access->size ? zs_address(access->address) : zs_null());
        zs_result_fact(result, "size", NULL, zs_count(access->size));
    } else if (spot.id != ZS_NO_ID) {
        show_spot(result, &spot);
    }
    zs_result_close(result);
}

/* For a path, the instruction to blame is the branch before the first one that differs. */
static struct spot culprit(const struct zs_divergence *divergence, const struct zs_traces *traces)
{
    if (divergence->kind == ZS_DIVERGENCE_PATH && divergence->previous != ZS_NO_ID)
        return spot_at(traces->all, divergence->previous);
    size_t side = divergence->ids[0] == ZS_NO_ID;
    return spot_at(&traces->all[side], divergence->ids[side]);
}

void zs_comparison_show(const struct zs_comparison *comparison, const struct zs_traces *traces,
                        enum zs_sameness sameness, struct zs_request *request)
{
    struct zs_result *result = request->result;
    const struct zs_divergence *first = &comparison->first;
    const char *label = sameness == ZS_SAME_PATH ? "same path" : "same path and addresses";
    /* Two truncated traces that agree prove nothing. */
    bool unknown = !first->kind && (traces->truncated || !comparison->instructions);
    zs_result_fact(result, "same", label,
                   unknown
                       ? zs_null()
                       : zs_toned(first->kind ? ZS_TONE_BAD : ZS_TONE_GOOD, zs_flag(!first->kind)));
    if (unknown)
        zs_request_fail_gate(request, "the gate cannot pass: no instructions were compared");
    if (!first->kind) {
        zs_result_fact(result, "first_divergence", ZS_HIDDEN, zs_null());
        return;
    }
    const char *kind = first->kind == ZS_DIVERGENCE_PATH ? "path" : "address";
    struct spot spot = culprit(first, traces);
    zs_result_object(result, "first_divergence", "First divergence");
    zs_result_fact(result, "kind", NULL, zs_text(kind));
    zs_result_fact(result, "thread", NULL, zs_integer(first->thread));
    zs_result_fact(result, "position", "instructions alike", zs_count(first->position));
    show_spot(result, &spot);
    show_side(result, "before", &traces->all[0], first, 0);
    show_side(result, "after", &traces->all[1], first, 1);
    zs_result_close(result);
    struct zs_program *program = traces->program;
    const struct zs_module *module = zs_program_module(program, spot.module);
    const char *place = zs_program_place(program, &spot.frame);
    zs_request_fail_gate(request, "the traces diverge in %s at %.60s (%.80s)", kind,
                         place ? place : module->name,
                         zs_program_spell(program, spot.frame.function));
    const struct zs_access *pair = first->accesses;
    if (first->kind == ZS_DIVERGENCE_ADDRESS && pair[0].size == pair[1].size &&
        (pair[1].address - pair[0].address) % ZS_PAGE_SIZE == 0)
        zs_result_note(
            result,
            "the addresses differ by whole pages; if they lie in a mapping, the kernel may have "
            "placed it otherwise, which recording under `setarch -R` rules out");
    if (module->is_library && !request->query.function && !traces->all->info->function)
        zs_result_note(result,
                       "start-up code depends on the arguments and on ASLR; --function NAME "
                       "compares only the calls of one function");
}
