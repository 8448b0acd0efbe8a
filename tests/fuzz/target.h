#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cairn::fuzz {

// One parser under test. `run` returns when it accepts an input, and throws Error when it refuses
// one. Anything else is a finding: another exception, a signal, a hang or runaway allocation.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input) = nullptr;
  // Inputs that `run` accepts, from which fuzzing starts.
  std::vector<std::string> (*seeds)() = nullptr;
  // The format's keywords, which mutations insert.
  std::vector<std::string> words = {};
  std::size_t max_bytes = 4096;
  // Optional: one change that knows the format, used beside libFuzzer's changes of bytes.
  std::string (*mutate)(std::string_view input, std::uint32_t seed) = nullptr;
};

std::vector<Target> file_targets();
std::vector<Target> text_targets();

inline std::vector<Target> all_targets() {
  std::vector<Target> targets = file_targets();
  const std::vector<Target> text = text_targets();
  targets.insert(targets.end(), text.begin(), text.end());
  return targets;
}

}  // namespace cairn::fuzz
