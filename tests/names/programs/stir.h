static inline __attribute__((always_inline)) unsigned stir_bits(unsigned bits)
{
    return bits * 2654435761u ^ bits >> 7;
}
