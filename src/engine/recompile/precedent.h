/* A program that runs again asks for much the same translations in the same order. So that order is
 * kept, by file and offset, and a later process that is seen to follow it gets them ahead of need,
 * in ever larger batches. It is only a hint: each is made afresh from the process's own code. */
#ifndef ZS_ENGINE_RECOMPILE_PRECEDENT_H
#define ZS_ENGINE_RECOMPILE_PRECEDENT_H

#include "base/map.h"
#include "process/memory.h"

/* Code that cannot change, wherever it is mapped. */
struct zs_file_place {
    uint64_t inode;
    uint32_t offset;
};

/* False for any other code. */
bool zs_file_place_of(const struct zs_memory *memory, uint64_t pc, struct zs_file_place *place);
/* 0 if it is not mapped. */
uint64_t zs_file_place_address(const struct zs_memory *memory, struct zs_file_place place);

struct zs_past_request {
    struct zs_file_place place;
    bool indirect;
};

struct zs_precedent {
    uint64_t program; /* its inode */
    ZS_VEC(struct zs_past_request) requests;
    struct zs_map index_of_place; /* plus one */
};

/* A zeroed one knows no program. */
struct zs_precedents {
    ZS_VEC(struct zs_precedent *) all;
};

/* How one address space follows its program's. */
struct zs_forecast {
    struct zs_precedent *precedent; /* or NULL */
    size_t next, end;               /* the requests that are expected now */
    size_t reach;
};

struct zs_forecast zs_forecast_for(struct zs_precedents *precedents, pid_t pid);
/* The process has asked for `pc`. */
void zs_forecast_observe(struct zs_forecast *forecast, const struct zs_memory *memory, uint64_t pc,
                         bool indirect);
/* What it is likely to ask for next, until there is no more. */
bool zs_forecast_next(struct zs_forecast *forecast, const struct zs_memory *memory, uint64_t *pc,
                      bool *indirect);
void zs_precedents_free(struct zs_precedents *precedents);

#endif
