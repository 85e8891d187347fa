#include "code/symtab.h"

#include <string.h>

#include "base/search.h"
#include "base/util.h"

enum { FIRST_BLOCK_SIZE = 256, MOST_DOUBLINGS = 12 };

/* NULL when out of memory. */
static const char *keep_name(struct zs_symtab *table, const char *name)
{
    size_t size = strlen(name) + 1;
    if (!table->unused || size > (size_t)(table->block_end - table->unused)) {
        size_t room =
            size + ((size_t)FIRST_BLOCK_SIZE << ZS_MIN(table->blocks.count, MOST_DOUBLINGS));
        char *block = zs_vec_reserve(&table->blocks, 1) ? malloc(room) : NULL;
        if (!block)
            return NULL;
        table->blocks.items[table->blocks.count++] = table->unused = block;
        table->block_end = block + room;
    }
    table->unused += size;
    return memcpy(table->unused - size, name, size);
}

bool zs_symtab_add(struct zs_symtab *table, const struct zs_symbol *symbol)
{
    struct zs_symbol copy = *symbol;
    copy.name = keep_name(table, symbol->name);
    return copy.name && zs_vec_push(&table->symbols, copy);
}

void zs_symtab_free(struct zs_symtab *table)
{
    zs_vec_each (block, &table->blocks)
        free(*block);
    zs_vec_free(&table->blocks);
    zs_vec_free(&table->symbols);
    zs_spans_free(&table->spans);
    *table = (struct zs_symtab){0};
}

/* Of the names of one address, the one that a programmer wrote comes first: `malloc` before
 * `__libc_malloc`. */
static int by_address_then_merit(const void *left, const void *right)
{
    const struct zs_symbol *a = left, *b = right;
    if (a->address != b->address)
        return ZS_COMPARE(a->address, b->address);
    int order = ZS_COMPARE(a->since, b->since);
    if (!order)
        order = ZS_COMPARE(!a->size, !b->size);
    if (!order)
        order = ZS_COMPARE(a->is_unsized, b->is_unsized);
    if (!order)
        order = ZS_COMPARE(a->is_label, b->is_label);
    if (!order)
        order = ZS_COMPARE(a->is_local, b->is_local);
    if (!order)
        order = ZS_COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    if (!order)
        order = ZS_COMPARE(strlen(a->name), strlen(b->name));
    return order ? order : strcmp(a->name, b->name);
}

const struct zs_symbol *zs_symtab_alias(const struct zs_symtab *table,
                                        const struct zs_symbol *symbol)
{
    const struct zs_symbol *next = symbol + 1;
    if (next == table->symbols.items + table->symbols.count)
        return NULL;
    return next->address == symbol->address && next->since == symbol->since ? next : NULL;
}

/* Settles the sizes of the symbols from `first` to `next`, which have one address, and returns the
 * largest. */
static uint64_t settle_sizes(struct zs_symtab *table, size_t first, size_t next,
                             uint64_t *covered_until)
{
    struct zs_symbol *symbols = table->symbols.items;
    uint64_t address = symbols[first].address, largest = 0;
    for (struct zs_symbol *symbol = symbols + first; symbol < symbols + next; symbol++) {
        bool is_best = symbol == symbols + first || symbol[-1].since != symbol->since;
        if (symbol->is_unsized && (!is_best || address < *covered_until))
            symbol->size = 0;
        else if (symbol->is_unsized && next < table->symbols.count)
            symbol->size = ZS_MIN(symbol->size, symbols[next].address - address);
        else if (is_best)
            *covered_until = ZS_MAX(*covered_until, address + symbol->size);
        if (is_best)
            largest = ZS_MAX(largest, symbol->size);
        table->is_dated |= symbol->since != 0;
    }
    return largest;
}

static bool is_ascending(const struct zs_symtab *table)
{
    for (size_t i = 1; i < table->symbols.count; i++)
        if (table->symbols.items[i].address < table->symbols.items[i - 1].address)
            return false;
    return true;
}

bool zs_symtab_index(struct zs_symtab *table)
{
    size_t count = table->symbols.count;
    if (table->indexed == count)
        return true;
    table->indexed = count;
    table->spans.all.count = 0;
    /* A kernel lists its 10^5 symbols by address, which leaves only the aliases to sort. */
    if (!is_ascending(table))
        zs_vec_sort(&table->symbols, by_address_then_merit);
    bool fits = true;
    uint64_t covered_until = 0;
    for (size_t first = 0, next = 0; first < count; first = next) {
        uint64_t address = table->symbols.items[first].address;
        while (next < count && table->symbols.items[next].address == address)
            next++;
        if (next - first > 1)
            qsort(table->symbols.items + first, next - first, sizeof(struct zs_symbol),
                  by_address_then_merit);
        uint64_t size = settle_sizes(table, first, next, &covered_until);
        fits &= zs_spans_add(&table->spans, address, address + size, first);
    }
    zs_spans_index(&table->spans);
    return fits;
}

bool zs_since_suits_better(uint64_t a, uint64_t b, uint64_t time)
{
    return b > time ? a < b : a > b && a <= time;
}

static bool covers(const struct zs_symbol *symbol, uint64_t address)
{
    return address - symbol->address < symbol->size;
}

void zs_symtab_each_at(const struct zs_symtab *table, uint64_t address,
                       void (*visit)(void *context, const struct zs_symbol *symbol), void *context)
{
    const struct zs_symbol *end = table->symbols.items + table->symbols.count;
    for (const struct zs_span *span = zs_spans_find(&table->spans, address); span;
         span = zs_spans_outer(&table->spans, span, address))
        for (const struct zs_symbol *symbol = &table->symbols.items[span->item];
             symbol < end && symbol->address == span->start; symbol++)
            if (!table->is_dated || covers(symbol, address))
                visit(context, symbol);
}

static bool is_no_later(const void *item, const void *key)
{
    const struct zs_symbol *a = item, *b = key;
    return a->address != b->address ? a->address < b->address : a->since <= b->since;
}

/* A runtime may start any number of functions at one address, so they are searched by halves. */
static const struct zs_symbol *find_in_span(const struct zs_symtab *table,
                                            const struct zs_span *span, uint64_t address,
                                            uint64_t time)
{
    const struct zs_symbol *symbols = table->symbols.items;
    struct zs_symbol key = {.address = span->start, .since = time};
    size_t later = zs_vec_count_before(&table->symbols, is_no_later, &key);
    for (size_t i = later; i-- > span->item;)
        if (covers(&symbols[i], address) &&
            (i == span->item || symbols[i - 1].since != symbols[i].since))
            return &symbols[i];
    while (!covers(&symbols[later], address))
        later++;
    return &symbols[later];
}

const struct zs_symbol *zs_symtab_find_at(const struct zs_symtab *table, uint64_t address,
                                          uint64_t time)
{
    const struct zs_span *span = zs_spans_find(&table->spans, address);
    if (span && !table->is_dated)
        return &table->symbols.items[span->item];
    const struct zs_symbol *found = NULL;
    for (; span; span = zs_spans_outer(&table->spans, span, address)) {
        const struct zs_symbol *symbol = find_in_span(table, span, address, time);
        if (!found || zs_since_suits_better(symbol->since, found->since, time))
            found = symbol;
    }
    return found;
}

uint64_t zs_symtab_same_until(const struct zs_symtab *table, uint64_t address)
{
    return table->is_dated ? address + 1 : zs_spans_same_until(&table->spans, address);
}

const struct zs_symbol *zs_symtab_find(const struct zs_symtab *table, uint64_t address)
{
    return zs_symtab_find_at(table, address, UINT64_MAX);
}
