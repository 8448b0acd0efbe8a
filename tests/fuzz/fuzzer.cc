// libFuzzer's entry points. libFuzzer passes over arguments with two dashes, so those are ours:
//   --list            prints the targets' names
//   --target=NAME     chooses one
//   --prepare=FOLDER  writes its seeds and dictionary there, and prints its largest input size

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <span>

#include "base/error.h"
#include "fuzz/target.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t limit);

namespace cairn::fuzz {
namespace {

Target& chosen_target() {
  static Target target;
  return target;
}

std::optional<std::string_view> argument_after(std::span<char*> arguments, std::string_view start) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(start)) {
      return argument.substr(start.size());
    }
  }
  return std::nullopt;
}

void prepare(const Target& target, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder / "corpus");
  std::size_t index = 0;
  for (const std::string& seed : target.seeds()) {
    std::ofstream(folder / "corpus" / fmt::format("seed-{}", index++), std::ios::binary) << seed;
  }
  std::ofstream dictionary(folder / "dictionary");
  for (const std::string& word : target.words) {
    dictionary << '"';
    for (const char byte : word) {
      dictionary << fmt::format("\\x{:02x}", static_cast<std::uint8_t>(byte));
    }
    dictionary << "\"\n";
  }
  fmt::print("{}\n", target.max_bytes);
}

// Returns the exit status, unless fuzzing is to begin.
std::optional<int> follow_arguments(std::span<char*> arguments) {
  const bool lists = argument_after(arguments, "--list").has_value();
  for (const Target& target : all_targets()) {
    if (lists) {
      fmt::print("{}\n", target.name);
    } else if (argument_after(arguments, "--target=") == target.name) {
      chosen_target() = target;
    }
  }
  if (lists) {
    return 0;
  }
  if (chosen_target().run == nullptr) {
    fmt::print(stderr, "give --target=NAME, with a name that --list prints\n");
    return 2;
  }
  if (const auto folder = argument_after(arguments, "--prepare=")) {
    prepare(chosen_target(), *folder);
    return 0;
  }
  return std::nullopt;
}

}  // namespace
}  // namespace cairn::fuzz

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer's own.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  if (const auto status = cairn::fuzz::follow_arguments({*arguments, *arguments + *count})) {
    std::exit(*status);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    cairn::fuzz::chosen_target().run({reinterpret_cast<const char*>(data), size});
  } catch (const cairn::Error&) {
    return 0;  // A refusal is a right answer.
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t limit, unsigned seed) {
  const auto mutate = cairn::fuzz::chosen_target().mutate;
  if (mutate != nullptr && seed % 2 == 0) {
    const std::string changed = mutate({reinterpret_cast<const char*>(data), size}, seed / 2);
    if (!changed.empty() && changed.size() <= limit) {
      std::ranges::copy(changed, data);
      return changed.size();
    }
  }
  return LLVMFuzzerMutate(data, size, limit);
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
