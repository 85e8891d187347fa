/* Source places and source text. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/program_private.h"
#include "base/util.h"

enum { LARGEST_SOURCE = 256 << 20, TAB_STOP = 8, MOST_SOURCE_NOTES = 4 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool zs_program_keeps_file(struct zs_program *program, const char *file)
{
    return !program->globs.all.count || zs_source_globs_match(&program->globs, file);
}

/* Frames stay as they are if none is kept. */
static size_t drop_foreign_frames(struct zs_program *program, struct zs_source_frame *frames,
                                  size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i + 1 < count; i++)
        if (zs_program_keeps_file(program, frames[i].file))
            frames[kept++] = frames[i];
    if (!zs_program_keeps_file(program, frames[count - 1].file) && !kept)
        return count;
    frames[kept] = frames[count - 1];
    return kept + 1;
}

size_t zs_program_frames_at(struct zs_program *program, uint32_t module, uint64_t address,
                            struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES])
{
    struct zs_image *image = zs_program_image(program, module);
    size_t count = image ? zs_source_frames_at(image, address, frames) : 0;
    zs_program_note_image(program, module);
    if (!count)
        frames[count++] = (struct zs_source_frame){0};
    for (size_t i = 0; i < count; i++) {
        frames[i].file = zs_program_intern(program, frames[i].file);
        if (i + 1 < count)
            frames[i].function =
                zs_program_intern(program, frames[i].function ? frames[i].function : "[inlined]");
    }
    uint32_t function = zs_program_function_at(program, module, address);
    frames[count - 1].function = zs_program_function(program, function)->symbol;
    return drop_foreign_frames(program, frames, count);
}

static bool has_kept_frame(struct zs_program *program, uint32_t module, uint64_t address)
{
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    size_t count = zs_program_frames_at(program, module, address, frames);
    if (zs_program_keeps_file(program, frames[0].file))
        return true;
    /* An instruction that the compiler gave no line belongs to its function's file. */
    const struct zs_function *function =
        zs_program_function(program, zs_program_function_at(program, module, address));
    if (frames[count - 1].file || !function->size)
        return false;
    count = zs_program_frames_at(program, module, function->address, frames);
    return zs_program_keeps_file(program, frames[count - 1].file);
}

bool zs_program_is_in_sources(struct zs_program *program, uint32_t module, uint64_t address)
{
    if (!program->globs.all.count)
        return true;
    const uint64_t *known = zs_map_find(&program->in_sources, zs_place_key(module, address));
    if (known)
        return *known;
    bool kept = has_kept_frame(program, module, address);
    uint64_t *slot = zs_map_insert(&program->in_sources, zs_place_key(module, address));
    if (slot)
        *slot = kept;
    return kept;
}

struct file_search {
    struct zs_program *program;
    bool found;
};

static void try_file(void *context, const char *file)
{
    struct file_search *search = context;
    search->found |=
        zs_program_keeps_file(search->program, zs_program_intern(search->program, file));
}

bool zs_program_has_kept_file(struct zs_program *program, uint32_t module)
{
    struct zs_image *image = zs_program_image_quietly(program, module);
    struct file_search search = {.program = program};
    if (image)
        zs_source_each_file(image, try_file, &search);
    return search.found;
}

int zs_program_check_sources(struct zs_program *program, struct zs_error *error)
{
    if (zs_source_globs_check(&program->globs, NULL) == ZS_OK)
        return ZS_OK;
    /* To name a file of which nothing ran is no mistake. */
    for (uint32_t module = 0; module < program->modules.count; module++)
        zs_program_has_kept_file(program, module);
    return zs_source_globs_check(&program->globs, error);
}

struct zs_source_frame zs_program_line_at(struct zs_program *program, uint32_t module,
                                          uint64_t address)
{
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    zs_program_frames_at(program, module, address, frames);
    return frames[0];
}

bool zs_program_has_lines(struct zs_program *program, uint32_t module, uint64_t address)
{
    struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES];
    struct zs_image *image = zs_program_image_quietly(program, module);
    return image && zs_source_frames_at(image, address, frames);
}

const char *zs_program_place(struct zs_program *program, const struct zs_source_frame *frame)
{
    if (!frame->file)
        return NULL;
    return zs_intern_format(&program->texts, "%s:%" PRIu32, basename(frame->file), frame->line);
}

/* Without its line ending, and with spaces for tabs. */
static char *tidy_line(const char *line)
{
    size_t length = strcspn(line, "\r\n"), tabs = 0;
    for (size_t i = 0; i < length; i++)
        tabs += line[i] == '\t';
    char *tidy = malloc(length + tabs * TAB_STOP + 1);
    if (!tidy)
        return NULL;
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        size_t width = line[i] == '\t' ? TAB_STOP - used % TAB_STOP : 1;
        memset(tidy + used, line[i] == '\t' ? ' ' : line[i], width);
        used += width;
    }
    tidy[used] = '\0';
    return tidy;
}

