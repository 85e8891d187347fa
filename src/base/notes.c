#include "base/notes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void zs_remarks_add(struct zs_remarks *remarks, const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0) {
        remarks->out_of_memory = true;
        return;
    }
    zs_vec_each (remark, remarks) {
        if (strcmp(*remark, text) == 0) {
            free(text);
            return;
        }
    }
    if (!zs_vec_push(remarks, text)) {
        remarks->out_of_memory = true;
        free(text);
    }
}

void zs_note(struct zs_notes *notes, const char *format, ...)
{
    if (!notes)
        return;
    va_list arguments;
    va_start(arguments, format);
    zs_remarks_add(&notes->others, format, arguments);
    va_end(arguments);
}

void zs_note_incomplete(struct zs_notes *notes, const char *format, ...)
{
    if (!notes)
        return;
    va_list arguments;
    va_start(arguments, format);
    zs_remarks_add(&notes->reasons, format, arguments);
    va_end(arguments);
}

int zs_notes_status(const struct zs_notes *notes, struct zs_error *error)
{
    bool lost = notes->reasons.out_of_memory || notes->others.out_of_memory;
    return lost ? zs_fail_memory(error) : ZS_OK;
}

static void free_remarks(struct zs_remarks *remarks)
{
    zs_vec_each (remark, remarks)
        free(*remark);
    zs_vec_free(remarks);
}

void zs_notes_free(struct zs_notes *notes)
{
    free_remarks(&notes->reasons);
    free_remarks(&notes->others);
}

char *zs_group_digits(char *start, char *end)
{
    char *digits = start + (*start == '-'), *point = digits;
    while (point < end && *point >= '0' && *point <= '9')
        point++;
    while (point - digits > 3) {
        point -= 3;
        memmove(point + 1, point, (size_t)(end++ - point));
        *point = ',';
    }
    return end;
}

const char *zs_count_text(uint64_t count, char text[ZS_GROUPED_SIZE])
{
    int length = snprintf(text, ZS_GROUPED_SIZE, "%" PRIu64, count);
    *zs_group_digits(text, text + length) = '\0';
    return text;
}
