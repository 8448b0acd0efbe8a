# Fails if a file in SOURCE includes a header of a later one of FOLDERS, or, outside the first
# folder, a header of the operating system.
cmake_minimum_required(VERSION 3.28)

set(system_headers
  "(sys|linux|arpa|netinet|mach)/.+"
  "(unistd|fcntl|dirent|poll|spawn|pthread|sched|semaphore|signal|malloc|netdb|termios|dlfcn|pwd)\\.h"
  "csignal")
list(JOIN system_headers "|" system_header)

string(REPLACE "," ";" later "${FOLDERS}")
list(GET later 0 first)
set(faults "")
while(later)
  list(POP_FRONT later folder)
  file(GLOB_RECURSE files RELATIVE ${SOURCE} ${SOURCE}/${folder}/*.cc ${SOURCE}/${folder}/*.h)
  foreach(file ${files})
    file(STRINGS ${SOURCE}/${file} includes REGEX "^ *# *include")
    foreach(line ${includes})
      if(line MATCHES "[\"<]\\.\\./")
        string(APPEND faults "  ${file}: ${line}: name it from the top of src/\n")
      elseif(line MATCHES "[\"<]([a-z]+)/" AND CMAKE_MATCH_1 IN_LIST later)
        string(APPEND faults "  ${file}: ${line}: that folder comes after ${folder}\n")
      elseif(line MATCHES "<(${system_header})>" AND NOT folder STREQUAL first)
        string(APPEND faults "  ${file}: ${line}: system calls belong in ${first}\n")
      endif()
    endforeach()
  endforeach()
endwhile()
if(faults)
  message(FATAL_ERROR "These includes break the order of the folders:\n${faults}")
endif()
