/* Saturating arithmetic on figures that are not negative: results stop at INT64_MAX. */
#pragma once

#include <stdint.h>

static inline int64_t capped_sum(int64_t left, int64_t right)
{
    return left > INT64_MAX - right ? INT64_MAX : left + right;
}

static inline void add_to(int64_t *sum, int64_t more)
{
    *sum = capped_sum(*sum, more);
}

static inline int64_t capped_integer(double value)
{
    return value < 0x1p63 ? (int64_t)value : INT64_MAX;
}

static inline int64_t capped_product(int64_t value, int64_t count)
{
    int64_t product;
    return __builtin_mul_overflow(value, count, &product) ? INT64_MAX : product;
}
