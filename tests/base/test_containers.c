#include "check.h"

#include "base/map.h"
#include "base/vec.h"

static void map_agrees_with_a_plain_array(void **state)
{
    (void)state;
    enum { KEYS = 300 };
    uint64_t plain[KEYS] = {0}, seed = 1;
    struct zs_map map = {0};
    for (uint64_t round = 1; round < 20000; round++) {
        uint64_t key = zs_random(&seed) % KEYS, *value = zs_map_find(&map, key << 12);
        assert_int_equal(value ? *value : 0, plain[key]);
        plain[key] = zs_random(&seed) % 3 ? round : 0;
        if (plain[key])
            *zs_map_insert(&map, key << 12) = round;
        else
            zs_map_remove(&map, key << 12);
    }
    size_t seen = 0, expected = 0;
    zs_map_each (entry, &map) {
        assert_int_equal(entry->value, plain[entry->key >> 12]);
        seen++;
    }
    for (size_t key = 0; key < KEYS; key++)
        expected += plain[key] != 0;
    assert_int_equal(seen, expected);
    assert_int_equal(map.count, expected);
    zs_map_free(&map);
}

static void vec_keeps_its_elements_as_it_grows(void **state)
{
    (void)state;
    ZS_VEC(int) numbers = {0};
    for (int i = 0; i < 1000; i++)
        assert_true(zs_vec_push(&numbers, i));
    int next = 0;
    zs_vec_each (number, &numbers)
        assert_int_equal(*number, next++);
    assert_int_equal(next, 1000);
    zs_vec_free(&numbers);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(map_agrees_with_a_plain_array),
        cmocka_unit_test(vec_keeps_its_elements_as_it_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
