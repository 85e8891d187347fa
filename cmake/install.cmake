# What `cmake --install` lays out. Nothing installed names its prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(share ${PROJECT_BINARY_DIR}/share)

install(TARGETS zenscope zenscope_shared zenscope_static)
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(DIRECTORY docs examples TYPE DOC OPTIONAL)
install(FILES README.md LICENSE TYPE DOC OPTIONAL)
install(FILES bench/workloads/feedback/lexer.c OPTIONAL
  DESTINATION ${CMAKE_INSTALL_DOCDIR}/bench/workloads/feedback)
install(FILES LICENSE TYPE DOC RENAME copyright)

# Manual pages and completion.
add_executable(zenscope-describe
  ${packaging}/describe.c ${packaging}/manual.c ${packaging}/completion.c)
target_compile_options(zenscope-describe PRIVATE ${ZS_STRICT})
target_link_libraries(zenscope-describe PRIVATE zs_command)
add_custom_command(OUTPUT ${share}/completion/zenscope
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${share}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${share}/man1 ${share}/completion
  COMMAND zenscope-describe ${share}
  COMMAND ${CMAKE_COMMAND} -E cat ${share}/completion/table.bash ${packaging}/completion.bash
          > ${share}/completion/zenscope
  DEPENDS zenscope-describe ${packaging}/completion.bash
  COMMENT "Writing manual pages and completion" VERBATIM)
add_custom_target(manual ALL DEPENDS ${share}/completion/zenscope)
install(DIRECTORY ${share}/man1 TYPE MAN)
install(FILES ${share}/completion/zenscope
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# What a client of the static library links besides it.
get_filename_component(iberty_name ${IBERTY} NAME_WE)
string(REGEX REPLACE "^lib" "" iberty_name ${iberty_name})
set(private_libraries
  ${DEPS_LIBRARIES} ${BPF_LIBRARIES} Zydis ${iberty_name} pthread m)
list(REMOVE_DUPLICATES private_libraries)
list(JOIN private_libraries " -l" private_flags)
string(PREPEND private_flags "-l")

# The prefix is known only when installing. Under /usr, the loader finds the library unaided and
# Debian's zsh looks in a folder of its own.
set(pc_directory ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_to_include
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_rpath "")
configure_file(${packaging}/zenscope.pc.in pkgconfig/system/zenscope.pc @ONLY)
set(pc_rpath "-Wl,-rpath,\${libdir} ")
configure_file(${packaging}/zenscope.pc.in pkgconfig/elsewhere/zenscope.pc @ONLY)
install(CODE [[
  set(pc_variant elsewhere)
  set(zsh_folder site-functions)
  if(CMAKE_INSTALL_PREFIX STREQUAL "/usr" OR CMAKE_INSTALL_PREFIX MATCHES "/_CPack_Packages/")
    set(pc_variant system)
    if(EXISTS /etc/debian_version)
      set(zsh_folder vendor-completions)
    endif()
  endif()
]])
install(FILES "${PROJECT_BINARY_DIR}/pkgconfig/\${pc_variant}/zenscope.pc"
        DESTINATION ${pc_directory})
install(FILES ${share}/completion/_zenscope
        DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/\${zsh_folder}")

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/zenscope)
get_target_property(soversion zenscope_shared SOVERSION)
configure_package_config_file(${packaging}/zenscope-config.cmake.in cmake/zenscope-config.cmake
  INSTALL_DESTINATION ${package_directory}
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(cmake/zenscope-config-version.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/cmake/ DESTINATION ${package_directory})
