# What builds and runs Cairn. `make` installs it into .env/build.
name: cairn
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx=15.2.0
  - cmake=4.3.3
  - ninja=1.13.2
  # Libraries
  - llama.cpp=9222=cpu*
  - libhwy=1.4.0
  - cpp-httplib=0.43.2
  - libcurl=8.20.0
  - openssl=3
  - zlib=1.3.2
  - zstd=1.5.7
  - nlohmann_json=3.12.0
  - cli11=2.6.2
  - spdlog=1.17.0
  - libutf8proc=2.11.3
  - gtest=1.17.0
