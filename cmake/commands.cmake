# The table of commands: src/cli/cmd_NAME.c defines zs_command_NAME.
file(GLOB command_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cli/cmd_*.c)
set(command_names "")
set(declarations "")
set(entries "")
foreach(file ${command_files})
  string(REGEX REPLACE ".*/cmd_(.*)\\.c$" "\\1" name ${file})
  list(APPEND command_names ${name})
  string(APPEND declarations "extern const struct zs_command zs_command_${name};\n")
  string(APPEND entries "&zs_command_${name}, ")
endforeach()

file(CONFIGURE OUTPUT generated/commands.c @ONLY CONTENT [[
#include "cli/command.h"

@declarations@
const struct zs_command *const zs_commands[] = {@entries@NULL};
]])
target_sources(zs_command PRIVATE ${PROJECT_BINARY_DIR}/generated/commands.c)
