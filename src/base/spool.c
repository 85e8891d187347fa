#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COPY_BYTES = 1 << 16 };

static ssize_t read_head(int fd, bool regular, char *head)
{
    if (regular)
        return pread(fd, head, ZS_SPOOL_HEAD, 0);
    size_t size = 0;
    for (ssize_t got = 1; got && size < ZS_SPOOL_HEAD; size += (size_t)got)
        if ((got = TEMP_FAILURE_RETRY(read(fd, head + size, ZS_SPOOL_HEAD - size))) < 0)
            return -1;
    return (ssize_t)size;
}

static int duplicate(int fd, const char *name, int *seekable, struct zs_error *error)
{
    *seekable = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return *seekable < 0 ? zs_fail_errno(error, "cannot read %s", name) : ZS_OK;
}

/* `buffer` starts with the `size` bytes that have been read already. */
static int copy_rest(int fd, const char *name, char *buffer, ssize_t size, FILE *copy,
                     struct zs_error *error)
{
    for (; size > 0; size = TEMP_FAILURE_RETRY(read(fd, buffer, COPY_BYTES)))
        if (fwrite(buffer, 1, (size_t)size, copy) != (size_t)size)
            return zs_fail_errno(error, "cannot keep a temporary copy of %s", name);
    if (size < 0)
        return zs_fail_errno(error, "cannot read %s", name);
    if (fflush(copy) != 0 || fseek(copy, 0, SEEK_SET) != 0)
        return zs_fail_errno(error, "cannot keep a temporary copy of %s", name);
    return ZS_OK;
}

int zs_spool(int fd, const char *name,
             int (*check)(void *context, const char *head, size_t size, struct zs_error *error),
             void *context, int *seekable, struct zs_error *error)
{
    char buffer[COPY_BYTES];
    struct stat file;
    ssize_t size = fstat(fd, &file) == 0 ? read_head(fd, S_ISREG(file.st_mode), buffer) : -1;
    if (size < 0)
        return zs_fail_errno(error, "cannot read %s", name);
    ZS_TRY(check(context, buffer, (size_t)size, error));
    if (S_ISREG(file.st_mode))
        return duplicate(fd, name, seekable, error);
    FILE *copy = tmpfile();
    if (!copy)
        return zs_fail_errno(error, "cannot make a temporary copy of %s", name);
    int status = copy_rest(fd, name, buffer, size, copy, error);
    if (status == ZS_OK)
        status = duplicate(fileno(copy), name, seekable, error);
    fclose(copy);
    return status;
}
