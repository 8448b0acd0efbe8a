#include "kv/step.h"

#include <gtest/gtest.h>

#include <vector>

#include "base/error.h"
#include "kv/append_tokens.h"

namespace cairn {
namespace {

CacheLayout hybrid_layout() {
  return CacheLayout({{{2, 32}}, {100}});
}

TEST(Step, TakesMemoryPageByPage) {
  PagePool pool(hybrid_layout());
  SequenceState state;
  for (const std::size_t count : {1U, 127U, 1U, 300U}) {
    append(pool, state, count);
    EXPECT_EQ(pool.used_bytes(), pool.layout().sequence_bytes(state.length()));
  }
  state = {};
  EXPECT_EQ(pool.used_bytes(), 0);
}

TEST(Step, AForkCopiesOnlyTheOpenPageAndTheRecurrentStateOnItsFirstWrite) {
  PagePool pool(hybrid_layout());
  SequenceState parent;
  append(pool, parent, 300);
  const std::size_t before = pool.used_bytes();
  SequenceState child = parent;
  EXPECT_EQ(pool.used_bytes(), before);
  append(pool, child, 1);
  append(pool, parent, 1);
  EXPECT_EQ(pool.used_bytes(), before + pool.layout().sequence_bytes(1));
}

TEST(Step, ASequenceThatDoesNotFitLeavesTheStepAsItWas) {
  PagePool pool(hybrid_layout(), 2 * hybrid_layout().sequence_bytes(1));
  SequenceState small;
  SequenceState large;
  Step step(pool);
  step.add(small, std::vector<Token>(5), Logits::kAll);
  EXPECT_THROW(step.add(large, std::vector<Token>(129), Logits::kLast), Error);
  EXPECT_EQ(pool.used_bytes(), pool.layout().sequence_bytes(5));
  EXPECT_EQ(step.add(large, std::vector<Token>(128), Logits::kLast), 5);
  step.commit();
  EXPECT_EQ(small.length(), 5);
  EXPECT_EQ(large.length(), 128);
}

}  // namespace
}  // namespace cairn
