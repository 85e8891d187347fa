#include "model/statistics.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/util.h"

static int compare_doubles(const void *left, const void *right)
{
    return ZS_COMPARE(*(const double *)left, *(const double *)right);
}

double zs_quantile(double *values, size_t count, double fraction)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[lround(fraction * (double)(count - 1))];
}

/* How many of the smallest rank sums together have a chance of at most `tail`, when each of the
 * ranks 1 to `count` is in the sum on the toss of a coin. `chances` has room for `sums` of them. */
static size_t unlikely_sums(size_t count, double tail, double *chances, size_t sums)
{
    for (size_t sum = 0; sum < sums; sum++)
        chances[sum] = sum == 0;
    for (size_t rank = 1; rank <= count; rank++)
        for (size_t sum = ZS_MIN(sums, rank * (rank + 1) / 2 + 1); sum-- > 0;)
            chances[sum] = (chances[sum] + (sum >= rank ? chances[sum - rank] : 0)) / 2;
    size_t unlikely = 0;
    for (double chance = 0; unlikely < sums && (chance += chances[unlikely]) <= tail;)
        unlikely++;
    return unlikely;
}

static double as_percent(double logarithm)
{
    return 100 * expm1(logarithm);
}

/* The chance that Student's t lies within tan(angle) * sqrt(freedom) of zero. In terms of that
 * angle its density is a power of the cosine, whose integrals obey a recurrence. */
static double student_within(size_t freedom, double angle)
{
    double part = freedom % 2 ? angle : sin(angle), whole = freedom % 2 ? M_PI_2 : 1;
    for (size_t power = 3 - freedom % 2; power < freedom; power += 2) {
        double n = (double)power;
        part = (pow(cos(angle), n - 1) * sin(angle) + (n - 1) * part) / n;
        whole *= (n - 1) / n;
    }
    return part / whole;
}

static double student_limit(size_t freedom, double risk)
{
    double low = 0, high = M_PI_2;
    for (int i = 0; i < DBL_MANT_DIG; i++)
        *(student_within(freedom, (low + high) / 2) < 1 - risk ? &low : &high) = (low + high) / 2;
    return tan(low) * sqrt((double)freedom);
}

static struct zs_comparison compare_means(const double *first, const double *second, size_t count,
                                          double risk)
{
    double n = (double)count, mean = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        mean += log(second[i] / first[i]) / n;
    for (size_t i = 0; i < count; i++)
        squares += pow(log(second[i] / first[i]) - mean, 2);
    double reach = student_limit(count - 1, risk) * sqrt(squares / (n - 1) / n);
    return (struct zs_comparison){as_percent(mean), as_percent(mean - reach),
                                  as_percent(mean + reach), .assumes_normal = true};
}

static struct zs_comparison compare_ranks(const double *first, const double *second, size_t count,
                                          size_t outside, double *means)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j <= i; j++)
            means[total++] = log(second[i] / first[i] * second[j] / first[j]) / 2;
    qsort(means, total, sizeof *means, compare_doubles);
    return (struct zs_comparison){.change =
                                      as_percent((means[(total - 1) / 2] + means[total / 2]) / 2),
                                  .low = as_percent(means[outside - 1]),
                                  .high = as_percent(means[total - outside])};
}

int zs_compare_pairs(const double *first, const double *second, size_t count, double risk,
                     struct zs_comparison *comparison, struct zs_error *error)
{
    if (count < 2 || count > ZS_COMPARISON_MAX_PAIRS)
        return zs_fail(error, ZS_ERR_LIMIT, "cannot compare %zu pairs of runs: 2 to %d can be",
                       count, ZS_COMPARISON_MAX_PAIRS);
    size_t total = count * (count + 1) / 2;
    double *means = calloc(total, sizeof *means);
    if (!means)
        return zs_fail_memory(error);
    size_t outside = unlikely_sums(count, risk / 2, means, total / 2);
    *comparison = outside ? compare_ranks(first, second, count, outside, means)
                          : compare_means(first, second, count, risk);
    comparison->differs = comparison->low > 0 || comparison->high < 0;
    free(means);
    return ZS_OK;
}
