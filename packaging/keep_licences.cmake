# Copies each package's licence into the conda environment PREFIX. Most packages leave theirs only
# in the package cache, which may be cleaned before Cairn is packaged.
cmake_minimum_required(VERSION 4.3)

file(MAKE_DIRECTORY ${PREFIX}/kept-licences)
file(GLOB records ${PREFIX}/conda-meta/*.json)
foreach(record_file ${records})
  file(READ ${record_file} record)
  string(JSON name GET "${record}" name)
  string(JSON unpacked ERROR_VARIABLE absent GET "${record}" extracted_package_dir)
  file(GLOB texts ${unpacked}/info/licenses/*)
  file(COPY ${texts} DESTINATION ${PREFIX}/kept-licences/${name})
endforeach()
