#include "check.h"

#include <sched.h>

#include "base/relay.h"

enum { MANY = 50 * ZS_RELAY_BATCHES };

struct counter {
    size_t filled, total;
    size_t batches[ZS_RELAY_BATCHES];
};

static bool fill(void *context, size_t batch)
{
    struct counter *counter = context;
    counter->batches[batch] = counter->filled++;
    return counter->filled < counter->total;
}

/* Stops after `wanted` batches. Returns how many came. */
static size_t relay_numbers(size_t total, size_t wanted)
{
    struct counter counter = {.total = total};
    struct zs_relay relay = {.fill = fill, .context = &counter};
    zs_relay_start(&relay);
    size_t count = 0;
    for (size_t batch; count < wanted && zs_relay_next(&relay, &batch); count++) {
        sched_yield();
        assert_int_equal(counter.batches[batch], count);
    }
    zs_relay_stop(&relay);
    assert_in_range(counter.filled, count, count + ZS_RELAY_BATCHES);
    return count;
}

static void every_batch_comes_once_and_in_order(void **state)
{
    (void)state;
    for (size_t total = 1; total < MANY; total += 1 + total / 8)
        assert_int_equal(relay_numbers(total, SIZE_MAX), total);
}

static void it_can_be_stopped_early(void **state)
{
    (void)state;
    for (size_t wanted = 0; wanted < MANY; wanted += 1 + wanted / 8)
        assert_int_equal(relay_numbers(SIZE_MAX, wanted), wanted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_batch_comes_once_and_in_order),
        cmocka_unit_test(it_can_be_stopped_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
