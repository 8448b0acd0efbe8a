#include "kv/page_group.h"

#include <gmock/gmock.h>

#include <random>
#include <vector>

#include "base/error.h"
#include "kv/append_tokens.h"
#include "kv/step.h"

namespace cairn {
namespace {

using enum CacheType;
using testing::ElementsAre;

// Two layers with a window around one without, and then a drafter's.
StateShape shape_with(std::size_t window, bool drafter = false) {
  StateShape shape{{{2, 64, window}, {1, 128}, {2, 64, window}}, {}};
  if (drafter) {
    shape.kv_layers.push_back({1, 64, 0, true});
  }
  return shape;
}

TEST(PageGroups, HoldTheLayersOfOneWindowAndOwner) {
  const CacheLayout layout(shape_with(300, true));
  ASSERT_EQ(layout.groups().size(), 3);
  EXPECT_EQ(layout.own_groups().size(), 2);
  EXPECT_THAT(layout.groups()[0].layers, ElementsAre(1));
  EXPECT_THAT(layout.groups()[1].layers, ElementsAre(0, 2));
  EXPECT_THAT(layout.groups()[2].layers, ElementsAre(3));
  EXPECT_EQ(layout.groups()[1].record_bytes, 2 * 2 * 2 * 64 * kPageTokens * 2);
  EXPECT_FALSE(layout.can_be_cut_anywhere());
  EXPECT_TRUE(CacheLayout(shape_with(0, true)).can_be_cut_anywhere());
}

TEST(PageGroups, AWindowHasItsOwnTypesAndTailAndNoSink) {
  const CacheLayout layout(shape_with(300), {.layers = {{kKvarn4, kKvarn4}},
                                             .tail_tokens = 500,
                                             .window_types = {{kKvarn8, kKvarn6}},
                                             .window_tail_tokens = 0});
  EXPECT_EQ(layout.record_types(0), (LayerTypes{kKvarn8, kKvarn6}));
  EXPECT_EQ(layout.record_types(1), (LayerTypes{kKvarn4, kKvarn4}));
  EXPECT_EQ(layout.group_of(0).tail(), 128);
  EXPECT_EQ(layout.group_of(1).tail(), 512);
  EXPECT_FALSE(layout.group_of(0).has_sink);
  EXPECT_TRUE(layout.group_of(1).has_sink);
}

TEST(PageGroups, ATailThatCoversTheWindowLeavesPlainPages) {
  const CacheLayout layout(shape_with(200), {{{kKvarn4, kKvarn4}}, 129});
  EXPECT_EQ(layout.group_of(0).effective_tail, 200);
  EXPECT_FALSE(layout.group_of(0).seals_pages);
  EXPECT_EQ(layout.window_bytes(5000), CacheLayout(shape_with(200)).window_bytes(5000));
  EXPECT_TRUE(layout.group_of(1).seals_pages);
}

TEST(PageGroups, ADrafterHasItsOwnTypesAndChangesNothingOfTheModels) {
  const CacheSettings settings = {.layers = {{kQ40, kQ40}, {kQ80, kQ80}, {kQ50, kQ50}},
                                  .tail_tokens = 20,
                                  .draft_types = {kKvarn3, kKvarn3}};
  const CacheLayout layout(shape_with(300, true), settings);
  EXPECT_EQ(layout.record_types(3), settings.draft_types);
  EXPECT_EQ(layout.group_of(3).tail(), 128);
  EXPECT_EQ(layout.group_of(1).tail(), 20);
  EXPECT_EQ(layout.group_of(1).tail_type, kBf16);
  EXPECT_FALSE(layout.group_of(1).has_sink);
  EXPECT_EQ(layout.record_bytes(), CacheLayout(shape_with(300), settings).record_bytes());
}

TEST(PageGroups, AWindowLayersMemoryIsTheSameAtTenTimesTheWindowAsAtTwice) {
  for (const CacheType type : {kF16, kQ40, kKvarn4}) {
    PagePool pool(CacheLayout({{{2, 64, 512}}, {}}, {{{type, type}}}));
    SequenceState state;
    std::vector<std::pair<std::size_t, std::size_t>> held;
    while (state.length() < 5120) {
      append(pool, state, 64);
      held.emplace_back(pool.used_bytes(), pool.most_used_bytes());
    }
    EXPECT_EQ(held[1024 / 64 - 1], held.back());
    EXPECT_EQ(pool.layout().peak_bytes(1024, 64), pool.layout().peak_bytes(5120, 64));
  }
}

TEST(PageGroups, TheirSizesAreWhatSequencesAllocate) {
  std::mt19937 random(1);
  for (const CacheType type : {kF16, kQ40, kKvarn3}) {
    for (const std::size_t window : {1U, 50U, 128U, 129U, 300U}) {
      for (const std::size_t most_rows : {2U, 130U, 300U}) {
        PagePool pool(CacheLayout(shape_with(window, true), {.layers = {{type, type}},
                                                             .tail_tokens = random() % 3 * 20,
                                                             .draft_types = {type, type}}));
        const CacheLayout& layout = pool.layout();
        SequenceState state;
        while (state.length() < 900) {
          const std::size_t peak = layout.peak_bytes(state.length(), most_rows);
          append(pool, state, 1 + random() % most_rows);
          ASSERT_EQ(pool.used_bytes(), layout.sequence_bytes(state.length()));
          ASSERT_LE(pool.most_used_bytes(), layout.peak_bytes(state.length(), most_rows));
          ASSERT_LE(peak, layout.peak_bytes(state.length(), most_rows));
        }
      }
    }
  }
}

TEST(PageGroups, AStateIsCutOnlyAsFarBackAsItsWindowsPagesReach) {
  PagePool pool{CacheLayout(shape_with(100))};
  SequenceState state;
  append(pool, state, 226);
  EXPECT_TRUE(state.holds_prefix(pool.layout(), 1));
  append(pool, state, 74);
  // The query at 227 is the first that sees nothing of the first page.
  EXPECT_FALSE(state.holds_prefix(pool.layout(), 226));
  EXPECT_EQ(state.prefix(pool.layout(), 227).bytes(), pool.layout().sequence_bytes(227));
}

TEST(PageGroups, RejectedDraftsDoNotMoveTheWindow) {
  PagePool pool{CacheLayout(shape_with(100))};
  const PageKind kind = pool.layout().group_of(0).records();
  SequenceState state;
  append(pool, state, 220);
  const Buffer* first = state.pages(kind)[0].get();
  Step step(pool);
  step.add_drafts(state, std::vector<Token>(1), std::vector<Token>(50));
  step.accept(state, 5);
  step.commit();
  EXPECT_EQ(state.pages(kind)[0].get(), first);
  EXPECT_EQ(pool.used_bytes(), pool.layout().sequence_bytes(226));
}

TEST(PageGroups, OnlyRecordsWithoutAWindowCountAsSharedForGood) {
  PagePool pool{CacheLayout(shape_with(1000, true), {{{kKvarn4, kKvarn4}}})};
  const CacheLayout& layout = pool.layout();
  SequenceState state;
  append(pool, state, 400);
  SequenceState fork = state;
  append(pool, fork, 200);
  append(pool, state, 200);
  // Of three full pages, the model's first is its sink.
  EXPECT_EQ(fork.record_bytes_shared_with(layout, state),
            2 * layout.group_of(1).record_bytes + 3 * layout.group_of(3).record_bytes);
  EXPECT_EQ(fork.record_bytes_shared_with(layout, {}), 0);
}

TEST(PageGroups, ASideOpensOnlyTheDraftersPages) {
  StateShape shape = shape_with(100, true);
  shape.recurrent_floats = {100};
  PagePool pool{CacheLayout(shape)};
  const CacheLayout& layout = pool.layout();
  SequenceState state;
  append(pool, state, 250);
  const SequenceState checkpoint = state;
  const std::size_t before = pool.used_bytes();
  Step step(pool);
  step.add_side(state, std::vector<Token>(10), {}, Logits::kAll);
  EXPECT_EQ(pool.used_bytes(), before + 2 * layout.group_of(3).record_bytes);
  for (const PageGroup& group : layout.own_groups()) {
    EXPECT_EQ(step.spans()[0].page(group.records(), 1), state.pages(group.records())[1]->data());
    EXPECT_EQ(step.spans()[0].page(group.records(), 2), nullptr);
  }
  step.commit();
  EXPECT_EQ(state.length(), checkpoint.length());
  EXPECT_EQ(pool.used_bytes(), before);
}

}  // namespace
}  // namespace cairn
