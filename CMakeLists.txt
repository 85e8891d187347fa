cmake_minimum_required(VERSION 3.20)
project(zenscope VERSION 0.2.0 LANGUAGES C ASM
        DESCRIPTION "Instruction traces, surveys and top-down analysis for x86-64 Linux")

option(ZS_WERROR "Treat warnings as errors" OFF)
option(ZS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ZS_TESTS "Configure the tests, which need cmocka and Python" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
include(GNUInstallDirs)

add_compile_definitions(_GNU_SOURCE ZS_VERSION_STRING="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra $<$<BOOL:${ZS_WERROR}>:-Werror>)
if(ZS_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=undefined)
  add_link_options(-fsanitize=address,undefined)
endif()
set(ZS_STRICT -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET libdw libelf libzstd liblzma libxxhash json-c)
pkg_check_modules(CURSES REQUIRED IMPORTED_TARGET ncursesw)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(BPF IMPORTED_TARGET libbpf)
find_library(ZYDIS Zydis REQUIRED)
find_file(ZYDIS_4_HEADER Zydis/Encoder.h REQUIRED) # which version 3 lacks
find_library(IBERTY NAMES iberty_pic iberty REQUIRED)

add_library(zs_deps INTERFACE)
target_include_directories(zs_deps INTERFACE include src ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(zs_deps INTERFACE PkgConfig::DEPS ${ZYDIS} ${IBERTY} Threads::Threads m)
if(BPF_FOUND)
  target_compile_definitions(zs_deps INTERFACE ZS_HAVE_LIBBPF)
  target_link_libraries(zs_deps INTERFACE PkgConfig::BPF)
endif()

# Everything under src/ is the library, except the two layers that only the command needs.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c src/*.S)
set(command_sources ${library_sources})
list(FILTER library_sources EXCLUDE REGEX "/src/(cli|report)/")
list(REMOVE_ITEM command_sources ${library_sources} ${PROJECT_SOURCE_DIR}/src/cli/main.c)

add_library(zs_objects OBJECT ${library_sources})
target_compile_options(zs_objects PRIVATE ${ZS_STRICT})
target_link_libraries(zs_objects PUBLIC zs_deps)

add_library(zenscope_static STATIC $<TARGET_OBJECTS:zs_objects>)
target_link_libraries(zenscope_static PUBLIC zs_deps)
add_library(zenscope_shared SHARED $<TARGET_OBJECTS:zs_objects>)
target_link_libraries(zenscope_shared PRIVATE zs_deps)
target_link_options(zenscope_shared PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/libzenscope.map LINKER:--no-undefined)
set_target_properties(zenscope_static zenscope_shared PROPERTIES OUTPUT_NAME zenscope)
set_target_properties(zenscope_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

add_library(zs_command STATIC ${command_sources})
target_compile_options(zs_command PRIVATE ${ZS_STRICT})
target_link_libraries(zs_command PUBLIC zenscope_static PkgConfig::CURSES PkgConfig::ZLIB)
add_executable(zenscope src/cli/main.c)
target_compile_options(zenscope PRIVATE ${ZS_STRICT})
target_link_libraries(zenscope PRIVATE zs_command)

file(GLOB parts CONFIGURE_DEPENDS cmake/*.cmake)
foreach(part ${parts})
  include(${part})
endforeach()

if(ZS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
