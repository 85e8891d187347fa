# CPack runs this on the staged tree.

# Without these two, CPack would make a package that depends on nothing.
foreach(tool dpkg-shlibdeps file)
  find_program(path_of_${tool} ${tool})
  if(NOT path_of_${tool})
    message(FATAL_ERROR "${tool} is missing; install the packages dpkg-dev and file")
  endif()
endforeach()

file(GLOB_RECURSE pages ${CPACK_TEMPORARY_INSTALL_DIRECTORY}/*.1)
list(FILTER pages INCLUDE REGEX "/man1/[^/]*$")
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)

# The builder's umask must not decide who may read what is installed.
execute_process(COMMAND chmod -R u+w,go=rX ${CPACK_TEMPORARY_INSTALL_DIRECTORY}
                COMMAND_ERROR_IS_FATAL ANY)
