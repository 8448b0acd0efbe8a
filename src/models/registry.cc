#include "models/registry.h"

#include <fmt/ranges.h>

#include <array>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "models/architectures.h"

namespace cairn {
namespace {

struct Architecture {
  std::string_view name;
  void (*record)(Decoder&);
  bool takes_experts = false;
};

constexpr std::array kArchitectures = {
    Architecture{"gemma3", record_gemma3},
    Architecture{"gemma4", record_gemma4, true},
    Architecture{"llama", record_llama},
    Architecture{"qwen2", record_qwen2},
    Architecture{"qwen3", record_qwen3},
    Architecture{"qwen3moe", record_qwen3moe, true},
    Architecture{"qwen35", record_qwen35},
    Architecture{"qwen35moe", record_qwen35moe, true},
    Architecture{"qwen4exp", record_qwen4exp, true},
};

Program record(const Architecture& architecture, ModelReader& reader, const RopeOverrides& rope) {
  if (!architecture.takes_experts && reader.count("expert_count") > 0) {
    fail(ErrorCode::kUnsupported,
         "mixture-of-experts models of the {} architecture are not supported; use a dense one, or "
         "one of Qwen3, Qwen3.5 or Gemma 4",
         architecture.name);
  }
  Program program;
  Decoder decoder(program, reader, rope);
  architecture.record(decoder);
  decoder.finish();
  return program;
}

}  // namespace

Program load_program(const ModelFile& file, const RopeOverrides& rope) {
  ModelReader reader(file);
  std::vector<std::string_view> known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == reader.architecture()) {
      return record(architecture, reader, rope);
    }
    known.push_back(architecture.name);
  }
  fail(ErrorCode::kUnsupported, "{} has the unknown architecture {:?}; use a model of {}",
       file.path().string(), reader.architecture(), fmt::join(known, ", "));
}

}  // namespace cairn
