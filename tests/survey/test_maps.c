/* Address spaces, against a plain array of pages. */
#include "base/util.h"
#include "check.h"
#include "survey/maps.h"

static void mappings_and_forks_agree_with_an_array(void **state)
{
    (void)state;
    enum { SPACES = 6, SIZE = 200 };
    static uint32_t expected[SPACES][SIZE];
    struct zs_maps spaces[SPACES] = {0};
    struct zs_maps_pool pool = {0};
    struct zs_error error;
    /* The last address is the highest that there is. */
    const uint64_t base = -(uint64_t)SIZE;
    uint64_t seed = 3;
    for (uint32_t module = 1; module < 2000; module++) {
        size_t which = zs_random(&seed) % SPACES, other = zs_random(&seed) % SPACES;
        if (module % 10 == 0 && other != which) {
            spaces[which] = zs_maps_fork(&spaces[other]);
            memcpy(expected[which], expected[other], sizeof expected[0]);
        }
        uint64_t first = zs_random(&seed) % SIZE, last = first + zs_random(&seed) % 20;
        last = ZS_MIN(last, SIZE - 1);
        assert_ok(zs_maps_map(&pool, &spaces[which],
                              &(struct zs_extent){base + first, base + last, module, module},
                              &error));
        while (first <= last)
            expected[which][first++] = module;
        for (size_t at = 0; at < SIZE; at++) {
            const struct zs_extent *found = zs_maps_find(&pool, &spaces[other], base + at);
            assert_int_equal(found ? found->module : 0, expected[other][at]);
            assert_true(!found || found->bias == found->module);
        }
    }
    zs_vec_free(&pool.nodes);
}

static void forks_of_a_large_process_share_its_nodes(void **state)
{
    (void)state;
    enum { MAPPINGS = 20000, FORKS = 2000 };
    struct zs_maps parent = {0};
    struct zs_maps_pool pool = {0};
    struct zs_error error;
    for (uint64_t i = MAPPINGS; i > 0; i--)
        assert_ok(zs_maps_map(&pool, &parent, &(struct zs_extent){i << 12, (i << 12) + 99, 0, 1},
                              &error));
    for (uint64_t i = 1; i <= FORKS; i++) {
        struct zs_maps child = zs_maps_fork(&parent);
        assert_ok(
            zs_maps_map(&pool, &child, &(struct zs_extent){i << 12, (i << 12) + 9, 0, 2}, &error));
        assert_int_equal(zs_maps_find(&pool, &parent, i << 12)->module, 1);
    }
    assert_true(pool.nodes.count < MAPPINGS + 50 * FORKS);
    zs_vec_free(&pool.nodes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mappings_and_forks_agree_with_an_array),
        cmocka_unit_test(forks_of_a_large_process_share_its_nodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
