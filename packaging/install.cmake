# Installs PROGRAM with its libraries from the conda environment PREFIX, their licences, the manual
# and the files for shells and supervisors. They are put together in the folder STAGE first.
cmake_minimum_required(VERSION 4.3)
include(${CMAKE_CURRENT_LIST_DIR}/bundle.cmake)

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH source)
set(manual ${STAGE}/share/doc/cairn)
file(REMOVE_RECURSE ${STAGE})

file(COPY ${source}/LICENSE ${source}/README.md ${source}/CONTRIBUTING.md ${source}/SECURITY.md
  ${source}/docs ${source}/deploy DESTINATION ${manual})
file(COPY ${source}/deploy/cairn.service DESTINATION ${STAGE}/lib/systemd/system)

file(WRITE ${manual}/licences/NOTICE
  "Cairn comes with these works of others. The folder of each package's name has its licence, and\n"
  "its conda-forge recipe names its source. Libraries are stripped, and paths inside them into the\n"
  "build environment lead to /usr instead. libggml-blas.so.0 is Cairn's own.\n\n")
bundle_program(PROGRAM ${PROGRAM} BIN ${STAGE}/bin LIB ${STAGE}/lib/cairn
  LICENCES ${manual}/licences WITHOUT "^libggml-blas\\.")
copy_stripped(${NO_BLAS} ${STAGE}/lib/cairn/libggml-blas.so.0)
file(RPATH_SET FILE ${STAGE}/lib/cairn/libggml-blas.so.0 NEW_RPATH "$ORIGIN")
# These are compiled into the program.
foreach(header CLI/CLI.hpp httplib.h hwy/highway.h nlohmann/json.hpp)
  bundle_licence(${PREFIX}/include/${header} ${manual}/licences)
endforeach()

function(add_completions shell path)
  cmake_path(GET path PARENT_PATH folder)
  file(MAKE_DIRECTORY ${STAGE}/share/${folder})
  execute_process(COMMAND ${STAGE}/bin/cairn completions ${shell} OUTPUT_FILE ${STAGE}/share/${path}
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()
add_completions(bash bash-completion/completions/cairn)
add_completions(zsh zsh/site-functions/_cairn)
add_completions(fish fish/vendor_completions.d/cairn.fish)

# One by one, so that existing folders keep their modes and no file takes the builder's umask.
file(GLOB_RECURSE files RELATIVE ${STAGE} ${STAGE}/*)
foreach(path ${files})
  cmake_path(GET path PARENT_PATH folder)
  set(type FILE)
  if(path MATCHES "^bin/|\\.sh$")
    set(type PROGRAM)
  endif()
  file(INSTALL ${STAGE}/${path} DESTINATION ${CMAKE_INSTALL_PREFIX}/${folder} TYPE ${type}
    MESSAGE_NEVER)
endforeach()
file(REMOVE_RECURSE ${STAGE})
