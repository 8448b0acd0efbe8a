// Writes a drafter with random weights for a model, for the Python tests and the benchmarks.

#include <cstdio>
#include <exception>

#include "base/error.h"
#include "support/generated_drafter.h"
#include "weights/quantization.h"

namespace cairn {
namespace {

void generate(const char* shape, const char* target, const char* tag, const char* path) {
  const Quantization* mix = find_quantization(tag);
  if (mix == nullptr) {
    fail(ErrorCode::kInvalidArgument, "{} is no tag such as Q8_0", tag);
  }
  generated_drafter(shape, ModelFile(target), mix->type).write(path);
}

}  // namespace
}  // namespace cairn

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: generate_drafter SHAPE TARGET.gguf TAG OUT.gguf\n", stderr);
    return 2;
  }
  try {
    cairn::generate(argv[1], argv[2], argv[3], argv[4]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
