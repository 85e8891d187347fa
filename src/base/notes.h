/* What a result says of itself: its evidence, why it is incomplete, and what else to know. */
#ifndef ZS_BASE_NOTES_H
#define ZS_BASE_NOTES_H

#include <stdarg.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vec.h"

enum zs_evidence {
    ZS_EVIDENCE_EXACT,
    ZS_EVIDENCE_COUNTED,
    ZS_EVIDENCE_SAMPLED,
    ZS_EVIDENCE_MODELLED,
    ZS_EVIDENCE_GIVEN,
};

struct zs_remarks {
    char **items;
    size_t count, capacity;
    bool out_of_memory;
};

/* A zeroed one is empty. */
struct zs_notes {
    struct zs_remarks reasons; /* why the result is incomplete */
    struct zs_remarks others;
};

/* Repeats are dropped. With NULL `notes`, nobody listens. */
void zs_note(struct zs_notes *notes, const char *format, ...) ZS_PRINTF(2);
void zs_note_incomplete(struct zs_notes *notes, const char *format, ...) ZS_PRINTF(2);
void zs_remarks_add(struct zs_remarks *remarks, const char *format, va_list arguments);
/* Fails if a note was lost for want of memory. */
int zs_notes_status(const struct zs_notes *notes, struct zs_error *error);
void zs_notes_free(struct zs_notes *notes);

#define ZS_GROUPED_SIZE sizeof "18,446,744,073,709,551,615"

/* Puts commas into the number that runs from `start` to `end`, and returns its new end. */
char *zs_group_digits(char *start, char *end);
/* "12,345", for a sentence. The text lasts until the end of the enclosing block. */
const char *zs_count_text(uint64_t count, char text[ZS_GROUPED_SIZE]);
#define zs_grouped(count) zs_count_text((count), (char[ZS_GROUPED_SIZE]){0})

#endif
