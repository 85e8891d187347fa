/* Shows where two traces part. */
#include <inttypes.h>

#include "analysis/memory_facts.h"
#include "base/prefix.h"
#include "base/util.h"
#include "code/allocator.h"
#include "report/view/diff.h"
#include "report/view/stack_value.h"

enum { TEXT_SIZE = 256, PLACES_FOR_PEOPLE = 20, BLIND_SPOTS_FOR_PEOPLE = 5 };

static const char *const kind_names[ZS_DIVERGENCE_KINDS] = {[ZS_DIVERGENCE_BYTE] = "byte",
                                                            [ZS_DIVERGENCE_LINE] = "cache line",
                                                            [ZS_DIVERGENCE_PATH] = "path"};

static const struct blind_words {
    const char *key, *title, *what, *risk;
} blind_words[] = {
    [ZS_BLIND_DIVISION] = {"divisions", "Divisions", "a division or square root",
                           "its time can depend on its operands"},
    [ZS_BLIND_PREFETCH] = {"prefetches", "Prefetches and flushes", "a prefetch or cache flush",
                           "the cache can give away its address"},
};

struct spot {
    const struct zs_recording *recording;
    uint32_t id, module;
    uint64_t address;
    struct zs_source_frame frame;
};

static struct spot spot_at(const struct zs_recording *recording, uint32_t id)
{
    struct spot spot = {.recording = recording, .id = id};
    if (id != ZS_NO_INSN) {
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
    if (spot->id == ZS_NO_INSN)
        snprintf(text, TEXT_SIZE, "ends here");
    else
        snprintf(text, TEXT_SIZE, "goes to 0x%" PRIx64 " in %.120s, %.80s", spot->address,
                 zs_program_spell(program, spot->frame.function),
                 place ? place : zs_program_module(program, spot->module)->name);
}

struct anchor {
    const char *name;
    uint64_t address;
};

static uint64_t distance(uint64_t a, uint64_t b)
{
    return ZS_MIN(a - b, b - a);
}

static void prefer_nearer(struct anchor *best, struct anchor other, uint64_t address)
{
    if (other.address && distance(other.address, address) < distance(best->address, address))
        *best = other;
}

/* The nearest of the things that ASLR moved. */
static struct anchor anchor_of(const struct zs_recording *recording, uint32_t thread,
                               uint32_t space, uint64_t address)
{
    const struct zs_trace_thread *start = &recording->info->threads[thread].thread;
    const uint64_t *program = zs_recording_start(recording, space);
    struct anchor best = {"the stack", program ? program[ZS_START_STACK] : start->stack_pointer};
    uint64_t heap = program ? program[ZS_START_HEAP] : start->heap_start;
    if (address >= heap)
        prefer_nearer(&best, (struct anchor){"the heap", heap}, address);
    size_t count;
    const struct zs_trace_load *loads = zs_reader_loads(recording->reader, space, &count);
    for (size_t i = 0; i < count; i++) {
        const struct zs_module *module =
            zs_program_module(recording->program, recording->modules[loads[i].module]);
        if (module->path[0] == '/')
            prefer_nearer(&best, (struct anchor){module->name, loads[i].bias}, address);
    }
    return best;
}

/* Run-time addresses differ anyway, so also count from an anchor. */
static void describe_access(const struct zs_recording *recording,
                            const struct zs_divergence *divergence, size_t side,
                            char text[TEXT_SIZE])
{
    const struct zs_access *access = &divergence->accesses[side];
    uint64_t address = access->address;
    struct anchor anchor =
        anchor_of(recording, divergence->thread, divergence->spaces[side], address);
    if (!access->size)
        snprintf(text, TEXT_SIZE, "touches no more memory");
    else
        snprintf(text, TEXT_SIZE,
                 "%s %" PRIu64 " byte%s at 0x%" PRIx64 " (%.100s %c 0x%" PRIx64 ")",
                 access->writes ? "writes" : "reads", access->size, access->size == 1 ? "" : "s",
                 address, anchor.name, address < anchor.address ? '-' : '+',
                 distance(address, anchor.address));
}

static void show_side(struct zs_result *result, const char *key,
                      const struct zs_recording *recording, const struct zs_divergence *divergence,
                      size_t side)
{
    struct spot spot = spot_at(recording, divergence->ids[side]);
    const struct zs_access *access = &divergence->accesses[side];
    bool by_address = divergence->kind != ZS_DIVERGENCE_PATH;
    char text[TEXT_SIZE];
    if (by_address)
        describe_access(recording, divergence, side, text);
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
    } else if (spot.id != ZS_NO_INSN) {
        show_spot(result, &spot);
    }
    zs_result_close(result);
}

