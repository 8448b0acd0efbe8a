#include "prefix/prefix_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <string_view>

namespace cairn {
namespace {

using enum StateRole;
using Tokens = std::vector<Token>;

constexpr std::size_t kRecurrentFloats = 1 << 18;
// A state's bookkeeping is small beside this.
constexpr std::size_t kStateBytes = kRecurrentFloats * sizeof(float) * 101 / 100;

// Each letter stands for a hundred tokens.
Tokens text(std::string_view letters) {
  Tokens tokens;
  for (const char letter : letters) {
    tokens.insert(tokens.end(), 100, letter);
  }
  return tokens;
}

class PrefixCacheTest : public testing::Test {
 protected:
  void room_for(std::size_t states, std::size_t boundaries = 4) {
    cache.emplace(pool.layout(), states * kStateBytes, boundaries, [&](const PrefixEntry& entry) {
      evicted += static_cast<char>(entry.state.tokens().back());
    });
  }
  bool publish(std::string_view letters, StateRole role, const std::shared_ptr<Turn>& turn = {}) {
    return cache->publish("", SequenceState::allocate(pool, text(letters), {}), role, turn);
  }
  // A request whose last message ends one letter before its prompt does.
  std::shared_ptr<Turn> request(std::string_view letters) {
    const Tokens prompt = text(letters);
    return cache->begin_turn("", prompt, cache->find("", prompt).state.length(),
                             prompt.size() - 100);
  }
  // The last letter of each state, in the order that they go.
  std::string eviction_order() {
    evicted.clear();
    while (cache->evict_for(kBoundary)) {
    }
    return evicted;
  }
  PrefixCounters counters() const {
    PrefixCounters all;
    cache->count(all);
    return all;
  }

