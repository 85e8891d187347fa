/* Slots from shares that someone typed. */
#ifndef ZS_TOPDOWN_GIVEN_H
#define ZS_TOPDOWN_GIVEN_H

#include "topdown/partition.h"

/* `shares` is a list such as "retiring=35,frontend=20,...", in percent, naming buckets of either
 * level. One instruction is taken to fill one slot. Bad figures are ZS_ERR_FORMAT. */
int zs_given_slots(double width, double cycles, const char *shares, struct zs_slots *slots,
                   struct zs_error *error);

#endif
