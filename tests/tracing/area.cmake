add_executable(list-accesses tools/list_accesses.c)
target_link_libraries(list-accesses PRIVATE zenscope_static)