  PagePool pool{CacheLayout({.kv_layers = {}, .recurrent_floats = {kRecurrentFloats}})};
  std::optional<PrefixCache> cache;
  std::string evicted;
};

TEST_F(PrefixCacheTest, CheckpointsGoFirstThenHintsThenOrdinaryStatesThenBoundaries) {
  room_for(9);
  publish("b", kBoundary);
  publish("o", kOrdinary);
  publish("p", kOrdinary);
  publish("h", kHint);
  publish("c", kCheckpoint);
  EXPECT_EQ(eviction_order(), "chopb");
}

TEST_F(PrefixCacheTest, AStateDisplacesOnlyWhatItsRoleAllows) {
  room_for(1);
  publish("b", kBoundary);
  EXPECT_FALSE(publish("h", kHint));
  EXPECT_TRUE(publish("o", kOrdinary));
  EXPECT_FALSE(publish("c", kCheckpoint));
  EXPECT_TRUE(publish("h", kHint));
  EXPECT_EQ(evicted, "bo");
  EXPECT_EQ(counters().entries, 1);
}

TEST_F(PrefixCacheTest, AHintStaysColdUntilAnotherRequestReusesIt) {
  room_for(9);
  publish("o", kOrdinary);
  const auto turn = request("hikl");
  publish("h", kHint, turn);
  publish("hi", kHint, turn);
  publish("hik", kOrdinary, turn);
  request("hxyz");
  EXPECT_EQ(eviction_order(), "iokh");
}

TEST_F(PrefixCacheTest, PublishingAgainOnlyRaisesARole) {
  room_for(9);
  publish("a", kBoundary);
  publish("b", kCheckpoint);
  publish("c", kOrdinary);
  publish("a", kHint);
  publish("b", kOrdinary);
  EXPECT_EQ(counters().duplicate_publications, 2);
  EXPECT_EQ(eviction_order(), "cba");
}

TEST_F(PrefixCacheTest, ABoundaryTooManyDemotesTheLeastRecent) {
  room_for(9, 2);
  publish("a", kBoundary);
  publish("b", kBoundary);
  publish("ax", kOrdinary);
  request("axyz");
  publish("c", kBoundary);
  publish("o", kOrdinary);
  EXPECT_EQ(counters().boundary_demotions, 1);
  EXPECT_EQ(eviction_order(), "xboac");
}

TEST_F(PrefixCacheTest, AStateThatTwoConversationsReuseIsPromotedButDisplacesNoDeclaredBoundary) {
  room_for(9, 2);
  publish("b", kBoundary);
  for (const std::string shared : {"p", "q"}) {
    publish(shared, kOrdinary);
    request(shared + "xx");
    request(shared + "xxxx");
    EXPECT_EQ(counters().boundary_promotions, shared == "p" ? 0 : 1);
    request(shared + "yy");
  }
  publish("o", kOrdinary);
  EXPECT_EQ(eviction_order(), "pobq");
}

TEST_F(PrefixCacheTest, ABusyConversationDoesNotFlushAQuietOne) {
  room_for(5);
  publish("q", kOrdinary, request("qq"));
  std::string history = "a";
  for (char message = 'b'; message < 'p'; ++message) {
    history += message;
    const auto turn = request(history + "-");
    publish(history, kOrdinary, turn);
    // The client will send the answer back in other words.
    publish(history + "-+", kOrdinary, turn);
  }
  EXPECT_EQ(cache->find("", text("qq")).state.length(), 100);
  EXPECT_EQ(cache->find("", text(history + "z")).state.length(), history.size() * 100);
}

TEST_F(PrefixCacheTest, SmallRequestsDoNotFlushALongState) {
  room_for(5);
  publish("llllllllll", kOrdinary);
  for (const char* small : {"a", "b", "c", "d", "e", "f", "g"}) {
    publish(small, kOrdinary);
  }
  EXPECT_EQ(evicted, "abc");
}

TEST_F(PrefixCacheTest, CheckpointsThinOutWithDistance) {
  room_for(9);
  std::string prompt;
  while (prompt.size() < 32) {
    prompt += 'a';
    publish(prompt, kCheckpoint);
  }
  for (std::size_t letters = 10; letters <= 32; ++letters) {
    const std::size_t kept = cache->find("", text(prompt.substr(0, letters))).state.length();
    EXPECT_LT(letters * 100 - kept, letters > 28 ? 100 : 1000) << letters;
  }
}

TEST_F(PrefixCacheTest, StaleStatesGiveUpHalfOfAFullCacheToNewCheckpointsAndHints) {
  room_for(8);
  for (const char* old : {"llllllllll", "a", "b", "c", "d", "e", "f", "g"}) {
    publish(old, kOrdinary);
  }
  EXPECT_FALSE(publish("n", kCheckpoint));
  for (int count = 0; count < 128; ++count) {
    request("zz");
  }
  EXPECT_TRUE(publish("h", kHint));
  for (const char* fresh : {"n", "no", "nop", "nopq"}) {
    EXPECT_TRUE(publish(fresh, kCheckpoint)) << fresh;
  }
  EXPECT_EQ(evicted, "abcdn");
}

TEST_F(PrefixCacheTest, AnEvictedStateStillExplainsAMiss) {
  room_for(1);
  publish("ab", kOrdinary, request("abcd"));
  publish("z", kOrdinary);
  const Lookup found = cache->find("", text("abcx"));
  EXPECT_EQ(found.state.length(), 0);
  EXPECT_EQ(found.evicted, 200);
  EXPECT_EQ(found.common, 300);
  EXPECT_EQ(found.abandoned, 100);
}

TEST_F(PrefixCacheTest, OldPathsAreForgotten) {
  room_for(1);
  publish("k", kOrdinary);
  for (Token first = 1000; first < 6000; ++first) {
    cache->begin_turn("", Tokens{first, 1}, 0, 0);
  }
  EXPECT_EQ(cache->find("", Tokens{1000, 1}).common, 0);
  EXPECT_EQ(cache->find("", Tokens{5999, 1}).common, 2);
  EXPECT_EQ(cache->find("", text("kk")).state.length(), 100);
}

TEST(PrefixCacheBytes, CountSharedPagesOnce) {
  PagePool pool{CacheLayout({.kv_layers = {{8, 128}}, .recurrent_floats = {}})};
  PrefixCache cache(pool.layout(), PagePool::kUnlimited, 4);
  for (const char* letters : {"aaaaaab", "aaaaaac", "aaa"}) {
    const Tokens tokens = text(letters);
    cache.publish("", SequenceState::allocate(pool, tokens, cache.nearest("", tokens)), kOrdinary);
  }
  PrefixCounters counters;
  cache.count(counters);
  EXPECT_EQ(pool.used_bytes(), 9 * pool.layout().record_bytes());
  EXPECT_NEAR(counters.bytes, pool.used_bytes(), 20000);
}

class PrefixCacheAgainstAList : public testing::TestWithParam<bool> {};

TEST_P(PrefixCacheAgainstAList, FindsTheLongestStateUnderRandomOperations) {
  const bool recurrent = GetParam();
  PagePool pool{CacheLayout({{{1, 8}}, std::vector<std::size_t>(recurrent ? 1 : 0, 16)})};
  std::vector<std::pair<std::string, Tokens>> kept;
  PrefixCache cache(pool.layout(), 30 * pool.layout().sequence_bytes(1), 3,
                    [&](const PrefixEntry& entry) {
                      std::erase_if(kept, [&](const auto& pair) {
                        return pair.first == *entry.node->salt &&
                               std::ranges::equal(pair.second, entry.state.tokens());
                      });
                    });
  std::mt19937 random(3);
  for (int operation = 0; operation < 4000; ++operation) {
    const std::string salt = random() % 4 == 0 ? "salt" : "";
    Tokens tokens(1 + random() % 9);
    std::ranges::generate(tokens, [&] { return random() % 2; });
    std::size_t longest = 0;
    for (const auto& [kept_salt, state] : kept) {
      const std::size_t common = kept_salt == salt ? common_length(state, tokens) : 0;
      longest = std::max(longest, recurrent && common < state.size() ? 0 : common);
    }
    const Lookup found = cache.find(salt, tokens);
    ASSERT_TRUE(std::ranges::equal(found.state.tokens(), std::span(tokens).first(longest)));
    ASSERT_GE(found.common, longest);

    const auto turn = cache.begin_turn(salt, tokens, longest, tokens.size() - 1);
    if (random() % 4 == 0) {
      continue;  // It leaves a path and no state.
    }
    if (random() % 8 == 0) {
      cache.erase_along(salt, tokens);
      std::erase_if(kept, [&](const auto& pair) {
        const auto along = cache.states_along(pair.first, pair.second);
        return along.empty() || along.back().state.length() < pair.second.size();
      });
    } else if (cache.publish(salt, SequenceState::allocate(pool, tokens, {}),
                             static_cast<StateRole>(random() % 4), turn)) {
      kept.emplace_back(salt, tokens);
    }
  }
  while (cache.evict_for(kBoundary)) {
  }
  PrefixCounters counters;
  cache.count(counters);
  EXPECT_GT(counters.evictions, 500);
  EXPECT_EQ(counters.bytes + counters.checkpoint_bytes + pool.used_bytes(), 0);
}

INSTANTIATE_TEST_SUITE_P(DenseAndRecurrent, PrefixCacheAgainstAList, testing::Bool());

}  // namespace
}  // namespace cairn
