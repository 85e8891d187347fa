/* The code behind one or more recordings: modules, functions and source text, each under one number
 * however many processes and files it appears in. Addresses are those that objdump shows.
 *
 * Files are opened on first use. What is missing or has changed is noted in the query's notes
 * and never used. Running out of memory sticks, and gives ZS_UNKNOWN meanwhile. Everything returned
 * stays valid until the program is freed. Not thread-safe. */
#ifndef ZS_ANALYSIS_PROGRAM_H
#define ZS_ANALYSIS_PROGRAM_H

#include "analysis/query.h"
#include "code/insn.h"
#include "code/source.h"

/* Module 0 and function 0, both named "[unknown]". */
#define ZS_UNKNOWN 0

struct zs_module {
    const char *path, *name; /* `name` is the base name */
    struct zs_build_id build_id;
    uint32_t identity; /* the first module with its code, as a copy under another name has */
    bool is_library;   /* a shared object, or not a file at all */
    bool selected;     /* by --module; true without it */
};

/* `pattern` is as --module takes it: a base name, a path or a glob. "libc" names libc.so.6. */
bool zs_module_matches(const char *pattern, const char *name, const char *path);
bool zs_module_is_library(const char *name);
bool zs_module_is_loader(const char *name);

struct zs_function {
    const char *symbol; /* mangled; "[unknown]" for all the code of a module that has no name */
    uint32_t module;
    uint64_t address, size; /* the size is 0 for "[unknown]" */
    bool is_inlined; /* it stands for every inlined copy, and lies at one byte of one of them */
    bool named;      /* by --function; true without it */
};

struct zs_program;

/* One number for a place, to key a map. The top bits of an address repeat those below them. */
static inline uint64_t zs_place_key(uint32_t module, uint64_t address)
{
    return (uint64_t)module << 48 ^ address;
}

/* NULL when out of memory. `query` must outlive it, and may be zeroed. */
struct zs_program *zs_program_new(const struct zs_query *query);
void zs_program_delete(struct zs_program *program);
const struct zs_query *zs_program_query(const struct zs_program *program);
int zs_program_status(const struct zs_program *program, struct zs_error *error);

/* The same file gets the same number. A path that does not start with '/' has no file. `build_id`
 * may be NULL. */
uint32_t zs_program_add_module(struct zs_program *program, const char *path,
                               const struct zs_build_id *build_id);
/* Another module named [anon]: each process has its own code at an address. Generated functions of
 * one name are one function, whichever processes and tiers they are in. */
uint32_t zs_program_add_generated_module(struct zs_program *program);
/* The module in which `address` has the name that it had at `time`, by its symbols' clock. That is
 * `module` itself unless the address was later given to other code. */
uint32_t zs_program_module_at(struct zs_program *program, uint32_t module, uint64_t address,
                              uint64_t time);
/* For names that come from a recording, kallsyms or a perf map, which take precedence over the
 * file's. The table must last as long as anything is looked up. */
void zs_program_lend_symbols(struct zs_program *program, uint32_t module,
                             const struct zs_symtab *table);
/* For a module whose path does not lead to its image. Takes `image` over. */
void zs_program_give_image(struct zs_program *program, uint32_t module, struct zs_image *image);
/* Declares that the module's file is not the one that was recorded. */
void zs_program_reject_image(struct zs_program *program, uint32_t module);

uint32_t zs_program_module_count(const struct zs_program *program);
uint32_t zs_program_function_count(const struct zs_program *program);
const struct zs_module *zs_program_module(const struct zs_program *program, uint32_t module);
const struct zs_function *zs_program_function(const struct zs_program *program, uint32_t function);

/* The module's file, or NULL. */
struct zs_image *zs_program_image(struct zs_program *program, uint32_t module);
uint32_t zs_program_function_at(struct zs_program *program, uint32_t module, uint64_t address);
/* The same, and an address up to which all the code is that function's. */
uint32_t zs_program_function_from(struct zs_program *program, uint32_t module, uint64_t address,
                                  uint64_t *until);