/* For a path, the instruction to blame is the branch before the first one that differs. */
static struct spot culprit(const struct zs_divergence *divergence, const struct zs_traces *traces)
{
    if (divergence->kind == ZS_DIVERGENCE_PATH && divergence->previous != ZS_NO_INSN)
        return spot_at(traces->all, divergence->previous);
    size_t side = divergence->ids[0] == ZS_NO_INSN;
    return spot_at(&traces->all[side], divergence->ids[side]);
}

static const char *where(const struct spot *spot)
{
    struct zs_program *program = spot->recording->program;
    const char *place = zs_program_place(program, &spot->frame);
    return place ? place : zs_program_module(program, spot->module)->name;
}

static void show_first(struct zs_lockstep *comparison, const struct zs_traces *traces,
                       struct zs_request *request)
{
    struct zs_result *result = request->result;
    struct zs_program *program = traces->program;
    const struct zs_divergence *first = comparison->places.items;
    const char *kind = first->kind == ZS_DIVERGENCE_PATH ? "path" : "address";
    struct spot spot = culprit(first, traces);
    zs_result_object(result, "first_divergence", "First divergence");
    zs_result_fact(result, "kind", ZS_HIDDEN, zs_text(kind));
    zs_result_fact(result, "differs", "differs in", zs_text(kind_names[first->kind]));
    zs_result_fact(result, "thread", NULL, zs_integer(first->thread));
    zs_result_fact(result, "position", "instructions alike", zs_count(first->alike));
    zs_result_fact(result, "stack", NULL,
                   zs_stack_value(request->result, &comparison->stacks, program, first->stack));
    show_spot(result, &spot);
    show_side(result, "before", &traces->all[0], first, 0);
    show_side(result, "after", &traces->all[1], first, 1);
    zs_result_close(result);
    zs_request_fail_gate(request, "the traces diverge in %s at %.60s (%.80s)", kind, where(&spot),
                         zs_program_spell(program, spot.frame.function));
    if (zs_program_module(program, spot.module)->is_library && !request->query.function &&
        !traces->all->info->function)
        zs_result_note(result,
                       "start-up code depends on the arguments and on ASLR; --function NAME "
                       "compares only the calls of one function");
    struct zs_image *image = zs_program_image(program, spot.module);
    if (first->kind != ZS_DIVERGENCE_PATH && image && zs_image_build_of(image).has_go)
        zs_result_note(
            result,
            "Go places stacks and objects by chance, which shows as a difference; record with "
            "GOGC=off GOMAXPROCS=1 GODEBUG=asyncpreemptoff=1 on an idle machine, and build Go 1.26 "
            "or later with GOEXPERIMENT=norandomizedheapbase64");
}

/* Go's has a note of its own. */
static bool is_in_allocator(const struct zs_stack_table *stacks, struct zs_program *program,
                            uint32_t stack)
{
    for (; stack != ZS_EMPTY_STACK; stack = zs_stack_top(stacks, stack)->caller) {
        const char *name =
            zs_program_function(program, zs_stack_top(stacks, stack)->function)->symbol;
        if (zs_name_is_allocator(name) && !zs_starts_with(name, "runtime."))
            return true;
    }
    return false;
}

static void note_allocators(const struct zs_lockstep *comparison, struct zs_program *program,
                            struct zs_result *result)
{
    size_t count = 0;
    zs_vec_each (place, &comparison->places)
        count += is_in_allocator(&comparison->stacks, program, place->stack);
    if (count)
        zs_result_note(result,
                       "%zu place(s) differ inside an allocator. Where it aligns to more than a "
                       "page, ASLR can cause that and move the block too; to rule it out, record "
                       "both runs with `setarch -R zenscope trace`",
                       count);
}

static void show_counts(const struct zs_lockstep *comparison, struct zs_result *result)
{
    uint64_t counts[ZS_DIVERGENCE_KINDS] = {0};
    zs_vec_each (place, &comparison->places)
        counts[place->worst]++;
    zs_result_object(result, "places", "Places that differ");
    zs_result_fact(result, "path", "in the path", zs_count(counts[ZS_DIVERGENCE_PATH]));
    zs_result_fact(result, "cache_line", "in the cache line", zs_count(counts[ZS_DIVERGENCE_LINE]));
    zs_result_fact(result, "byte", "only in the byte", zs_count(counts[ZS_DIVERGENCE_BYTE]));
    zs_result_close(result);
    if (comparison->passed_over)
        zs_result_note(result,
                       "%s instructions ran while the paths were apart, and were not compared",
                       zs_grouped(comparison->passed_over));
}

