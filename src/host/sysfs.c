#include "host/sysfs.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/door.h"

static bool read_text(char *text, size_t size, const char *format, va_list arguments)
{
    char path[PATH_MAX];
    vsnprintf(path, sizeof path, format, arguments);
    ssize_t length = zs_door_read_file(path, text, size);
    if (length < 0 || (size_t)length == size) {
        if (length >= 0)
            errno = EOVERFLOW;
        text[0] = '\0';
        return false;
    }
    if (length > 0 && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    return true;
}

bool zs_sysfs_text(char *text, size_t size, const char *path, ...)
{
    va_list arguments;
    va_start(arguments, path);
    bool found = read_text(text, size, path, arguments);
    va_end(arguments);
    return found;
}

int64_t zs_sysfs_number(int64_t otherwise, const char *path, ...)
{
    char text[32], *end;
    va_list arguments;
    va_start(arguments, path);
    read_text(text, sizeof text, path, arguments);
    va_end(arguments);
    int64_t number = strtoll(text, &end, 0);
    return end == text ? otherwise : number;
}

bool zs_sysfs_exists(const char *path, ...)
{
    char text[1];
    va_list arguments;
    va_start(arguments, path);
    bool found = read_text(text, sizeof text, path, arguments);
    va_end(arguments);
    return found || (errno != ENOENT && errno != ENOTDIR);
}
