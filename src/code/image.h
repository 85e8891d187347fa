/* An ELF file: its identity, its layout and its functions. Addresses are those objdump shows. */
#ifndef ZS_CODE_IMAGE_H
#define ZS_CODE_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"
#include "code/symtab.h"

struct zs_build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[32];
    bool of_content; /* a hash of the whole file, in place of the build id that it lacks */
};

/* Room for the hexadecimal digits of a build id and a terminator. */
#define ZS_BUILD_ID_TEXT 65

struct zs_build_id zs_build_id_of(const void *bytes, size_t size);
/* A hash of the content is no build id, and gives "". */
void zs_build_id_format(const struct zs_build_id *id, char text[ZS_BUILD_ID_TEXT]);
bool zs_build_id_equal(const struct zs_build_id *a, const struct zs_build_id *b);

/* Whether two looks at a path saw one file, not written to in between. */
bool zs_file_is_unchanged(const struct stat *then, const struct stat *now);

/* Opening is cheap: symbols and debug information are read on first use. Not thread-safe. */
struct zs_image;

/* The image stays usable if the file is deleted afterwards, and holds no descriptor open.
 * ZS_ERR_FORMAT if the file is not ELF. */
int zs_image_open(const char *path, struct zs_image **image, struct zs_error *error);
/* For the vdso. Copies the bytes. */
int zs_image_open_memory(const void *bytes, size_t size, struct zs_image **image,
                         struct zs_error *error);
/* Opens the file that a recording names, looking first under `symfs` if that is not NULL, and last
 * where files are kept by build id (code/search.h). ZS_ERR_NOT_FOUND if it is gone. ZS_ERR_FORMAT
 * if `expected` holds an identity and the file has another. */
int zs_image_open_recorded(const char *path, const struct zs_build_id *expected, const char *symfs,
                           struct zs_image **image, struct zs_error *error);
/* Each retain is matched by a close; the last close frees the image. Returns `image`. */
struct zs_image *zs_image_retain(struct zs_image *image);
void zs_image_close(struct zs_image *image);

const struct zs_build_id *zs_image_build_id(const struct zs_image *image);
/* The build id, or for a file without one a hash of its content. */
const struct zs_build_id *zs_image_identity(struct zs_image *image);
/* Of its file as it was opened; zeroed if it has none. */
const struct stat *zs_image_status(const struct zs_image *image);
/* Reads the names of its functions now if overwriting the file is both likely and would lose them.
 */
void zs_image_secure_names(struct zs_image *image);
/* When the file was last written, in seconds since 1970; 0 if it has no file. */
double zs_image_modified(const struct zs_image *image);

/* Why names or lines that the file has, and that were asked for, could not be read; or NULL. The
 * text reads on from the file's name and a colon. */
const char *zs_image_problem(const struct zs_image *image);

/* What the file tells of how it was built. */
struct zs_image_build {
    bool has_go, has_rust;
    bool has_code_relocations; /* kept by --emit-relocs */
};

struct zs_image_build zs_image_build_of(struct zs_image *image);

struct zs_segment {
    uint64_t address, size, alignment; /* in memory */
};

/* The first segment of a type such as PT_TLS. */
bool zs_image_segment(const struct zs_image *image, uint32_t type, struct zs_segment *segment);

/* From its lowest loaded address to its highest, with the zeroed data. */
struct zs_segment zs_image_extent(const struct zs_image *image);

/* The address of the byte at `offset` in the file, where an executable mapping begins. */
bool zs_image_address_of_offset(const struct zs_image *image, uint64_t offset, uint64_t *address);
/* The page in which its first executable segment starts, or 0. */
uint64_t zs_image_code_start(const struct zs_image *image);
/* Where in the file the page of code at `address` lies. */
bool zs_image_offset_of_code(const struct zs_image *image, uint64_t address, uint64_t *offset);

/* The file's bytes from `address` to the end of their segment, or NULL. */
const uint8_t *zs_image_bytes_at(const struct zs_image *image, uint64_t address, size_t *size);

/* What the file or its debug file names. The address of a thread's variable is its offset in the
 * file's block of thread-local storage. Without memory, these hold fewer symbols. */
const struct zs_symtab *zs_image_functions(struct zs_image *image);
const struct zs_symtab *zs_image_variables(struct zs_image *image);
const struct zs_symtab *zs_image_thread_variables(struct zs_image *image);

/* The function that covers `address`, under its best alias, or NULL. A PLT stub is `name@plt`. A
 * function that only the unwind tables know, as in a stripped file, is `sub_` and its address. */
const struct zs_symbol *zs_image_symbol_at(struct zs_image *image, uint64_t address);
/* An address up to which that gives the same. */
uint64_t zs_image_same_symbol_until(struct zs_image *image, uint64_t address);
/* Visits every name of the functions that cover `address`. */
void zs_image_each_name_at(struct zs_image *image, uint64_t address,
                           void (*visit)(void *context, const struct zs_symbol *symbol),
                           void *context);

/* Visits once each function that zs_image_symbol_at() can return. */
void zs_image_each_function(struct zs_image *image,
                            void (*visit)(void *context, const struct zs_symbol *symbol),
                            void *context);

/* Visits the entry of each function that `pattern` names: mangled, demangled (with or without
 * parameters) or a glob, under any alias, the compiler's clones included. `.cold` parts and PLT
 * stubs are not entries. */
void zs_image_match(struct zs_image *image, const char *pattern,
                    void (*visit)(void *context, const struct zs_symbol *symbol), void *context);
/* Whether the code of that name was moved out of another function. `image` may be NULL. */
bool zs_image_is_part(struct zs_image *image, const char *name, uint64_t address);

/* Among the names of `best`, which is in `table`, the first that `pattern` names, or NULL. */
const struct zs_symbol *zs_match_alias(const struct zs_symtab *table, const struct zs_symbol *best,
                                       const char *pattern);
/* False unless the code of `match` also has a name that `pattern` does not take in, and that is no
 * mere spelling of it. Then `text` says so, for a note. */
#define ZS_TWIN_TEXT 512
bool zs_match_describe_twin(const struct zs_symtab *table, const struct zs_symbol *match,
                            const char *pattern, char text[ZS_TWIN_TEXT]);

/* Visits each IFUNC that `pattern` names, under any alias. */
void zs_image_match_ifuncs(struct zs_image *image, const char *pattern,
                           void (*visit)(void *context, const struct zs_symbol *symbol),
                           void *context);

/* Visits each function whose address the resolver's code takes, perhaps more than once, and returns
 * the number of visits. One that the resolver reads from a table is not found. */
size_t zs_image_each_implementation(struct zs_image *image, const struct zs_symbol *ifunc,
                                    void (*visit)(void *context, const struct zs_symbol *symbol),
                                    void *context);

/* Sets `error` to ZS_ERR_NOT_FOUND, saying why `pattern` matched in none of the images: it was only
 * inlined, the program (images[0]) is stripped, or it is unknown, with near matches. */
void zs_image_explain_no_match(struct zs_image *const *images, size_t count, const char *pattern,
                               struct zs_error *error);

#endif
