add_executable(list-accesses tools/list_accesses.c)
target_link_libraries(list-accesses PRIVATE zenscope_static)
add_executable(list-transfers tools/list_transfers.c)
target_link_libraries(list-transfers PRIVATE zenscope_static)
