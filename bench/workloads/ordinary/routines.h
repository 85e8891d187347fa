/* Ordinary routines, on which the pipeline model's error is measured.
 *
 *   cc -O2 -g ordinary.c tuning.c more_tuning.c held_out.c -o ordinary -lm
 *   ./ordinary              lists each routine with its set
 *   ./ordinary NAME         runs work_NAME once, for about a tenth of a second
 *
 * The routines of held_out.c only judge the model. It may be changed to suit the others. */
#ifndef ROUTINES_H
#define ROUTINES_H

#include <stddef.h>
#include <stdint.h>

#define ROUTINE __attribute__((noinline, noclone))

struct routine {
    const char *name;
    void (*prepare)(void); /* may be NULL */
    uint64_t (*run)(void);
};

/* Each ends with a NULL name. */
extern const struct routine tuning[], more_tuning[], held_out[];

/* Inputs that every routine finds ready. */
enum { TEXT_BYTES = 1 << 20, NUMBERS = 1 << 20 };
extern char text[TEXT_BYTES + 1]; /* lines of words and numbers, with commas and spaces between */
extern uint32_t numbers[NUMBERS]; /* uniformly random */

/* Zeroed, with its pages present, so that a routine spends no time in the kernel. */
void *allocate(size_t count, size_t size);

#endif
