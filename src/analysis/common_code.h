/* The code of several runs of one program, under numbers that they share. */
#ifndef ZS_ANALYSIS_COMMON_CODE_H
#define ZS_ANALYSIS_COMMON_CODE_H

#include "analysis/recording.h"

/* A spot is an instruction, wherever it was loaded. These two are none. */
enum {
    ZS_NO_SPOT, /* also of code that is not compared: the dynamic loader and PLT stubs */
    ZS_BETWEEN_CALLS,
    ZS_FIRST_SPOT,
};

struct zs_spot {
    uint64_t address;
    uint32_t function;
    uint8_t flow; /* enum zs_flow */
};

enum zs_function_role {
    ZS_ROLE_COMPARED,
    ZS_ROLE_ROUTINE,     /* only its call is compared, and callbacks: see code/routines.h */
    ZS_ROLE_CALLER,      /* only its call is, and what it calls */
    ZS_ROLE_TRANSPARENT, /* only what it calls is */
    ZS_ROLE_HIDDEN,      /* nothing is */
};

struct zs_common_function {
    uint32_t function; /* the first that has this code */
    uint32_t spot;     /* of its entry */
    uint8_t role;
    bool in_system_library;
};

struct zs_common_code {
    const struct zs_traces *traces;
    ZS_VEC(struct zs_spot) spots;
    uint32_t **spots_by_id; /* for each recording */
    struct zs_common_function *functions;
    uint32_t function_count;
};

/* Free it even if this fails. */
int zs_common_code_init(struct zs_common_code *code, const struct zs_traces *traces,
                        struct zs_error *error);
void zs_common_code_free(struct zs_common_code *code);

#endif
