/* Source lines and inlined functions, from an image's DWARF, that of its debug file, or Go's own
 * table. */
#ifndef ZS_CODE_SOURCE_H
#define ZS_CODE_SOURCE_H

#include "code/image.h"

/* The texts are owned by the image. */
struct zs_source_frame {
    const char *function; /* mangled; NULL if the debug information names none */
    const char *file;     /* NULL if unknown */
    uint32_t line;        /* 0 if unknown */
    uint32_t declared;    /* the line on which an inlined function starts, or 0 */
};

#define ZS_SOURCE_MAX_FRAMES 64

/* Fills `frames` from the innermost inlined function out to the real one, which keeps the last
 * place however deep the inlining. The first has the line of `address`; each later one has the line
 * that calls the one before. Returns how many, or 0 if there is no debug information here. */
size_t zs_source_frames_at(struct zs_image *image, uint64_t address,
                           struct zs_source_frame frames[ZS_SOURCE_MAX_FRAMES]);

/* Visits the files that the debug information names, some of them more than once. */
void zs_source_each_file(struct zs_image *image, void (*visit)(void *context, const char *file),
                         void *context);

enum zs_optimisation { ZS_UNOPTIMISED, ZS_PERHAPS_OPTIMISED, ZS_OPTIMISED };

/* What the debug information shows of the unit that holds `address`. */
enum zs_optimisation zs_source_optimisation(struct zs_image *image, uint64_t address);

#endif
