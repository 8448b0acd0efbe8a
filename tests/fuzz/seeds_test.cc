#include <gtest/gtest.h>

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

}  // namespace
}  // namespace cairn::fuzz
