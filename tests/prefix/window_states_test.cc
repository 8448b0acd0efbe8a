// States with several page groups, whose windows have dropped their first pages.

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <set>

#include "prefix/disk/disk_tier.h"
#include "prefix/disk/slot_file.h"
#include "prefix/disk/state_key.h"
#include "prefix/made_up_states.h"
#include "prefix/prefix_cache.h"
#include "support/temporary_folder.h"

namespace cairn {
namespace {

using enum CacheType;

class WindowStatesTest : public testing::Test {
 protected:
  WindowStatesTest() { spdlog::set_level(spdlog::level::err); }

  SequenceState state_of(std::size_t length) {
    return made_up_state(pool_, std::span(tokens_).first(length));
  }
  bool is_right(const SequenceState& state) {
    return contents_of(layout_, state) == contents_of(layout_, state_of(state.length()));
  }

  const TemporaryFolder folder_;
  const std::string key_ = std::string(32, 'k');
  // The three groups' pages are of one size, so only their names tell them apart.
  PagePool pool_{CacheLayout({{{1, 32, 200}, {1, 32}, {1, 32, 0, true}}, {}})};
  const CacheLayout& layout_ = pool_.layout();
  const std::vector<Token> tokens_ = counting_tokens(700);
};

TEST_F(WindowStatesTest, TheDiskHoldsOnlyTheWindowsPagesAndGivesThemBack) {
  const DiskOptions options{folder_.path(), PagePool::kUnlimited};
  DiskTier tier(options, key_, layout_);
  tier.write("", state_of(700));
  tier.flush();
  const std::filesystem::directory_iterator pages(folder_ / "states-v1" / "pages");
  EXPECT_EQ(std::distance(begin(pages), end(pages)), 5 + 2 + 5);

  tier.write("", state_of(400));
  tier.flush();
  // Each relative lacks window pages that the other has.
  for (const auto& [length, other] : {std::pair{700U, 400U}, std::pair{400U, 700U}}) {
    const auto read =
        tier.read("", std::span(tokens_).first(length), state_of(other), allocator_of(pool_));
    ASSERT_TRUE(read->wait(std::chrono::minutes(1)));
    EXPECT_TRUE(is_right(read->take().value())) << length;
  }
}

TEST_F(WindowStatesTest, ASlotFileKeepsEachStatesOwnWindow) {
  const SlotFormat format{key_, 383, key_, layout_};
  const Folder folder = Folder::existing(folder_.path());
  write_slot_file(folder, "slot",
                  {"", tokens_, {{state_of(130)}, {state_of(600)}, {state_of(700)}}}, format);
  const LoadedSlot loaded = read_slot_file(folder, "slot", format, allocator_of(pool_));
  ASSERT_EQ(loaded.slot.states.size(), 3);
  for (const SavedState& saved : loaded.slot.states) {
    EXPECT_TRUE(is_right(saved.state)) << saved.state.length();
  }
}

TEST_F(WindowStatesTest, AnEditBehindTheWindowResumesFromACheckpoint) {
  PrefixCache cache(layout_, PagePool::kUnlimited, 1, {});
  cache.publish("", state_of(700), StateRole::kOrdinary);
  const auto find = [&](std::size_t length) {
    return cache.find("", std::span(tokens_).first(length));
  };
  EXPECT_EQ(find(650).state.length(), 650);
  EXPECT_EQ(find(500).state.length(), 0);
  EXPECT_EQ(find(500).evicted, 0);

  cache.publish("", state_of(400), StateRole::kCheckpoint);
  EXPECT_EQ(find(500).state.length(), 400);
  PrefixCounters counters;
  cache.count(counters);
  EXPECT_EQ(counters.checkpoint_bytes, layout_.window_bytes(400));
}

TEST(WindowStateKey, ChangesWithWindowsGroupsAndTheirSettings) {
  const auto key = [](std::vector<KvShape> layers, const CacheSettings& cache = {}) {
    return state_key("model", {}, CacheLayout({std::move(layers), {}}, cache), "");
  };
  const KvShape full{1, 64};
  const KvShape sliding{1, 64, 300};
  const KvShape drafting{1, 64, 0, true};
  const LayerTypes block{kQ40, kQ40};
  const std::vector<std::string> keys = {
      key({full, full}),
      key({sliding, sliding}),
      key({full, sliding}),
      key({sliding, full}),
      key({full, {1, 64, 301}}),
      key({full, sliding}, {.window_types = block}),
      key({full, sliding}, {.window_types = block, .window_tail_tokens = 5}),
      key({full, drafting}),
      key({full, drafting}, {.draft_types = block})};
  EXPECT_EQ(std::set(keys.begin(), keys.end()).size(), keys.size());

  EXPECT_EQ(key({full}, {.window_types = block, .window_tail_tokens = 5, .draft_types = block}),
            key({full}));
  EXPECT_EQ(key({sliding}, {{{kKvarn4, kKvarn4}}, 1024}), key({sliding}));
}

}  // namespace
}  // namespace cairn
