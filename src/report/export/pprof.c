/* pprof's profile.proto, gzipped. Addresses are those that objdump shows, so mappings may overlap.
 */
#include <unistd.h>
#include <zlib.h>

#include "analysis/stack_costs.h"
#include "base/util.h"
#include "report/export/profiles.h"
#include "report/render/escape.h"
#include "report/render/render.h"
#include "report/view/wording.h"

enum { DEFAULT_STACKS = 500000 };

/* The numbers of each message's fields. */
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, COMMENT = 13 };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUE };
enum {
    MAPPING_ID = 1,
    START,
    LIMIT,
    FILE_OFFSET,
    PATH,
    BUILD_ID,
    HAS_FUNCTIONS,
    HAS_FILES,
    HAS_LINES,
    HAS_INLINES
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, ADDRESS, LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, NAME, SYMBOL, SOURCE_FILE, START_LINE };

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_TYPE_BITS = 3 };

struct mapping {
    uint32_t module;
    uint64_t cost, start, limit;
    bool is_library, has_lines;
};

struct writer {
    const struct zs_stack_costs *costs;
    struct zs_program *program;
    struct zs_sink out;
    struct zs_sink message, part; /* one being built, and one inside that */
    struct zs_sink text;
    uint64_t string_count;
    struct zs_map strings;    /* by the address of a text that the program keeps */
    struct zs_map functions;  /* by the strings of the symbol and the file */
    struct mapping *mappings; /* by module */
    bool *is_used;            /* by place */
    bool out_of_memory;
};

static void put_varint(struct zs_sink *sink, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        zs_sink_byte(sink, (char)(value | 0x80));
    zs_sink_byte(sink, (char)value);
}

static void put_number(struct zs_sink *sink, unsigned field, uint64_t value)
{
    put_varint(sink, field << WIRE_TYPE_BITS | WIRE_VARINT);
    put_varint(sink, value);
}

/* Moves what `content` holds into a field. */
static void put_bytes(struct zs_sink *sink, unsigned field, struct zs_sink *content)
{
    put_varint(sink, field << WIRE_TYPE_BITS | WIRE_BYTES);
    put_varint(sink, content->used);
    zs_sink_write(sink, content->data, content->used);
    content->used = 0;
    if (content->failure)
        sink->failure = content->failure;
}

static uint64_t add_string(struct writer *writer, const char *text)
{
    zs_escape_line(&writer->text, text);
    put_bytes(&writer->out, STRING, &writer->text);
    return writer->string_count++;
}

/* For a text that lasts as long as the program, or NULL. */
static uint64_t find_string(struct writer *writer, const char *text)
{
    if (!text)
        return 0;
    uint64_t *index = zs_map_insert(&writer->strings, (uintptr_t)text);
    writer->out_of_memory |= !index;
    if (index && !*index)
        *index = add_string(writer, text);
    return index ? *index : 0;
}

static uint64_t find_function(struct writer *writer, const struct zs_source_frame *frame)
{
    uint64_t symbol = find_string(writer, frame->function), file = find_string(writer, frame->file);
    uint64_t *id = zs_map_insert(&writer->functions, symbol << 32 | file);
    writer->out_of_memory |= !id;
    if (!id || *id)
        return id ? *id : 0;
    *id = writer->functions.count;
    const char *name = frame->function ? zs_program_spell(writer->program, frame->function) : NULL;
    put_number(&writer->part, FUNCTION_ID, *id);
    put_number(&writer->part, NAME, find_string(writer, name));
    put_number(&writer->part, SYMBOL, symbol);
    put_number(&writer->part, SOURCE_FILE, file);
    put_number(&writer->part, START_LINE, frame->declared);
    put_bytes(&writer->out, FUNCTION, &writer->part);
    return *id;
}

