/* The floating-point arithmetic of one instruction. Comparing, converting, rounding, min and max,
 * and moving data are not arithmetic. */
#ifndef ZS_CODE_FLOPS_H
#define ZS_CODE_FLOPS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum zs_precision { ZS_HALF, ZS_SINGLE, ZS_DOUBLE, ZS_EXTENDED, ZS_PRECISIONS };
enum zs_vector_width { ZS_SCALAR, ZS_BITS_128, ZS_BITS_256, ZS_BITS_512, ZS_VECTOR_WIDTHS };
enum zs_arithmetic { ZS_ADDS, ZS_MULTIPLIES, ZS_FUSES, ZS_DIVIDES, ZS_ROOTS, ZS_ESTIMATES };

struct zs_flops {
    uint8_t lanes;      /* 0 if it does no arithmetic */
    uint8_t per_lane;   /* operations: 2 for a fused multiply-add */
    uint8_t precision;  /* enum zs_precision; bfloat16 is half, and all of x87 is extended */
    uint8_t width;      /* enum zs_vector_width */
    uint8_t arithmetic; /* enum zs_arithmetic */
    bool masked;        /* a mask register chooses among its lanes */
};

struct zs_flops zs_flops_decode(const uint8_t *bytes, size_t length);

/* Of a whole register. `width` is not ZS_SCALAR. */
static inline unsigned zs_vector_bits(enum zs_vector_width width)
{
    return 128U << (width - ZS_BITS_128);
}

static inline unsigned zs_precision_bits(enum zs_precision precision)
{
    return 16U << precision;
}

#endif
