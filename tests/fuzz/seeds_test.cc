#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "fuzz/target.h"

namespace cairn::fuzz {
namespace {

// A seed that is refused would leave the fuzzer at the parser's door.
TEST(FuzzTargets, AcceptTheirSeeds) {
  for (const Target& target : all_targets()) {
    const std::vector<std::string> seeds = target.seeds();
    EXPECT_FALSE(seeds.empty()) << target.name;
    for (std::size_t index = 0; index < seeds.size(); ++index) {
      SCOPED_TRACE(fmt::format("{}, seed {}", target.name, index));
      EXPECT_LE(seeds[index].size(), target.max_bytes);
      EXPECT_NO_THROW(target.run(seeds[index]));
    }
  }
}

void accept_or_refuse(const Target& target, const std::filesystem::path& path) {
  std::ostringstream input;
  input << std::ifstream(path, std::ios::binary).rdbuf();
  try {
    target.run(input.str());
  } catch (const Error& error) {
    EXPECT_STRNE(error.what(), "");
  }
}

TEST(FuzzTargets, AcceptOrRefusePastFindings) {
  for (const Target& target : all_targets()) {
    std::error_code no_findings;
    const auto folder = std::filesystem::path(CAIRN_FUZZ_FINDINGS) / target.name;
    for (const auto& file : std::filesystem::directory_iterator(folder, no_findings)) {
      EXPECT_NO_THROW(accept_or_refuse(target, file.path())) << file.path();
    }
  }
}

}  // namespace
}  // namespace cairn::fuzz
