#include "cpu/kernels/kernels.h"

#include <fmt/ranges.h>
#include <hwy/highway.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"

namespace cairn {

// Highway's own dispatch is one choice for the process. A table for each target lets back ends of
// different instruction sets live side by side.
#define CAIRN_DECLARE_TARGET(TARGET, NAMESPACE) \
  namespace NAMESPACE {                         \
  void add_all_kernels(Kernels& kernels);       \
  }
HWY_VISIT_TARGETS(CAIRN_DECLARE_TARGET)
#undef CAIRN_DECLARE_TARGET

namespace {

std::vector<Kernels> collect_kernels() {
  // Better targets have lower bits.
  std::map<std::int64_t, void (*)(Kernels&)> compiled;
#define CAIRN_LIST_TARGET(TARGET, NAMESPACE) compiled[TARGET] = NAMESPACE::add_all_kernels;
  HWY_VISIT_TARGETS(CAIRN_LIST_TARGET)
#undef CAIRN_LIST_TARGET

  std::vector<Kernels> supported;
  for (const auto& [target, add_all] : compiled) {
    if ((hwy::SupportedTargets() & target) != 0) {
      Kernels& kernels = supported.emplace_back();
      kernels.name = target == HWY_AVX3_DL ? "AVX512" : hwy::TargetName(target);
      add_all(kernels);
    }
  }
  return supported;
}

}  // namespace

const MatmulKernel& Kernels::matmul(ggml_type type) const {
  const auto tuned = std::ranges::find(tuned_matmuls, type, &MatmulKernel::type);
  return tuned == tuned_matmuls.end() ? decoding_matmul : *tuned;
}

const std::vector<Kernels>& supported_kernels() {
  static const std::vector<Kernels> supported = collect_kernels();
  return supported;
}

const Kernels& find_kernels(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Kernels& kernels : supported_kernels()) {
    if (name.empty() || lower_case(name) == lower_case(kernels.name)) {
      return kernels;
    }
    names.push_back(kernels.name);
  }
  fail(ErrorCode::kUnsupported, "instruction set {:?} is not available here; choose from {}", name,
       fmt::join(names, ", "));
}

}  // namespace cairn
