// Writes a model with random weights, for the Python tests and the benchmarks.

#include <strings.h>

#include <cstdio>
#include <exception>

#include "base/error.h"
#include "support/generated_model.h"
#include "weights/quantization.h"

namespace cairn {
namespace {

ggml_type weight_type_named(const char* name) {
  for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
    const ggml_type_traits* traits = ggml_get_type_traits(static_cast<ggml_type>(id));
    if (traits->to_float != nullptr && strcasecmp(traits->type_name, name) == 0) {
      return static_cast<ggml_type>(id);
    }
  }
  fail(ErrorCode::kInvalidArgument, "{} is neither a tag such as Q4_K_M nor a type such as MXFP4",
       name);
}

void generate(const char* shape, const char* type_or_tag, const char* path) {
  ModelRecipe recipe = named_recipe(shape);
  if (find_quantization(type_or_tag) != nullptr) {
    recipe.quantization = type_or_tag;
  } else {
    recipe.weight_type = weight_type_named(type_or_tag);
  }
  write_generated_model(recipe, path);
}

}  // namespace
}  // namespace cairn

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: generate_model SHAPE TYPE_OR_TAG OUT.gguf\n", stderr);
    return 2;
  }
  try {
    cairn::generate(argv[1], argv[2], argv[3]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