static void read_lines(struct zs_program *program, FILE *stream, struct zs_source_file *file)
{
    char *line = NULL;
    size_t capacity = 0;
    while (!program->out_of_memory && getline(&line, &capacity, stream) >= 0) {
        size_t mark = strlen(BYTE_ORDER_MARK);
        char *tidy = tidy_line(line + (strncmp(line, BYTE_ORDER_MARK, mark) ? 0 : mark));
        if (!tidy || !zs_vec_push(&file->lines, tidy)) {
            free(tidy);
            program->out_of_memory = true;
        }
    }
    free(line);
}

/* Debug information holds no checksum of the source, so times must do. A copy of the program can be
 * newer than an edit, but then the recording usually is not. */
static double latest_build_time(struct zs_program *program, uint32_t module)
{
    struct zs_image *image = zs_program_image_quietly(program, module);
    double built = image ? zs_image_modified(image) : 0, recorded = 0;
    for (size_t i = 0; i < program->query->input_count; i++) {
        struct stat status;
        if (fstat(program->query->inputs[i].fd, &status) == 0)
            recorded = ZS_MAX(recorded, zs_seconds_of(status.st_mtim));
    }
    return recorded > 0 ? ZS_MIN(built, recorded) : built;
}

/* Returns what is wrong with the file, or NULL. */
static const char *load_source(struct zs_program *program, uint32_t module, const char *name,
                               struct zs_source_file *file)
{
    const char *symfs = program->query->symfs;
    char path[PATH_MAX];
    struct stat status;
    snprintf(path, sizeof path, "%s/%s", symfs ? symfs : "", name);
    if (!symfs || stat(path, &status) != 0)
        snprintf(path, sizeof path, "%s", name);
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return "is missing";
    if (status.st_size > LARGEST_SOURCE)
        return "is larger than 256 MiB";
    if (!program->query->any_source &&
        zs_seconds_of(status.st_mtim) > latest_build_time(program, module))
        return "has changed since the program was built (--any-source overrides this)";
    FILE *stream = fopen(path, "re");
    if (!stream)
        return "cannot be read";
    read_lines(program, stream, file);
    fclose(stream);
    return NULL;
}

static void note_problem(struct zs_program *program, uint32_t module, const char *name,
                         const char *problem)
{
    struct zs_notes *notes = program->query->notes;
    const struct zs_module *owner = zs_program_module(program, module);
    if (!notes)
        return;
    /* A distribution's packages name their sources by relative paths, and do not ship them. */
    if (name[0] != '/' && owner->is_library)
        zs_note(notes, "the source of %s is missing, so it is not shown", owner->name);
    else if (program->source_notes++ < MOST_SOURCE_NOTES)
        zs_note(notes, "the source file %s %s, so it is not shown", name, problem);
    else
        zs_note(notes, "more source files are missing or have changed");
}

static const struct zs_source_file *source_file(struct zs_program *program, uint32_t module,
                                                const char *name)
{
    static const struct zs_source_file unusable = {0};
    uint64_t *known = name ? zs_map_insert(&program->source_files, (uintptr_t)name) : NULL;
    if (known && *known)
        return (const struct zs_source_file *)(uintptr_t)*known;
    struct zs_source_file *file = known ? calloc(1, sizeof *file) : NULL;
    if (!file) {
        program->out_of_memory |= name != NULL;
        return &unusable;
    }
    *known = (uintptr_t)file;
    const char *problem = load_source(program, module, name, file);
    if (problem)
        note_problem(program, module, name, problem);
    return file;
}

uint32_t zs_program_source_length(struct zs_program *program, uint32_t module, const char *file)
{
    return (uint32_t)source_file(program, module, file)->lines.count;
}

const char *zs_program_source(struct zs_program *program, uint32_t module, const char *file,
                              uint32_t line)
{
    const struct zs_source_file *source = source_file(program, module, file);
    if (source->lines.count && line > source->lines.count)
        note_problem(program, module, file, "has changed: it is too short");
    return line && line <= source->lines.count ? source->lines.items[line - 1] : NULL;
}

const char *zs_program_statement(struct zs_program *program, uint32_t module,
                                 const struct zs_source_frame *frame)
{
    const char *source = zs_program_source(program, module, frame->file, frame->line);
    return source ? source + strspn(source, " ") : "";
}

void zs_program_free_sources(struct zs_program *program)
{
    zs_map_each (entry, &program->source_files) {
        struct zs_source_file *file = (struct zs_source_file *)(uintptr_t)entry->value;
        if (!file)
            continue;
        zs_vec_each (line, &file->lines)
            free(*line);
        zs_vec_free(&file->lines);
        free(file);
    }
    zs_map_free(&program->source_files);
}
