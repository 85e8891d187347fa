#include "code/symtab.h"

#include <string.h>

#include "base/util.h"

bool zs_symtab_add(struct zs_symtab *table, const struct zs_symbol *symbol)
{
    struct zs_symbol copy = *symbol;
    copy.name = zs_vec_reserve(&table->symbols, 1) ? strdup(symbol->name) : NULL;
    if (copy.name)
        table->symbols.items[table->symbols.count++] = copy;
    return copy.name;
}

void zs_symtab_free(struct zs_symtab *table)
{
    zs_vec_each (symbol, &table->symbols)
        free((char *)symbol->name);
    zs_vec_free(&table->symbols);
    zs_spans_free(&table->spans);
    table->indexed = 0;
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

bool zs_symtab_index(struct zs_symtab *table)
{
    struct zs_symbol *symbols = table->symbols.items;
    size_t count = table->symbols.count;
    if (table->indexed == count)
        return true;
    table->indexed = count;
    table->spans.all.count = 0;
    zs_vec_sort(&table->symbols, by_address_then_merit);
    bool fits = true;
    uint64_t covered_until = 0;
    for (size_t first = 0, next; first < count; first = next) {
        struct zs_symbol *best = &symbols[first];
        for (next = first + 1; zs_symtab_alias(table, &symbols[next - 1]); next++)
            if (symbols[next].is_unsized)
                symbols[next].size = 0;
        if (!best->is_unsized)
            covered_until = ZS_MAX(covered_until, best->address + best->size);
        else if (best->address < covered_until)
            best->size = 0;
        else if (next < count)
            best->size = ZS_MIN(best->size, symbols[next].address - best->address);
        fits &= zs_spans_add(&table->spans, best->address, best->address + best->size, first);
    }
    zs_spans_index(&table->spans);
    return fits;
}

bool zs_since_suits_better(uint64_t a, uint64_t b, uint64_t time)
{
    return b > time ? a < b : a > b && a <= time;
}

void zs_symtab_each_at(const struct zs_symtab *table, uint64_t address,
                       void (*visit)(void *context, const struct zs_symbol *symbol), void *context)
{
    for (const struct zs_span *span = zs_spans_find(&table->spans, address); span;
         span = zs_spans_outer(&table->spans, span, address))
        for (const struct zs_symbol *symbol = &table->symbols.items[span->item]; symbol;
             symbol = zs_symtab_alias(table, symbol))
            visit(context, symbol);
}

const struct zs_symbol *zs_symtab_find_at(const struct zs_symtab *table, uint64_t address,
                                          uint64_t time)
{
    const struct zs_symbol *found = NULL;
    for (const struct zs_span *span = zs_spans_find(&table->spans, address); span;
         span = zs_spans_outer(&table->spans, span, address)) {
        const struct zs_symbol *symbol = &table->symbols.items[span->item];
        if (!found || zs_since_suits_better(symbol->since, found->since, time))
            found = symbol;
    }
    return found;
}

const struct zs_symbol *zs_symtab_find(const struct zs_symtab *table, uint64_t address)
{
    return zs_symtab_find_at(table, address, UINT64_MAX);
}
