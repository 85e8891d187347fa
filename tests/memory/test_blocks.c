#include "check.h"

#include "analysis/blocks.h"
#include "base/random.h"

enum { SPACE = 256, LARGEST = 40, STEPS = 300 };

/* By address: the number of the block that has it, or 0. */
static void check_against(const struct zs_blocks *blocks, const uint32_t owners[SPACE + LARGEST])
{
    for (uint64_t address = 1; address < SPACE + LARGEST; address++) {
        const struct zs_allocation *block = zs_blocks_find(blocks, address, address + 1);
        assert_int_equal(block ? block->stack : 0, owners[address]);
        assert_ptr_equal(zs_blocks_at(blocks, address),
                         block && block->base == address ? block : NULL);
    }
}

/* A block that comes at the very start of a larger one takes the place of all of it. */
static void forget_larger(const struct zs_blocks *blocks, uint64_t start, uint64_t end,
                          uint32_t *owners)
{
    const struct zs_allocation *old = zs_blocks_at(blocks, start);
    for (uint64_t address = end; old && address < old->end; address++)
        owners[address] = 0;
}

static void each_address_has_the_newest_block_that_covered_it(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        uint64_t random = seed;
        uint32_t owners[SPACE + LARGEST] = {0};
        struct zs_blocks blocks = {0};
        for (uint32_t step = 1; step <= STEPS; step++) {
            uint64_t start = 4 + zs_random(&random) % (SPACE / 4 - 1) * 4;
            uint64_t size = 1 + zs_random(&random) % LARGEST, end = start + size;
            bool adds = zs_random(&random) % 4;
            struct zs_allocation block = {
                .start = start, .end = end, .base = start, .size = size, .stack = step};
            if (adds)
                forget_larger(&blocks, start, end, owners);
            assert_true(adds ? zs_blocks_add(&blocks, &block)
                             : zs_blocks_clear(&blocks, start, end));
            for (uint64_t address = start; address < end; address++)
                owners[address] = adds ? step : 0;
            check_against(&blocks, owners);
        }
        zs_blocks_free(&blocks);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_address_has_the_newest_block_that_covered_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
