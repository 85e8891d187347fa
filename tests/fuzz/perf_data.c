/* perf.data, through the reader and into a view. */
#include "fuzz/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_report(data, size, ZS_INPUT_SURVEY, size ? data[size - 1] : 0);
    return 0;
}
