/* A calibration as a file: one JSON object with a version and a number for each parameter. */
#include <errno.h>
#include <fcntl.h>
#include <json-c/json.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/machine.h"

/* Raise it when a probe changes what a parameter means. A new parameter needs no new version. */
enum { VERSION = 1, LARGEST_FILE = 1 << 20 };

static bool is_assumed(json_object *root, const struct zs_parameter *parameter)
{
    return parameter->assume && !json_object_object_get_ex(root, parameter->name, NULL);
}

static int read_parameters(const char *path, json_object *root, struct zs_machine *machine,
                           struct zs_error *error)
{
    if (!json_object_is_type(root, json_type_object))
        return zs_fail(error, ZS_ERR_FORMAT, "%s is damaged: it is not a JSON object", path);
    if (json_object_get_int(json_object_object_get(root, "version")) != VERSION)
        return zs_fail(error, ZS_ERR_FORMAT, "%s is not a calibration of version %d", path,
                       VERSION);
    size_t count;
    const struct zs_parameter *parameters = zs_machine_parameters(&count), *parameter;
    *machine = (struct zs_machine){0};
    for (parameter = parameters; parameter < parameters + count; parameter++) {
        if (is_assumed(root, parameter))
            continue;
        json_object *number = json_object_object_get(root, parameter->name);
        double value = json_object_is_type(number, json_type_double) ||
                               json_object_is_type(number, json_type_int)
                           ? json_object_get_double(number)
                           : NAN;
        if (!(value >= parameter->least && value <= parameter->most))
            return zs_fail(error, ZS_ERR_FORMAT, "%s is damaged: %s is not a number from %g to %g",
                           path, parameter->name, parameter->least, parameter->most);
        zs_machine_set(machine, parameter, value);
    }
    for (parameter = parameters; parameter < parameters + count; parameter++) {
        if (!is_assumed(root, parameter))
            continue;
        zs_machine_set(machine, parameter, parameter->assume(machine));
        machine->assumed++;
    }
    return ZS_OK;
}

int zs_machine_load(const char *path, struct zs_machine *machine, struct zs_error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return zs_fail(error, ZS_ERR_NOT_FOUND, "%s does not exist", path);
    if (fd < 0)
        return zs_fail_errno(error, "cannot open %s", path);
    struct stat file;
    bool plausible = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size <= LARGEST_FILE;
    json_object *root = plausible ? json_object_from_fd(fd) : NULL;
    close(fd);
    int status = read_parameters(path, root, machine, error);
    json_object_put(root);
    return status;
}

static json_object *describe(const struct zs_machine *machine)
{
    json_object *root = json_object_new_object();
    if (!root)
        return NULL;
    int failed = json_object_object_add(root, "version", json_object_new_int(VERSION));
    size_t count;
    for (const struct zs_parameter *parameter = zs_machine_parameters(&count); count--; parameter++)
        failed |= json_object_object_add(
            root, parameter->name, json_object_new_double(zs_machine_get(machine, parameter)));
    if (!failed)
        return root;
    json_object_put(root);
    return NULL;
}

/* A failure that matters shows when the file is written. */
static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

int zs_machine_save(const char *path, const struct zs_machine *machine, struct zs_error *error)
{
    struct stat file;
    if (stat(path, &file) == 0 && !S_ISREG(file.st_mode))
        return zs_fail(error, ZS_ERR_FORMAT, "%s is not a regular file", path);
    char temporary[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    make_folders(temporary);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return zs_fail_errno(error, "cannot write %s", path);
    json_object *root = describe(machine);
    bool written = root && json_object_to_fd(fd, root, JSON_C_TO_STRING_PRETTY) == 0;
    json_object_put(root);
    if (close(fd) == 0 && written && rename(temporary, path) == 0)
        return ZS_OK;
    zs_error_set_errno(error, "cannot write %s", path);
    unlink(temporary);
    return ZS_ERR_SYSTEM;
}
