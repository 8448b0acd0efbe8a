#include "models/registry.h"

#include <fmt/ranges.h>

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "models/architectures.h"

namespace cairn {
namespace {

struct Architecture {
  std::string_view name;
  void (*record)(Decoder&);
};

constexpr std::array kArchitectures = {
    Architecture{"llama", record_llama},
    Architecture{"qwen2", record_qwen2},
    Architecture{"qwen3", record_qwen3},
    Architecture{"qwen35", record_qwen35},
};

}  // namespace

Program load_program(const ModelFile& file, const RopeOverrides& rope) {
  ModelReader reader(file);
  std::vector<std::string_view> known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == reader.architecture()) {
      Decoder decoder(reader, rope);
      architecture.record(decoder);
      return std::move(decoder).finish();
    }
    known.push_back(architecture.name);
  }
  fail(ErrorCode::kUnsupported, "{} has the unknown architecture {:?}; use a model of {}",
       file.path().string(), reader.architecture(), fmt::join(known, ", "));
}

}  // namespace cairn
