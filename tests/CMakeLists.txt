# tests/AREA/test_NAME.c      a cmocka program, linked with the other C files of its folder
# tests/AREA/test_NAME_sim.c  the same, with tests/sim/ in place of the real kernel
# tests/AREA/test_NAME.py     a unittest module that drives the command; see harness.py
# tests/AREA/area.cmake       anything else that the area needs
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(PYTHON python3 REQUIRED)

add_library(zs_test_base INTERFACE)
target_include_directories(zs_test_base INTERFACE .)
target_compile_definitions(zs_test_base INTERFACE
  ZS_SOURCE_DIR="${PROJECT_SOURCE_DIR}" ZS_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(zs_test_base INTERFACE zs_command PkgConfig::CMOCKA)

# Objects come before archives on a link line, so the simulated doors displace the real ones.
file(GLOB sim_sources CONFIGURE_DEPENDS sim/*.c)
list(FILTER sim_sources EXCLUDE REGEX "/test_[^/]*$")
add_library(zs_sim OBJECT ${sim_sources})
target_link_libraries(zs_sim PUBLIC zs_test_base)
add_executable(zenscope-sim ${PROJECT_SOURCE_DIR}/src/cli/main.c)
target_link_libraries(zenscope-sim PRIVATE zs_sim)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c */test_*.py)
foreach(test ${tests})
  get_filename_component(area ${test} DIRECTORY)
  string(REGEX REPLACE "/test_(.*)\\.[a-z]+$" ".\\1" name ${test})
  if(test MATCHES "\\.py$")
    add_test(NAME ${name} COMMAND ${PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/${test} -v)
  else()
    file(GLOB support CONFIGURE_DEPENDS ${area}/*.c)
    list(FILTER support EXCLUDE REGEX "/test_[^/]*$|/tests/sim/")
    if(support AND NOT TARGET zs_support_${area})
      add_library(zs_support_${area} STATIC ${support})
      target_link_libraries(zs_support_${area} PUBLIC zs_test_base)
    endif()
    add_executable(${name} ${test})
    target_link_libraries(${name} PRIVATE $<TARGET_NAME_IF_EXISTS:zs_support_${area}> zs_test_base)
    if(name MATCHES "_sim$")
      target_link_libraries(${name} PRIVATE zs_sim)
    endif()
    add_test(NAME ${name} COMMAND ${name})
  endif()
  set_tests_properties(${name} PROPERTIES TIMEOUT 400 ENVIRONMENT
    "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR};ZS_BUILD_DIR=${PROJECT_BINARY_DIR}")
endforeach()

# A fresh build has no timings to go by. The long tests start first, so that none is left to run alone.
set_tests_properties(tracing.transparent tracing.exact tracing.contexts tracing.command
  tracing.real_programs memory.history model.model PROPERTIES COST 100)

file(GLOB areas CONFIGURE_DEPENDS */area.cmake)
foreach(area ${areas})
  include(${area})
endforeach()
