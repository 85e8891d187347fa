/* Filling in a struct zs_error. The macros evaluate to the status, for `return zs_fail(...)`. */
#ifndef ZS_BASE_ERROR_H
#define ZS_BASE_ERROR_H

#include <zenscope/error.h>

#define ZS_PRINTF(at) __attribute__((format(printf, (at), (at) + 1)))

void zs_error_set(struct zs_error *error, int status, const char *format, ...) ZS_PRINTF(3);
/* Appends ": " and the text of errno to the message, and names the limit if it is one on files.
 * Leaves errno alone. */
void zs_error_set_errno(struct zs_error *error, const char *format, ...) ZS_PRINTF(2);
/* Adds the remedy to an error that has just been set. */
void zs_error_advise(struct zs_error *error, const char *format, ...) ZS_PRINTF(2);

#define zs_fail(error, status, ...) (zs_error_set((error), (status), __VA_ARGS__), (status))
#define zs_fail_errno(error, ...) (zs_error_set_errno((error), __VA_ARGS__), ZS_ERR_SYSTEM)
#define zs_fail_memory(error) zs_fail((error), ZS_ERR_MEMORY, "out of memory")

/* Passes on an error that was kept earlier. */
static inline int zs_fail_with(struct zs_error *error, const struct zs_error *cause)
{
    if (error)
        *error = *cause;
    return cause->status;
}

/* Returns from the calling function if `call` fails. */
#define ZS_TRY(call)                                                                               \
    do {                                                                                           \
        int zs_try_status = (call);                                                                \
        if (zs_try_status < 0)                                                                     \
            return zs_try_status;                                                                  \
    } while (0)

#endif