/* Code with no name gets no lines, and pprof then calls it by its module. */
static void write_location(struct writer *writer, uint32_t number)
{
    const struct zs_code_place *place = &writer->costs->places.items[number];
    struct mapping *mapping = &writer->mappings[place->module];
    mapping->start = mapping->limit ? ZS_MIN(mapping->start, place->address) : place->address;
    mapping->limit = ZS_MAX(mapping->limit, place->address + ZS_INSN_MAX_LENGTH);
    put_number(&writer->message, LOCATION_ID, number + 1);
    put_number(&writer->message, LOCATION_MAPPING, place->module + 1);
    put_number(&writer->message, ADDRESS, place->address);
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count = 0;
    if (zs_program_function(writer->program, place->function)->size)
        count = zs_program_frames_at(writer->program, place->module, place->address, frames);
    for (size_t i = 0; i < count; i++) {
        uint64_t function = find_function(writer, &frames[i]);
        put_number(&writer->part, LINE_FUNCTION, function);
        put_number(&writer->part, LINE_NUMBER, frames[i].line);
        put_bytes(&writer->message, LINE, &writer->part);
        mapping->has_lines |= frames[i].line > 0;
    }
    put_bytes(&writer->out, LOCATION, &writer->message);
}

static void put_place(struct writer *writer, uint32_t place)
{
    put_varint(&writer->part, place + 1);
    writer->is_used[place] = true;
}

static void write_sample(struct writer *writer, const struct zs_map_entry *entry)
{
    const struct zs_call_node *nodes = writer->costs->callers.nodes.items;
    uint32_t leaf = (uint32_t)entry->key;
    put_place(writer, leaf);
    for (uint32_t at = (uint32_t)(entry->key >> 32); at != ZS_CALLTREE_ROOT; at = nodes[at].parent)
        put_place(writer, nodes[at].function);
    put_bytes(&writer->message, SAMPLE_LOCATIONS, &writer->part);
    put_number(&writer->message, SAMPLE_VALUE, entry->value);
    put_bytes(&writer->out, SAMPLE, &writer->message);
    writer->mappings[writer->costs->places.items[leaf].module].cost += entry->value;
}

static void write_mapping(struct writer *writer, const struct mapping *mapping)
{
    const struct zs_module *module = zs_program_module(writer->program, mapping->module);
    const struct zs_image *image = zs_program_image(writer->program, mapping->module);
    uint64_t start = zs_align_down(mapping->start, ZS_PAGE_SIZE), offset = start;
    if (image && zs_image_code_start(image) <= start) {
        start = zs_image_code_start(image);
        zs_image_offset_of_code(image, start, &offset);
    }
    char build_id[ZS_BUILD_ID_TEXT];
    zs_build_id_format(image ? zs_image_build_id(image) : &module->build_id, build_id);
    struct zs_sink *message = &writer->message;
    put_number(message, MAPPING_ID, mapping->module + 1);
    put_number(message, START, start);
    put_number(message, LIMIT, zs_align_up(mapping->limit, ZS_PAGE_SIZE));
    put_number(message, FILE_OFFSET, offset);
    put_number(message, PATH, add_string(writer, module->path));
    put_number(message, BUILD_ID, add_string(writer, build_id));
    put_number(message, HAS_FUNCTIONS, true);
    put_number(message, HAS_FILES, mapping->has_lines);
    put_number(message, HAS_LINES, mapping->has_lines);
    put_number(message, HAS_INLINES, mapping->has_lines);
    put_bytes(&writer->out, MAPPING, message);
}

/* pprof takes the first mapping for the program. */
static int program_first(const void *left, const void *right)
{
    const struct mapping *a = left, *b = right;
    if (a->is_library != b->is_library)
        return ZS_COMPARE(a->is_library, b->is_library);
    return a->cost != b->cost ? ZS_COMPARE(b->cost, a->cost) : ZS_COMPARE(a->module, b->module);
}

static void write_mappings(struct writer *writer, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        writer->mappings[i].module = i;
        writer->mappings[i].is_library = zs_program_module(writer->program, i)->is_library;
    }
    qsort(writer->mappings, count, sizeof *writer->mappings, program_first);
    for (uint32_t i = 0; i < count; i++)
        if (writer->mappings[i].limit)
            write_mapping(writer, &writer->mappings[i]);
}

static void write_comment(struct writer *writer, const char *label, const char *text)
{
    zs_sink_text(&writer->text, label);
    put_number(&writer->out, COMMENT, add_string(writer, text));
}

