need_library(cmocka cmocka.h libcmocka-dev cmocka)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE core cmocka)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
