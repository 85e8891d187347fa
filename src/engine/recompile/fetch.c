#include "engine/recompile/fetch.h"

#include <string.h>

#include "base/util.h"
#include "engine/recompile/rewrite.h"

/* Where the page's copy is kept, or NULL when out of memory. */
static uint8_t **place_of(struct zs_fetcher *fetcher, uint64_t page)
{
    uint64_t *index = zs_map_insert(&fetcher->page_index, page);
    if (!index || (*index == 0 && !zs_vec_push(&fetcher->pages, NULL)))
        return NULL;
    if (*index == 0)
        *index = fetcher->pages.count;
    return &fetcher->pages.items[*index - 1];
}

static const uint8_t *page_at(struct zs_fetcher *fetcher, uint64_t page)
{
    uint8_t **copy = place_of(fetcher, page);
    if (!copy)
        return NULL;
    if (!*copy && (*copy = malloc(ZS_PAGE_SIZE)) &&
        zs_memory_read(fetcher->code->memory, page, *copy, ZS_PAGE_SIZE) != ZS_PAGE_SIZE) {
        free(*copy);
        *copy = NULL;
    }
    return *copy;
}

static size_t read_unchangeable(struct zs_fetcher *fetcher, uint64_t pc, uint8_t *bytes,
                                size_t size)
{
    size_t got = 0;
    while (got < size) {
        uint64_t offset = (pc + got) % ZS_PAGE_SIZE;
        const uint8_t *page = page_at(fetcher, pc + got - offset);
        if (!page)
            break;
        size_t part = ZS_MIN(size - got, ZS_PAGE_SIZE - offset);
        memcpy(bytes + got, page + offset, part);
        got += part;
    }
    return got;
}

static bool is_sealed(const struct zs_mapping *mapping)
{
    return mapping && !mapping->writable && !mapping->shared && mapping->inode == 0;
}

/* Moves the window to what is executable from `pc` on, and returns its size. */
static size_t move_window(struct zs_fetcher *fetcher, uint64_t pc, const char **obstacle)
{
    struct zs_region *region = &fetcher->region;
    zs_fetcher_refresh(fetcher);
    if (!zs_codemap_find(fetcher->code, pc, region))
        return 0;
    if (region->changeable && region->unreadable) {
        *obstacle = "ran shared code that it cannot read, which --backend ptrace can follow";
        return 0;
    }
    uint64_t offset = pc % ZS_PAGE_SIZE;
    size_t size = ZS_MIN(region->range.end - pc, sizeof fetcher->buffer);
    fetcher->bytes = fetcher->buffer;
    if (region->changeable) {
        fetcher->is_sealed = is_sealed(zs_memory_mapping_at(fetcher->code->memory, pc));
        size = zs_memory_read(fetcher->code->memory, pc, fetcher->buffer, size);
    } else if (ZS_PAGE_SIZE - offset < ZS_INSN_MAX_LENGTH) {
        size = read_unchangeable(fetcher, pc, fetcher->buffer, size);
    } else {
        fetcher->bytes = page_at(fetcher, pc - offset);
        if (!fetcher->bytes)
            return 0;
        fetcher->window = (struct zs_range){pc - offset, pc - offset + ZS_PAGE_SIZE};
        return ZS_PAGE_SIZE - offset;
    }
    fetcher->window = (struct zs_range){pc, pc + size};
    return size;
}

static bool decode_straddling(struct zs_fetcher *fetcher, uint64_t pc, struct zs_insn *insn)
{
    struct zs_region next;
    uint8_t bytes[ZS_INSN_MAX_LENGTH];
    zs_fetcher_refresh(fetcher);
    if (!zs_codemap_find(fetcher->code, fetcher->region.range.end, &next))
        return false;
    fetcher->region.changeable |= next.changeable;
    fetcher->is_sealed = false;
    size_t size = zs_memory_read(fetcher->code->memory, pc, bytes, sizeof bytes);
    return zs_insn_decode(bytes, size, pc, insn) == ZS_DECODE_OK;
}