/* The function of a frame that is inlined at `address`. */
uint32_t zs_program_inlined_function(struct zs_program *program, uint32_t module, uint64_t address,
                                     const struct zs_source_frame *frame);
/* Whether `function`, which covers the address, starts there. Generated ones have several starts.
 */
bool zs_program_is_entry(const struct zs_program *program, uint32_t function, uint32_t module,
                         uint64_t address);

/* Demangled, and folded if the query asks for that. */
const char *zs_program_name(struct zs_program *program, uint32_t function);
/* The same for any symbol, such as that of an inlined frame. */
const char *zs_program_spell(struct zs_program *program, const char *symbol);
/* Demangled and never folded. */
const char *zs_program_full_name(struct zs_program *program, uint32_t function);

/* The base name of the function's module. */
const char *zs_program_module_name(const struct zs_program *program, uint32_t function);

/* Whether the function, judged by its entry, is in the query's module and source files. */
bool zs_program_selects(struct zs_program *program, uint32_t function);
/* Whether the code at `address` of `function` passes those filters that `query` has. With
 * --inlines, --function also names inlined code. With --callees it is the caller's to apply. */
bool zs_program_keeps(struct zs_program *program, const struct zs_query *query, uint32_t function,
                      uint64_t address);
/* Whether the query's globs keep the code: it is in a function from a file that they match, inlined
 * or not. True without globs. */
bool zs_program_is_in_sources(struct zs_program *program, uint32_t module, uint64_t address);
/* The same for the file of a frame, and for any file of a module. */
bool zs_program_keeps_file(struct zs_program *program, const char *file);
bool zs_program_has_kept_file(struct zs_program *program, uint32_t module);
/* How many frames, from the innermost, lie in an inlined copy of the query's function; or 0. */
size_t zs_program_named_depth(struct zs_program *program, const struct zs_source_frame *frames,
                              size_t count);
bool zs_program_names_inlined_code(struct zs_program *program, uint32_t module, uint64_t address);
/* Call once all that was recorded has been looked up. Fails, with near matches, if a glob matches
 * no file, if --module names no module, or if --function is unknown, only inlined or never ran. */
int zs_program_check_sources(struct zs_program *program, struct zs_error *error);
int zs_program_check_module(struct zs_program *program, struct zs_error *error);
int zs_program_check_function(struct zs_program *program, struct zs_error *error);
/* `pattern` names an IFUNC of `module` whose implementations cannot be found: an error, or for a
 * glob a note. */
int zs_program_check_opaque_ifunc(const struct zs_program *program, uint32_t module,
                                  const char *pattern, struct zs_error *error);

/* As zs_source_frames_at(), but equal texts have equal pointers across modules, and the last frame
 * is always there and named as the symbol table names it. Code that was inlined from
 * files that the query does not keep counts as the kept line that calls it. Returns at least 1. */
size_t zs_program_frames_at(struct zs_program *program, uint32_t module, uint64_t address,
                            struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES]);
/* The innermost of those. */
struct zs_source_frame zs_program_line_at(struct zs_program *program, uint32_t module,
                                          uint64_t address);
/* "file.c:12", or NULL if the frame has no line. */
const char *zs_program_place(struct zs_program *program, const struct zs_source_frame *frame);
/* Whether the module has source lines for the address. */
bool zs_program_has_lines(struct zs_program *program, uint32_t module, uint64_t address);
/* How many lines the file has, or 0 if it cannot be used. */
uint32_t zs_program_source_length(struct zs_program *program, uint32_t module, const char *file);
/* The text of a line, or NULL if the file is missing, too short or newer than the module. `file`
 * comes from a frame. */
const char *zs_program_source(struct zs_program *program, uint32_t module, const char *file,
                              uint32_t line);

/* The frame's line without its indentation, or empty. */
const char *zs_program_statement(struct zs_program *program, uint32_t module,
                                 const struct zs_source_frame *frame);

#endif
