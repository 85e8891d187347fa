/* An ELF file: its identity, its layout and its functions. Addresses are those objdump shows. */
#ifndef ZS_CODE_IMAGE_H
#define ZS_CODE_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct zs_build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[32];
};

struct zs_symbol {
    const char *name; /* mangled, with no version suffix; owned by the image */
    uint64_t address, size;
    bool is_ifunc; /* `address` is that of the resolver */
};

/* Opening is cheap: symbols and debug information are read on first use. Not thread-safe. */
struct zs_image;

/* The image stays usable if the file is deleted afterwards, and holds no descriptor open.
 * ZS_ERR_FORMAT if the file is not ELF. */
int zs_image_open(const char *path, struct zs_image **image, struct zs_error *error);
/* For the vdso. Copies the bytes. */
int zs_image_open_memory(const void *bytes, size_t size, struct zs_image **image,
                         struct zs_error *error);
void zs_image_close(struct zs_image *image);

const struct zs_build_id *zs_image_build_id(const struct zs_image *image);

/* The address of the byte at `offset` in the file, where an executable mapping begins. */
bool zs_image_address_of_offset(const struct zs_image *image, uint64_t offset, uint64_t *address);

/* The function that covers `address`, under its best alias, or NULL. */
const struct zs_symbol *zs_image_symbol_at(struct zs_image *image, uint64_t address);

/* Visits the entry of each function that `pattern` names: mangled, demangled (with or without
 * parameters) or a glob, under any alias, the compiler's clones included. `.cold` parts and PLT
 * stubs are not entries. */
void zs_image_match(struct zs_image *image, const char *pattern,
                    void (*visit)(void *context, const struct zs_symbol *symbol), void *context);

/* Sets `error` to ZS_ERR_NOT_FOUND, saying why `pattern` matched in none of the images: it was only
 * inlined, the program (images[0]) is stripped, or it is unknown, with near matches. */
void zs_image_explain_no_match(struct zs_image *const *images, size_t count, const char *pattern,
                               struct zs_error *error);

#endif
