#include "report/view/stack_value.h"

#include <string.h>

#include "base/util.h"

struct zs_value zs_stack_value(const struct zs_result *result, struct zs_stack_table *table,
                               struct zs_program *program, uint32_t stack)
{
    static const char *const starters[] = {";__libc_start_main;", "__libc_start_call_main;",
                                           ";start_thread;"};
    const char *text = zs_stack_table_text(table, program, stack);
    for (size_t i = 0; zs_result_for_people(result) && i < ZS_COUNT(starters); i++) {
        const char *found = strstr(text, starters[i]);
        if (found)
            text = found + strlen(starters[i]);
    }
    return zs_text(text);
}

const char *zs_stack_inner_end(const char *stack, size_t frames)
{
    const char *cut = stack + strlen(stack);
    for (size_t i = 0; cut && i < frames; i++)
        cut = memrchr(stack, ';', (size_t)(cut - stack));
    return cut;
}
