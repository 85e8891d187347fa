/* Phrases that several views put into their text. */
#ifndef ZS_REPORT_VIEW_WORDING_H
#define ZS_REPORT_VIEW_WORDING_H

#include "report/request.h"

#define ZS_SIGNAL_NAME_SIZE 16
#define ZS_COMMAND_TEXT_SIZE 1024

/* "SIGSEGV", or "signal 34". Returns `text`. */
const char *zs_signal_name(int signal, char text[ZS_SIGNAL_NAME_SIZE]);

/* `words`, ended by NULL, quoted for a shell. A long one ends in "...". Returns `text`. */
const char *zs_command_text(const char *const *words, char text[ZS_COMMAND_TEXT_SIZE]);

/* The request's output file, quoted for a shell; "FILE" if it has no name. */
const char *zs_output_text(const struct zs_request *request, char text[ZS_COMMAND_TEXT_SIZE]);

/* Nanoseconds for machines, and a fitting unit for people. */
struct zs_value zs_duration(const struct zs_result *result, uint64_t ns);

/* Shows people the command for another view of the same files. `function` may be NULL. */
void zs_suggest_view(const struct zs_request *request, const char *view, const char *function,
                     const char *purpose);

#endif
