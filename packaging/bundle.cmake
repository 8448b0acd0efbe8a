# Copies what a program needs from the conda environment PREFIX into a folder that can be moved.
include_guard()

# Paths inside the libraries are spelt as the environment was when it was installed.
file(REAL_PATH ${PREFIX} bundle_prefix)
file(GLOB bundle_records ${bundle_prefix}/conda-meta/*.json)
file(GLOB CMAKE_OBJDUMP ${bundle_prefix}/bin/*-conda-*-objdump)
file(GLOB bundle_strip ${bundle_prefix}/bin/*-conda-*-strip)

# The C library and NVIDIA's driver must be the system's.
set(bundle_system_libraries "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|cuda)\\.so")

# The record of the conda package that installed `file`.
function(find_record file result)
  file(REAL_PATH ${file} real)
  file(RELATIVE_PATH path ${bundle_prefix} ${real})
  foreach(record_file ${bundle_records})
    file(READ ${record_file} record)
    string(FIND "${record}" "\"${path}\"" found)
    if(NOT found EQUAL -1)
      set(${result} "${record}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "No package owns ${file}")
endfunction()

function(find_licence_texts record result)
  string(JSON name GET "${record}" name)
  file(GLOB texts ${bundle_prefix}/kept-licences/${name}/*)
  string(REGEX MATCHALL "share/licenses/[^\"]+" installed "${record}")
  list(TRANSFORM installed PREPEND ${bundle_prefix}/)
  set(${result} ${texts} ${installed} PARENT_SCOPE)
endfunction()

# Puts the licence of the package that installed `file` into `folder`, and names it in NOTICE.
function(bundle_licence file folder)
  find_record(${file} record)
  foreach(key name version build license)
    string(JSON ${key} GET "${record}" ${key})
  endforeach()
  find_licence_texts("${record}" texts)
  if(NOT texts)
    message(FATAL_ERROR "${bundle_prefix} has no licence for ${name}. Delete that folder and run "
                        "make again.")
  endif()
  if(license MATCHES "^GPL-3.0")
    # GCC's packages bring only their exception. Binutils has the text that it amends.
    find_record(${bundle_strip} binutils)
    find_licence_texts("${binutils}" others)
    list(FILTER others INCLUDE REGEX "/COPYING3$")
    list(APPEND texts ${others})
  endif()
  file(COPY ${texts} DESTINATION ${folder}/${name})
  cmake_path(GET file FILENAME file_name)
  file(APPEND ${folder}/NOTICE
    "${file_name}: conda-forge's ${name} ${version} ${build}, ${license}\n")
endfunction()

# OpenSSL, Kerberos and the Vulkan loader look for settings and plug-ins in the environment. On
# another machine anyone might own that path, so they are sent to /usr, padded to the same length.
function(forget_prefix library)
  string(LENGTH ${bundle_prefix} length)
  math(EXPR padding "${length} - 4")
  string(REPEAT / ${padding} slashes)
  string(REGEX REPLACE "([][.*^$|\\\\])" "\\\\\\1" pattern ${bundle_prefix})
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C sed -i "s|${pattern}|/usr${slashes}|g" ${library}
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(copy_stripped from to)
  execute_process(COMMAND ${bundle_strip} --strip-unneeded -o ${to} ${from}
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# bundle_program(PROGRAM file BIN folder LIB folder LICENCES folder [WITHOUT regex...])
# The libraries that match WITHOUT are left out, with those that only they need.
function(bundle_program)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "PROGRAM;BIN;LIB;LICENCES" WITHOUT)
  cmake_path(GET arg_PROGRAM FILENAME program)
  file(MAKE_DIRECTORY ${arg_BIN} ${arg_LIB})
  copy_stripped(${arg_PROGRAM} ${arg_BIN}/${program})
  file(RELATIVE_PATH to_libraries ${arg_BIN} ${arg_LIB})
  file(RPATH_SET FILE ${arg_BIN}/${program} NEW_RPATH "$ORIGIN/${to_libraries}")

  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${arg_PROGRAM} RESOLVED_DEPENDENCIES_VAR libraries
    PRE_EXCLUDE_REGEXES ${bundle_system_libraries} ${arg_WITHOUT})
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    copy_stripped(${library} ${arg_LIB}/${name})
    forget_prefix(${arg_LIB}/${name})
    bundle_licence(${library} ${arg_LICENCES})
  endforeach()
endfunction()
