# For bench/bench_lbr.py.
add_executable(lbr-reach lbr/tools/reach.c)
target_link_libraries(lbr-reach PRIVATE zs_support_lbr zs_sim)

target_link_options(lbr.bpf PRIVATE LINKER:--wrap=zs_door_perf_open)
