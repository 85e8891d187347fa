#include "check.h"

#include <string.h>

#include "code/listing.h"

static void add(struct zs_symtab *table, struct zs_symbol symbol)
{
    assert_true(zs_symtab_add(table, &symbol));
}

static const char *name_at(const struct zs_symtab *table, uint64_t address)
{
    const struct zs_symbol *symbol = zs_symtab_find(table, address);
    return symbol ? symbol->name : "";
}

static void the_written_name_comes_first_and_labels_stay_inside(void **state)
{
    (void)state;
    struct zs_symtab table = {0};
    add(&table, (struct zs_symbol){"__libc_malloc", 100, .size = 50});
    add(&table, (struct zs_symbol){"malloc", 100, .size = 50});
    add(&table, (struct zs_symbol){"retry", 120, 880, .is_unsized = true});
    add(&table, (struct zs_symbol){"by_hand", 160, 840, .is_unsized = true});
    add(&table, (struct zs_symbol){"next", 200, .size = 10});
    assert_true(zs_symtab_index(&table));
    assert_string_equal(name_at(&table, 130), "malloc");
    assert_string_equal(zs_symtab_alias(&table, zs_symtab_find(&table, 130))->name,
                        "__libc_malloc");
    assert_string_equal(name_at(&table, 155), "");
    assert_string_equal(name_at(&table, 199), "by_hand");
    assert_string_equal(name_at(&table, 210), "");
    zs_symtab_free(&table);
}

static void reused_addresses_agree_with_a_replay(void **state)
{
    (void)state;
    enum { SYMBOLS = 30, EXTENT = 120 };
    for (uint64_t seed = 0; seed < 40; seed++) {
        uint64_t random = seed;
        struct zs_symtab table = {0};
        struct zs_symbol symbols[SYMBOLS];
        for (uint64_t i = 0; i < SYMBOLS; i++) {
            symbols[i] = (struct zs_symbol){"f", zs_random(&random) % 12 * 8, .since = i + 1};
            symbols[i].size = zs_random(&random) % 30;
            add(&table, symbols[i]);
        }
        assert_true(zs_symtab_index(&table));
        for (uint64_t address = 0; address < EXTENT; address++) {
            for (uint64_t time = 0; time <= SYMBOLS; time++) {
                uint64_t expected = 0;
                for (const struct zs_symbol *at = symbols; at < symbols + SYMBOLS; at++)
                    if (address - at->address < at->size && (!expected || at->since <= time))
                        expected = at->since;
                const struct zs_symbol *found = zs_symtab_find_at(&table, address, time);
                assert_int_equal(found ? found->since : 0, expected);
            }
        }
        zs_symtab_free(&table);
    }
}

static size_t read_jitdump(void *bytes, size_t size, struct zs_symtab *table)
{
    FILE *file = fmemopen(bytes, size, "r");
    assert_int_equal(zs_listing_read_jitdump(file, table, NULL), ZS_OK);
    fclose(file);
    return table->symbols.count;
}

static void a_jitdump_moves_code_and_may_be_cut_or_damaged_anywhere(void **state)
{
    (void)state;
    const uint64_t high = UINT64_C(1) << 32;
    /* clang-format off */
    uint64_t words[] = {
        0x4a695444 + high, 40, 0, 0, 0,
        0 + 64 * high, 10, 0, 0x1000, 0x1000, 16, 7, 'f',        /* load */
        2 + 24 * high, 15, 0,                                    /* lines, passed over */
        1 + 64 * high, 20, 0, 0x2000, 0x1000, 0x2000, 16, 7,     /* move */
    };
    /* clang-format on */
    struct zs_symtab table = {0};
    assert_int_equal(read_jitdump(words, sizeof words, &table), 2);
    assert_string_equal(name_at(&table, 0x200f), "f");
    assert_int_equal(zs_symtab_find(&table, 0x2000)->since, 20);
    zs_symtab_free(&table);
    for (size_t at = 1; at < sizeof words; at++) {
        assert_in_range(read_jitdump(words, at, &table), 0, 1);
        zs_symtab_free(&table);
        ((uint8_t *)words)[at] ^= 0xff;
        assert_in_range(read_jitdump(words, sizeof words, &table), 0, 2);
        ((uint8_t *)words)[at] ^= 0xff;
        zs_symtab_free(&table);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_written_name_comes_first_and_labels_stay_inside),
        cmocka_unit_test(reused_addresses_agree_with_a_replay),
        cmocka_unit_test(a_jitdump_moves_code_and_may_be_cut_or_damaged_anywhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
