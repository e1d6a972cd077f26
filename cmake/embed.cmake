# Writes a C file that holds other files as byte arrays.
# Usage: cmake -DOUTPUT=FILE.c -DINPUTS=A|B|... -P embed.cmake
string(REPLACE "|" ";" inputs "${INPUTS}")
set(arrays "")
set(rows "")
set(index 0)
foreach(input IN LISTS inputs)
  get_filename_component(name "${input}" NAME)
  file(READ "${input}" hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND arrays "static const unsigned char file${index}[] = {${bytes}};\n")
  string(APPEND rows "    {\"${name}\", file${index}, sizeof file${index}},\n")
  math(EXPR index "${index} + 1")
endforeach()
file(WRITE "${OUTPUT}" "#include \"job/scratch.h\"\n${arrays}"
  "const struct jr_embedded_file jr_shim_files[] = {\n${rows}    {0},\n};\n")
