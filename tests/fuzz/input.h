/* What the fuzz targets share. */
#ifndef ZS_TESTS_FUZZ_INPUT_H
#define ZS_TESTS_FUZZ_INPUT_H

#include <stdlib.h>

#include "report/request.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Runs one report or dump on the bytes, chosen by `choice`, and throws its output away. */
void fuzz_report(const uint8_t *data, size_t size, enum zs_input_kind kind, size_t choice);

#endif
