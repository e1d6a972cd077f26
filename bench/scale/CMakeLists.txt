add_executable(tasks EXCLUDE_FROM_ALL tasks.c)
target_link_libraries(tasks PRIVATE core)
