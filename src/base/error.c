#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void set_message(struct zs_error *error, int status, const char *format, va_list arguments)
{
    /* The arguments may quote the previous message. */
    char message[sizeof error->message];
    vsnprintf(message, sizeof message, format, arguments);
    memcpy(error->message, message, sizeof message);
    error->status = status;
    error->remedy[0] = '\0';
}

void zs_error_set(struct zs_error *error, int status, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    set_message(error, status, format, arguments);
    va_end(arguments);
}

void zs_error_set_errno(struct zs_error *error, const char *format, ...)
{
    if (!error)
        return;
    int cause = errno;
    va_list arguments;
    va_start(arguments, format);
    set_message(error, ZS_ERR_SYSTEM, format, arguments);
    va_end(arguments);
    char buffer[128];
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, ": %s",
             strerror_r(cause, buffer, sizeof buffer));
    if (cause == EMFILE)
        zs_error_advise(error, "raise the limit on open files with ulimit -n");
    errno = cause;
}

void zs_error_advise(struct zs_error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->remedy, sizeof error->remedy, format, arguments);
    va_end(arguments);
}
