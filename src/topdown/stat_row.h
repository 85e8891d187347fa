/* One line of `perf stat` output, in any of its formats and locales, as people paste it. Pure. */
#ifndef ZS_TOPDOWN_STAT_ROW_H
#define ZS_TOPDOWN_STAT_ROW_H

#include "topdown/inputs.h"
#include "topdown/partition.h"

/* NAN is a figure that the line does not give. */
struct zs_stat_row {
    bool has_event; /* it counts an input; other lines may still carry the last two figures */
    struct zs_slot_event_name name;
    double value;   /* NAN for <not counted> and <not supported> */
    bool rounded;   /* it was written as 1.23E+11 */
    double time;    /* the end of its interval */
    uint64_t label; /* a hash of the CPU, core, thread or cgroup that it is for, or 0 */
    double running; /* percent of the time */
    double printed; /* perf's own percentage for the bucket below */
    enum zs_bucket printed_bucket;
};

void zs_stat_row_clear(struct zs_stat_row *row);

/* Reduces a line to ASCII: colour codes go, and any other character becomes one space, which is
 * what locales group digits with and web pages indent with. */
void zs_stat_line_clean(char *line);

/* These take a cleaned line and may write to it. They fail, with ZS_ERR_FORMAT, only on a line that
 * names an input and gives it something that is not a count. */
int zs_stat_row_parse_text(char *line, struct zs_stat_row *row, struct zs_error *error);
/* Adds the line's fields to `row`, since a formatter may have spread an object over many lines. */
int zs_stat_row_parse_json(char *line, struct zs_stat_row *row, struct zs_error *error);
bool zs_stat_line_is_json(const char *line);

#endif
