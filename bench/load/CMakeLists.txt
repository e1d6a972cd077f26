add_executable(load EXCLUDE_FROM_ALL main.c client.c steps.c)
target_link_libraries(load PRIVATE core)
