/* Reads and decodes the program's code. */
#ifndef ZS_ENGINE_RECOMPILE_FETCH_H
#define ZS_ENGINE_RECOMPILE_FETCH_H

#include "code/decoder.h"
#include "follow/codemap.h"

#define ZS_CAUSE_GS "uses the GS segment, which --backend ptrace can follow"

struct zs_fetcher {
    struct zs_codemap *code;
    struct zs_decoder *decoder;
    struct zs_map page_index; /* by page of unchangeable code: its place in `pages`, plus one */
    ZS_VEC(uint8_t *) pages;

    struct zs_region region; /* of the latest instruction; changeable if it straddles one that is */
    bool is_sealed;          /* if it is changeable: no store can change it */
    struct zs_range window;  /* the addresses that `bytes` holds */
    const uint8_t *bytes;
    uint8_t buffer[256];
};

struct zs_page_copy {
    uint64_t offset;
    uint8_t *bytes;
};

/* The pages that were translated, of code that cannot change. */
struct zs_page_copies {
    ZS_VEC(struct zs_page_copy) all;
};

void zs_page_copies_free(struct zs_page_copies *copies);

/* Code that can change is read afresh from here on. */
static inline void zs_fetcher_refresh(struct zs_fetcher *fetcher)
{
    fetcher->window = (struct zs_range){0};
}

/* False if there is no instruction that can be translated. Then `obstacle` says why, to complete
 * "because it ...", or is NULL if it cannot be read or decoded. */
bool zs_fetch_insn(struct zs_fetcher *fetcher, uint64_t pc, struct zs_insn *insn,
                   const char **obstacle);
void zs_fetcher_forget(struct zs_fetcher *fetcher, uint64_t start, uint64_t end);
/* Whether code that we took for unchangeable has changed, as it can through /proc/PID/mem. */
bool zs_fetcher_missed_a_change(const struct zs_fetcher *fetcher, uint64_t start, uint64_t end);
/* Gives up those of a range. False when out of memory. */
bool zs_fetcher_give_pages(struct zs_fetcher *fetcher, struct zs_range range,
                           struct zs_page_copies *copies);
/* Takes them for the code at `start`. False if that is not the same. */
bool zs_fetcher_take_pages(struct zs_fetcher *fetcher, uint64_t start,
                           struct zs_page_copies *copies);
void zs_fetcher_free(struct zs_fetcher *fetcher);

#endif
