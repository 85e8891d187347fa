/* list_accesses TRACE [THREAD]: every data access of that thread or the first, one to a line. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "trace/replay.h"

int main(int argc, char **argv)
{
    struct zs_error error = {0};
    struct zs_reader *reader;
    struct zs_cursor *cursor;
    if (argc < 2 || zs_reader_open(argv[1], &reader, &error) != ZS_OK ||
        zs_cursor_open(reader, argc > 2 ? (uint32_t)atoi(argv[2]) : 0, &cursor, &error) != ZS_OK)
        errx(1, "%s", error.message);
    int status;
    for (struct zs_run run; (status = zs_cursor_next(cursor, &run, &error)) > 0;) {
        for (uint32_t id = run.first; id < run.first + run.count; id++) {
            struct zs_access accesses[ZS_ACCESS_MAX];
            size_t count = zs_cursor_accesses(cursor, id, accesses);
            for (size_t i = 0; i < count; i++)
                printf("%" PRIx64 " %" PRIx64 " %" PRIu64 " %d %d\n",
                       zs_reader_info(reader)->insns[id].address, accesses[i].address,
                       accesses[i].size, accesses[i].reads, accesses[i].writes);
        }
    }
    zs_cursor_close(cursor);
    zs_reader_close(reader);
    return status < 0;
}
