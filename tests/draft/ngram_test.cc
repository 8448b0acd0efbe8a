#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <random>

#include "draft/asking.h"
#include "draft/ngram/context_drafters.h"
#include "draft/ngram/mod_drafter.h"
#include "draft/ngram/ngram_index.h"

namespace cairn {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Places = std::vector<std::size_t>;
using TrivialModel = std::function<Tokens(const Tokens&, std::size_t most)>;

constexpr std::size_t kContext = 1024;

Tokens last_of(const Tokens& tokens, std::size_t count) {
  return {tokens.end() - static_cast<std::ptrdiff_t>(count), tokens.end()};
}

Tokens counting(Token first, std::size_t count) {
  Tokens tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Tokens operator+(Tokens tokens, const Tokens& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
  return tokens;
}

// The latest first.
Places scan(const Tokens& tokens, const Tokens& run, std::size_t key) {
  Places places;
  for (std::size_t place = tokens.size() - 1; key <= run.size() && place >= key; --place) {
    if (places.size() < NgramIndex::kMostPlaces &&
        std::equal(&tokens[place - key], &tokens[place], &run[run.size() - key])) {
      places.push_back(place);
    }
  }
  return places;
}

Tokens repeat_from(Tokens tokens, std::size_t place, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    tokens.push_back(tokens[place + index]);
  }
  return last_of(tokens, count);
}

// Copies of earlier passages between noise, which grow by a few tokens between proposals.
void expect_like(Drafter& drafter, const TrivialModel& model) {
  std::mt19937 random(7);
  Tokens text = {0};
  while (text.size() < 700) {
    text = text + (random() % 2 == 0 ? repeat_from(text, random() % text.size(), random() % 20)
                                     : Tokens{Token(random() % 9), Token(random() % 30)});
  }
  Asker asker;
  std::size_t drafts = 0;
  std::size_t blanks = 0;
  for (std::size_t length = 1; length < text.size(); length += 1 + random() % 4) {
    const Tokens tokens(text.begin(), text.begin() + static_cast<std::ptrdiff_t>(length));
    const std::size_t most = 1 + random() % 12;
    const Tokens draft = asker.ask(drafter, tokens, most);
    ASSERT_EQ(draft, model(tokens, std::min(most, drafter.most_tokens()))) << "at " << length;
    ++(draft.empty() ? blanks : drafts);
  }
  EXPECT_GT(drafts, 40);
  EXPECT_GT(blanks, 10);
}

TEST(NgramSimple, CopiesFromTheLatestOfEnoughOccurrences) {
  for (const std::size_t hits : {1, 2}) {
    const auto drafter = make_context_drafter(ContextMode::kSimple, {3, 8, hits}, kContext);
    expect_like(*drafter, [&](const Tokens& tokens, std::size_t most) {
      const Places places = scan(tokens, tokens, 3);
      return places.size() < hits ? Tokens() : repeat_from(tokens, places[0], most);
    });
  }
}

TEST(NgramMapK, CopiesFromTheLongestMatchAndLessFromAShortOne) {
  const auto drafter = make_context_drafter(ContextMode::kMapK, {6, 10, 1, 2}, kContext);
  expect_like(*drafter, [](const Tokens& tokens, std::size_t most) {
    std::size_t key = 1;
    while (!scan(tokens, tokens, key + 1).empty()) {
      ++key;
    }
    return key < 2 ? Tokens()
                   : repeat_from(tokens, scan(tokens, tokens, key)[0],
                                 key < 6 ? std::min(key, most) : most);
  });
}

TEST(NgramMapK4v, CopiesOnlyAContinuationThatOutnumbersTheRest) {
  const auto drafter = make_context_drafter(ContextMode::kMapK4v, {3, 6, 1}, kContext);
  expect_like(*drafter, [](const Tokens& tokens, std::size_t most) {
    std::map<Tokens, int> counts;
    int all = 0;
    for (const std::size_t place : scan(tokens, tokens, 3)) {
      if (const Tokens copy = repeat_from(tokens, place, most);
          counts.size() < 4 || counts.contains(copy)) {
        ++counts[copy];
        ++all;
      }
    }
    const auto best =
        std::ranges::find_if(counts, [&](auto& each) { return 3 * each.second >= 2 * all; });
    return best == counts.end() ? Tokens() : best->first;
  });
}

std::optional<Token> usual_after(const Tokens& tokens, const Tokens& run) {
  for (std::size_t key = 4; key > 0; --key) {
    const Places places = scan(tokens, run, key);
    std::map<Token, std::size_t> counts;
    for (const std::size_t place : places) {
      ++counts[tokens[place]];
    }
    for (const std::size_t place : places) {
      if ((key > 2 || places.size() > 1) &&
          100 * counts[tokens[place]] >= (key == 1 ? 66 : 50) * places.size()) {
        return tokens[place];
      }
    }
  }
  return std::nullopt;
}

TEST(NgramCache, FollowsTheUsualTokenAfterTheLongestKey) {
  const auto drafter = make_context_drafter(ContextMode::kCache, {.most_tokens = 8}, kContext);
  expect_like(*drafter, [](const Tokens& tokens, std::size_t most) {
    Tokens draft;
    for (std::optional<Token> next;
         draft.size() < most && (next = usual_after(tokens, tokens + draft));) {
      draft.push_back(*next);
    }
    return draft;
  });
}

TEST(NgramMod, FollowsTheLatestTokensIfTheyLeadFarEnough) {
  const auto drafter = make_mod_drafter({3, 5, 9});
  expect_like(*drafter, [](const Tokens& tokens, std::size_t most) {
    Tokens draft;
    for (Places places; draft.size() < 9 && !(places = scan(tokens, tokens + draft, 3)).empty();) {
      draft.push_back(tokens[places[0]]);
    }
    draft.resize(draft.size() < 5 ? 0 : std::min(most, draft.size()));
    return draft;
  });
}

TEST(NgramMod, DraftsNothingThatEndsTooSoon) {
  const auto drafter = make_mod_drafter({3, 5, 9});
  Asker().leave(*drafter, counting(0, 20));
  EXPECT_THAT(Asker().ask(*drafter, {12, 13, 14}, 2), ElementsAre(15, 16));
  EXPECT_THAT(Asker().ask(*drafter, {13, 14, 15}, 2), IsEmpty());
}

TEST(NgramMod, SharesOnlyWithinASalt) {
  const auto drafter = make_mod_drafter({3, 0, 9});
  Asker{.salt = "a"}.leave(*drafter, counting(0, 20));
  EXPECT_THAT(Asker{.salt = "a"}.ask(*drafter, {1, 2, 3}, 2), ElementsAre(4, 5));
  EXPECT_THAT(Asker{.salt = "b"}.ask(*drafter, {1, 2, 3}, 2), IsEmpty());
  EXPECT_THAT(Asker().ask(*drafter, {1, 2, 3}, 2), IsEmpty());

  Asker apart{.salt = "a", .shares = false};
  const Tokens own = counting(100, 20) + counting(100, 3);
  EXPECT_THAT(apart.ask(*drafter, own, 2), ElementsAre(103, 104));
  apart.leave(*drafter, own);
  EXPECT_THAT(Asker{.salt = "a"}.ask(*drafter, counting(100, 3), 2), IsEmpty());
}

TEST(NgramMapK, FindsAFileAgainFourTokensAfterAnEditAndDeepensFromThere) {
  const auto drafter = make_context_drafter(ContextMode::kMapK, {.short_key = 4}, 1 << 17);
  const Tokens edited = counting(0, 100000) + counting(0, 50) + Tokens{200000};
  Asker asker;
  EXPECT_THAT(asker.ask(*drafter, edited + counting(51, 3), 64), IsEmpty());
  EXPECT_EQ(asker.ask(*drafter, edited + counting(51, 4), 64), counting(55, 4));
  EXPECT_EQ(asker.ask(*drafter, edited + counting(51, 9), 64), counting(60, 9));
  EXPECT_EQ(asker.ask(*drafter, edited + counting(51, 19), 64), counting(70, 48));
}

TEST(NgramIndex, ForgetsWhatIsBeyondItsMemory) {
  const Tokens tokens = counting(0, 3 * kContext);
  NgramIndex index(2, kContext);
  index.extend(tokens);
  for (std::size_t place = 2; place < tokens.size(); ++place) {
    ASSERT_EQ(index.find(tokens, std::span(tokens).subspan(place - 2, 2)),
              place < 2 * kContext ? Places() : Places{place});
  }
}

}  // namespace
}  // namespace cairn