static const char *obstacle_of(const struct zs_fetcher *fetcher, const struct zs_insn *insn)
{
    enum { SUSPECT = ZS_INSN_USES_GS | ZS_INSN_TRANSACTION | ZS_INSN_TAKES_ADDRESS };
    if (insn->flow == ZS_FLOW_NEXT && !(insn->traits & SUSPECT))
        return NULL;
    if (insn->traits & ZS_INSN_USES_GS)
        return ZS_CAUSE_GS;
    if (zs_insn_is_narrow_branch(insn))
        return "ran a branch with a 16-bit operand, which --backend ptrace can follow";
    return zs_codemap_obstacle(fetcher->code, insn);
}

bool zs_fetch_insn(struct zs_fetcher *fetcher, uint64_t pc, struct zs_insn *insn,
                   const char **obstacle)
{
    *obstacle = NULL;
    size_t size = zs_range_has(fetcher->window, pc) ? fetcher->window.end - pc : 0;
    if (size < ZS_INSN_MAX_LENGTH)
        size = move_window(fetcher, pc, obstacle);
    if (size == 0)
        return false;
    const uint8_t *bytes = fetcher->bytes + (pc - fetcher->window.start);
    enum zs_decode result = zs_decoder_decode(fetcher->decoder, bytes, size, pc, insn);
    bool straddles = result == ZS_DECODE_SHORT && pc + size == fetcher->region.range.end;
    if (straddles ? !decode_straddling(fetcher, pc, insn) : result != ZS_DECODE_OK)
        return false;
    *obstacle = obstacle_of(fetcher, insn);
    return !*obstacle;
}

void zs_fetcher_forget(struct zs_fetcher *fetcher, uint64_t start, uint64_t end)
{
    zs_map_each (page, &fetcher->page_index) {
        if (page->value && page->key < end && page->key + ZS_PAGE_SIZE > start) {
            free(fetcher->pages.items[page->value - 1]);
            fetcher->pages.items[page->value - 1] = NULL;
        }
    }
}

bool zs_fetcher_missed_a_change(const struct zs_fetcher *fetcher, uint64_t start, uint64_t end)
{
    uint8_t now[ZS_PAGE_SIZE];
    zs_map_each (page, &fetcher->page_index) {
        const uint8_t *copy = page->value ? fetcher->pages.items[page->value - 1] : NULL;
        if (copy && page->key < end && page->key + ZS_PAGE_SIZE > start &&
            zs_memory_read(fetcher->code->memory, page->key, now, sizeof now) == sizeof now &&
            memcmp(copy, now, sizeof now) != 0)
            return true;
    }
    return false;
}

void zs_page_copies_free(struct zs_page_copies *copies)
{
    zs_vec_each (copy, &copies->all)
        free(copy->bytes);
    zs_vec_free(&copies->all);
}

bool zs_fetcher_give_pages(struct zs_fetcher *fetcher, struct zs_range range,
                           struct zs_page_copies *copies)
{
    zs_map_each (page, &fetcher->page_index) {
        if (!page->value || !zs_range_has(range, page->key))
            continue;
        uint8_t **bytes = &fetcher->pages.items[page->value - 1];
        if (*bytes &&
            !zs_vec_push(&copies->all, (struct zs_page_copy){page->key - range.start, *bytes}))
            return false;
        *bytes = NULL;
    }
    return true;
}

bool zs_fetcher_take_pages(struct zs_fetcher *fetcher, uint64_t start,
                           struct zs_page_copies *copies)
{
    uint8_t now[ZS_PAGE_SIZE];
    zs_vec_each (copy, &copies->all) {
        uint8_t **place = place_of(fetcher, start + copy->offset);
        if (!place || *place ||
            zs_memory_read(fetcher->code->memory, start + copy->offset, now, sizeof now) !=
                sizeof now ||
            memcmp(copy->bytes, now, sizeof now) != 0)
            return false;
        *place = copy->bytes;
        copy->bytes = NULL;
    }
    copies->all.count = 0;
    return true;
}

void zs_fetcher_free(struct zs_fetcher *fetcher)
{
    zs_vec_each (page, &fetcher->pages)
        free(*page);
    zs_vec_free(&fetcher->pages);
    zs_map_free(&fetcher->page_index);
}
