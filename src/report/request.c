#include "report/request.h"

#include <stdarg.h>

void zs_request_set_result(struct zs_request *request, struct zs_result *result)
{
    request->result = result;
    request->query.notes = zs_result_notes(result);
    request->query.fold_names = !request->full_names && zs_result_for_people(result);
}

size_t zs_request_row_limit(const struct zs_request *request, size_t for_people)
{
    if (request->top)
        return request->top;
    return zs_result_for_people(request->result) ? for_people : SIZE_MAX;
}

void zs_request_fail_gate(struct zs_request *request, const char *format, ...)
{
    if (request->gate_failure[0])
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request->gate_failure, sizeof request->gate_failure, format, arguments);
    va_end(arguments);
}
