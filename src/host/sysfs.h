/* The small text files of /sys and /proc/sys. Paths are printf formats. */
#ifndef ZS_HOST_SYSFS_H
#define ZS_HOST_SYSFS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define ZS_SYSFS_PMUS "/sys/bus/event_source/devices"
#define ZS_SYSCTL_KERNEL "/proc/sys/kernel"

/* The terminated text, without its last newline. False, with errno set and `text` empty, if the
 * file cannot be read or does not fit. */
bool zs_sysfs_text(char *text, size_t size, const char *path, ...) ZS_PRINTF(3);
/* The decimal or 0x number in the file, or `otherwise`. */
int64_t zs_sysfs_number(int64_t otherwise, const char *path, ...) ZS_PRINTF(2);
/* Whether it is a file or directory that exists, even if this user may not read it. */
bool zs_sysfs_exists(const char *path, ...) ZS_PRINTF(1);

#endif