static void show_places(struct zs_lockstep *comparison, const struct zs_traces *traces,
                        const struct zs_request *request)
{
    static const struct zs_column columns[] = {
        {"differs", NULL},     {"count", "times"},  {"thread", ZS_HIDDEN},
        {"module", ZS_HIDDEN}, {"address", NULL},   {NULL, "line"},
        {"file", ZS_HIDDEN},   {"line", ZS_HIDDEN}, {"function", ZS_HIDDEN},
        {"instruction", NULL}, {"stack", NULL}};
    struct zs_program *program = traces->program;
    size_t rows = zs_request_rows(request, comparison->places.count, PLACES_FOR_PEOPLE);
    zs_result_aside(request->result, "divergences", NULL, columns, ZS_COUNT(columns));
    for (size_t i = 0; i < rows; i++) {
        const struct zs_divergence *place = &comparison->places.items[i];
        struct spot spot = culprit(place, traces);
        char text[ZS_DISASM_SIZE];
        zs_result_row(request->result, zs_text(kind_names[place->worst]), zs_count(place->count),
                      zs_integer(place->thread),
                      zs_text(zs_program_module(program, spot.module)->name),
                      zs_address(spot.address), zs_text(where(&spot)), zs_text(spot.frame.file),
                      spot.frame.file ? zs_integer(spot.frame.line) : zs_null(),
                      zs_text(zs_program_spell(program, spot.frame.function)),
                      zs_text(zs_recording_disassemble(spot.recording, spot.id, text)),
                      zs_stack_value(request->result, &comparison->stacks, program, place->stack));
    }
    zs_result_close(request->result);
}

static void show_blind_spots(const struct zs_lockstep *comparison, enum zs_blind_kind kind,
                             const struct zs_traces *traces, const struct zs_request *request)
{
    static const struct zs_column columns[] = {{"count", "times"},    {"module", ZS_HIDDEN},
                                               {"address", NULL},     {"place", "line"},
                                               {"instruction", NULL}, {"function", NULL}};
    struct zs_program *program = traces->program;
    const struct blind_words *words = &blind_words[kind];
    size_t count = 0, shown = 0, limit = zs_request_row_limit(request, BLIND_SPOTS_FOR_PEOPLE);
    zs_vec_each (blind, &comparison->blind_spots)
        count += blind->kind == kind;
    if (!count)
        return;
    zs_result_note(request->result, "%s ran at %zu place(s); %s, which a trace does not hold",
                   words->what, count, words->risk);
    zs_result_aside(request->result, words->key, words->title, columns, ZS_COUNT(columns));
    zs_vec_each (blind, &comparison->blind_spots) {
        if (blind->kind != kind || shown++ >= limit)
            continue;
        struct spot spot = spot_at(&traces->all[blind->side], blind->id);
        char text[ZS_DISASM_SIZE];
        zs_result_row(request->result, zs_count(blind->count),
                      zs_text(zs_program_module(program, spot.module)->name),
                      zs_address(spot.address), zs_text(where(&spot)),
                      zs_text(zs_recording_disassemble(spot.recording, spot.id, text)),
                      zs_text(zs_program_spell(program, spot.frame.function)));
    }
    zs_result_close(request->result);
}

void zs_lockstep_show(struct zs_lockstep *comparison, const struct zs_traces *traces,
                      enum zs_sameness sameness, struct zs_request *request)
{
    struct zs_result *result = request->result;
    bool differ = comparison->places.count > 0;
    const char *label = sameness == ZS_SAME_PATH ? "same path" : "same path and addresses";
    /* Two truncated traces that agree prove nothing. */
    bool unknown = !differ && (traces->truncated || request->query.notes->reasons.count ||
                               !comparison->instructions);
    zs_result_fact(result, "same", label,
                   unknown ? zs_null()
                           : zs_toned(differ ? ZS_TONE_BAD : ZS_TONE_GOOD, zs_flag(!differ)));
    if (unknown)
        zs_request_fail_gate(request, "the gate cannot pass: no instructions were compared");
    if (differ) {
        show_first(comparison, traces, request);
        show_counts(comparison, result);
        note_allocators(comparison, traces->program, result);
    } else {
        zs_result_fact(result, "first_divergence", ZS_HIDDEN, zs_null());
    }
    if (differ || !zs_result_for_people(result))
        show_places(comparison, traces, request);
    show_blind_spots(comparison, ZS_BLIND_DIVISION, traces, request);
    show_blind_spots(comparison, ZS_BLIND_PREFETCH, traces, request);
}
