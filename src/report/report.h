/* Chooses the view or the export that a request asks for, and gives it what it needs. */
#ifndef ZS_REPORT_REPORT_H
#define ZS_REPORT_REPORT_H

#include "report/request.h"

/* Each is ended by NULL. */
extern const char *const zs_view_names[], *const zs_export_names[], *const zs_memory_tables[];

/* Refuses options that do not go together, before any file is opened, and may choose the view. */
int zs_report_check(struct zs_request *request, enum zs_format format, struct zs_error *error);
/* Begins the request's result and fills it. */
int zs_report(struct zs_request *request, struct zs_error *error);
/* Everything that one file holds, in order. */
int zs_dump(struct zs_request *request, struct zs_error *error);
/* Prints the crash view of the trace in the regular file `fd`, as text. `path` names it. */
int zs_crash_print(int fd, const char *path, FILE *stream, bool colour, struct zs_error *error);

#endif