static void write_profile(struct writer *writer, const struct zs_request *request,
                          const char *evidence, const char *unit)
{
    const struct zs_notes *notes = request->query.notes;
    add_string(writer, "");
    put_number(&writer->message, TYPE_NAME,
               add_string(writer, request->query.wall ? "wall" : unit));
    put_number(&writer->message, TYPE_UNIT,
               add_string(writer, request->query.wall ? "nanoseconds" : "count"));
    put_bytes(&writer->out, SAMPLE_TYPE, &writer->message);
    zs_map_each (entry, &writer->costs->costs)
        write_sample(writer, entry);
    for (uint32_t place = 0; place < writer->costs->places.count; place++)
        if (writer->is_used[place])
            write_location(writer, place);
    write_mappings(writer, zs_program_module_count(writer->program));
    write_comment(writer, "evidence: ", evidence);
    zs_vec_each (reason, &notes->reasons)
        write_comment(writer, "incomplete (truncated): ", *reason);
    zs_vec_each (note, &notes->others)
        write_comment(writer, "note: ", *note);
}

static bool write_gzip(struct zs_sink *sink, const struct zs_sink *plain)
{
    enum { GZIP_WINDOW = MAX_WBITS + 16, CHUNK = 1 << 16 };
    z_stream stream = {.next_in = (Bytef *)plain->data, .avail_in = (uInt)plain->used};
    if (plain->used > UINT32_MAX || deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW,
                                                 MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    int status = Z_OK;
    while (status == Z_OK && (stream.next_out = (Bytef *)zs_sink_room(sink, CHUNK))) {
        stream.avail_out = CHUNK;
        status = deflate(&stream, Z_FINISH);
        sink->used += CHUNK - stream.avail_out;
    }
    deflateEnd(&stream);
    return status == Z_STREAM_END || sink->failure;
}

static int export(const struct zs_stack_costs *costs, enum zs_evidence evidence, const char *unit,
                  struct zs_request *request, struct zs_error *error)
{
    if (isatty(fileno(request->result->sink.file))) {
        zs_error_set(error, ZS_ERR_ARGUMENT,
                     "--format pprof is binary, and the output is a terminal");
        zs_error_advise(error, "give -o a file, or pipe the output");
        return ZS_ERR_ARGUMENT;
    }
    struct writer writer = {.costs = costs, .program = costs->program};
    writer.mappings = calloc(zs_program_module_count(costs->program), sizeof *writer.mappings);
    writer.is_used = calloc(costs->places.count + 1, sizeof *writer.is_used);
    bool fits = writer.mappings && writer.is_used;
    zs_result_begin(request->result, evidence, NULL);
    if (fits)
        write_profile(&writer, request, zs_evidence_names[evidence], unit);
    fits = fits && !writer.out_of_memory && !writer.out.failure;
    fits = fits && write_gzip(&request->result->sink, &writer.out);
    char file[ZS_COMMAND_TEXT_SIZE];
    zs_result_note(request->result, "next: go tool pprof -top %s", zs_output_text(request, file));
    zs_sink_free(&writer.out);
    zs_sink_free(&writer.message);
    zs_sink_free(&writer.part);
    zs_sink_free(&writer.text);
    zs_map_free(&writer.strings);
    zs_map_free(&writer.functions);
    free(writer.mappings);
    free(writer.is_used);
    return fits ? ZS_OK : zs_fail_memory(error);
}

int zs_export_traces_pprof(const struct zs_traces *traces, struct zs_request *request,
                           struct zs_error *error)
{
    struct zs_stack_costs costs;
    size_t limit = request->top ? request->top : DEFAULT_STACKS;
    int status = zs_traces_stack_costs(traces, &request->query, limit, &costs, error);
    if (status == ZS_OK)
        status = export(&costs, ZS_EVIDENCE_EXACT, "instructions", request, error);
    zs_stack_costs_free(&costs);
    return status;
}

int zs_export_surveys_pprof(const struct zs_surveyed *surveyed, struct zs_request *request,
                            struct zs_error *error)
{
    ZS_TRY(zs_surveyed_finish(surveyed, error));
    ZS_TRY(zs_stack_costs_finish(&surveyed->stack_costs, error));
    return export(&surveyed->stack_costs, ZS_EVIDENCE_SAMPLED, surveyed->profile->unit, request,
                  error);
}
