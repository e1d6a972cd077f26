# Finds the compiler, the libraries and protoc-c, and names all that is missing in one error.
# Sets `embedded_packages`: the Debian names of those whose code ends up in the program.
set(missing "")
set(missing_packages "")
set(embedded_packages "")

macro(note_missing what packages)
  string(APPEND missing "\n  ${what}")
  string(APPEND missing_packages " ${packages}")
endmacro()

function(stop_if_any_is_missing)
  if(missing)
    message(FATAL_ERROR "To build jaxrun, this system lacks:${missing}\n"
      "Install them, then try again. On Debian and Ubuntu:\n"
      "  sudo apt-get install${missing_packages}\n")
  endif()
endfunction()

# Enabling C outright would end the run here, with the rest unnamed.
set(has_compiler ${CMAKE_C_COMPILER})
if(NOT DEFINED CMAKE_C_COMPILER)
  include(CheckLanguage)
  check_language(C)
  set(has_compiler ${CMAKE_C_COMPILER})
  # The check keeps only the first word of a CC such as "ccache gcc".
  unset(CMAKE_C_COMPILER)
  unset(CMAKE_C_COMPILER CACHE)
endif()
if(has_compiler)
  enable_language(C)
else()
  note_missing("a C compiler that works" "gcc libc6-dev")
endif()

macro(look_for_library target header package)
  find_path(${target}_INCLUDE ${header})
  find_library(${target}_LIBRARY NAMES ${ARGN})
  # Only the compiler knows where this architecture's libraries are.
  if(NOT ${target}_INCLUDE OR (has_compiler AND NOT ${target}_LIBRARY))
    note_missing("${header} and its library" ${package})
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE})
  target_link_libraries(${target} INTERFACE ${${target}_LIBRARY})
endmacro()

# For the tests' libraries.
function(need_library)
  look_for_library(${ARGV})
  stop_if_any_is_missing()
endfunction()

# Archives come first: each shared library adds to every launch, and must exist on every host.
macro(embed_library target header package)
  look_for_library(${ARGV})
  if(${target}_LIBRARY MATCHES "\\.a$")
    list(APPEND embedded_packages ${package})
  elseif(${target}_LIBRARY)
    message(WARNING "There is no static form of ${${target}_LIBRARY}, "
      "so every host that runs this build needs that library.")
  endif()
endmacro()

embed_library(uv uv.h libuv1-dev libuv_a.a libuv.a uv)
embed_library(nghttp2 nghttp2/nghttp2.h libnghttp2-dev libnghttp2.a nghttp2)
embed_library(protobuf_c protobuf-c/protobuf-c.h libprotobuf-c-dev libprotobuf-c.a protobuf-c)
embed_library(zlib zlib.h zlib1g-dev libz.a z)
embed_library(jansson jansson.h libjansson-dev libjansson.a jansson)
embed_library(pcre2 pcre2.h libpcre2-dev libpcre2-8.a pcre2-8)

find_path(bsd_INCLUDE bsd/sys/tree.h)
list(APPEND embedded_packages libbsd-dev)
if(NOT bsd_INCLUDE)
  note_missing(bsd/sys/tree.h libbsd-dev)
endif()

find_program(PROTOC_C protoc-c)
if(NOT PROTOC_C)
  note_missing(protoc-c protobuf-c-compiler)
endif()

stop_if_any_is_missing()
