#include "draft/simple_drafter.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "cpu/cpu_backend.h"
#include "draft/asking.h"
#include "models/registry.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

Tokens noise(std::size_t count, unsigned seed = 1) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  std::ranges::generate(tokens, [&] { return static_cast<Token>(random() % 256); });
  return tokens;
}

std::filesystem::path written(const std::string& shape, const std::filesystem::path& path) {
  write_generated_model(named_recipe(shape), path);
  return path;
}

void expect_greedy_tokens(const std::string& shape, CacheType type) {
  const TemporaryFolder folder;
  const ModelFile file(written(shape, folder / "model.gguf"));
  const Program program = load_program(file);
  const auto model = make_cpu_backend(program, {1, ""});
  const CacheSettings cache{.layers = {{type, type}}};
  const auto drafter = make_simple_drafter(*model, {.most_tokens = 16,
                                                    .target_vocabulary = program.vocabulary_size,
                                                    .step_rows = 50,
                                                    .cache = cache});
  PagePool pool(CacheLayout(program.state, cache));
  const auto greedy = [&](Tokens unread, std::size_t count) {
    SequenceState state;
    Tokens tokens;
    while (tokens.size() < count) {
      Step step(pool);
      step.add(state, unread, Logits::kLast);
      const auto logits = model->run(std::move(step))[0];
      unread = {static_cast<Token>(std::ranges::max_element(logits) - logits.begin())};
      tokens.push_back(unread[0]);
    }
    return tokens;
  };
  std::mt19937 random(3);
  std::array<Asker, 2> askers;
  std::array<Tokens, 2> texts = {noise(230), noise(110, 2)};
  for (int round = 0; round < 8; ++round) {
    std::vector<Proposal> proposals;
    proposals.reserve(askers.size());
    for (std::size_t index = 0; index < 2; ++index) {
      proposals.push_back({askers[index].subject(texts[index]), 1 + random() % 16, {}});
    }
    drafter->propose(proposals);
    for (std::size_t index = 0; index < 2; ++index) {
      const Tokens& draft = proposals[index].tokens;
      ASSERT_EQ(draft, greedy(texts[index], proposals[index].most)) << "in round " << round;
      const auto accepted = static_cast<std::ptrdiff_t>(random() % (draft.size() + 1));
      texts[index].insert(texts[index].end(), draft.begin(), draft.begin() + accepted);
      texts[index].push_back(static_cast<Token>(random() % 256));
    }
  }
  EXPECT_GT(texts[0].size(), 2 * kPageTokens);
}

TEST(SimpleDrafter, GivesADenseModelsGreedyTokensAfterAnyRejection) {
  expect_greedy_tokens("tiny-llama", CacheType::kF16);
}

TEST(SimpleDrafter, GivesAHybridModelsWithKvarn) {
  expect_greedy_tokens("tiny-least-hybrid", CacheType::kKvarn4);
}

TEST(SimpleDrafter, GivesAWindowedModels) {
  expect_greedy_tokens("tiny-gemma3", CacheType::kF16);
}

// Recurrent, so that no state can be cut. After token t it gives t + 1, unsure if that is 50.
class CountingModel final : public Backend {
 public:
  static constexpr std::size_t kVocabulary = 300;
  using Backend::Backend;
  std::string description() const override { return "counting"; }

  std::vector<std::size_t> steps;  // The rows of each.

 private:
  std::span<const float> execute(const Step& step) override {
    steps.push_back(step.tokens().size());
    logits_.clear();
    for (const std::size_t row : step.output_rows()) {
      const auto next = static_cast<std::size_t>(step.tokens()[row] + 1) % kVocabulary;
      logits_.resize(logits_.size() + kVocabulary);
      logits_[logits_.size() - kVocabulary + next] = next == 50 ? 1 : 100;
    }
    return logits_;
  }

  std::vector<float> logits_;
};

class SimpleDrafterWork : public testing::Test {
 protected:
  SimpleDrafterWork() {
    program_.vocabulary_size = CountingModel::kVocabulary;
    program_.state = {{{1, 16}}, {64}};
  }

  // The rows that a whole request with one proposal of one token costs.
  std::size_t rows_for(Drafter& drafter, const Tokens& tokens, Asker asker = {}) {
    model_.steps.clear();
    EXPECT_THAT(asker.ask(drafter, tokens, 1), SizeIs(1));
    asker.leave(drafter, tokens);
    return std::accumulate(model_.steps.begin(), model_.steps.end(), std::size_t{0});
  }

  Program program_;
  CountingModel model_{program_};
  SimpleDraftOptions options_{.target_vocabulary = CountingModel::kVocabulary};
};

TEST_F(SimpleDrafterWork, ProposalsShareTheirSteps) {
  const auto drafter = make_simple_drafter(model_, options_);
  std::array<Asker, 2> askers;
  const std::array<Tokens, 2> texts = {Tokens{1, 2, 3}, Tokens{7, 8}};
  std::vector<Proposal> proposals = {{askers[0].subject(texts[0]), 9, {}},
                                     {askers[1].subject(texts[1]), 2, {}}};
  drafter->propose(proposals);
  EXPECT_THAT(proposals[0].tokens, ElementsAre(4, 5, 6));
  EXPECT_THAT(proposals[1].tokens, ElementsAre(9, 10));
  EXPECT_THAT(model_.steps, ElementsAre(5, 2, 2));
}

TEST_F(SimpleDrafterWork, ALongPromptIsReadOverSeveralCalls) {
  const auto drafter = make_simple_drafter(model_, options_);
  Asker asker;
  EXPECT_THAT(asker.ask(*drafter, noise(3000), 1), IsEmpty());
  EXPECT_THAT(asker.ask(*drafter, noise(3000), 1), SizeIs(1));
}

TEST_F(SimpleDrafterWork, ALaterRequestOfTheSameSaltResumes) {
  const auto drafter = make_simple_drafter(model_, options_);
  EXPECT_EQ(rows_for(*drafter, noise(500), {.shares = false}), 500);
  EXPECT_EQ(rows_for(*drafter, noise(500)), 500);
  EXPECT_EQ(rows_for(*drafter, noise(500)), 1);
  EXPECT_EQ(rows_for(*drafter, noise(600)), 100);
  EXPECT_EQ(rows_for(*drafter, noise(500), {.salt = "other"}), 500);
  EXPECT_EQ(rows_for(*drafter, noise(500), {.shares = false}), 500);

  Tokens other_header = noise(500);
  other_header[495] = 299;
  EXPECT_EQ(rows_for(*drafter, other_header), 33);
  for (const Token branch : {298, 299}) {
    Tokens tokens = noise(500);
    tokens[200] = branch;
    EXPECT_EQ(rows_for(*drafter, tokens), branch == 298 ? 500 : 300);
  }
}

TEST_F(SimpleDrafterWork, ShortMemoryEvictsKeptStatesAndThenDraftsNothing) {
  options_.cache_bytes = CacheLayout(program_.state).sequence_bytes(1024);
  const auto drafter = make_simple_drafter(model_, options_);
  EXPECT_EQ(rows_for(*drafter, noise(700, 1)), 700);
  EXPECT_EQ(rows_for(*drafter, noise(700, 2)), 700);
  EXPECT_THAT(Asker().ask(*drafter, noise(1100, 3), 3), IsEmpty());
  EXPECT_EQ(rows_for(*drafter, noise(700, 1)), 700);
}

TEST_F(SimpleDrafterWork, ADraftEndsBeforeAnUnlikelyToken) {
  options_.least_probability = 0.5;
  const auto drafter = make_simple_drafter(model_, options_);
  EXPECT_THAT(Asker().ask(*drafter, {47}, 3), ElementsAre(48, 49));
}

TEST_F(SimpleDrafterWork, PaddingOfEitherVocabularyIsLeftOut) {
  options_.target_vocabulary = 400;
  const auto of_larger = make_simple_drafter(model_, options_);
  EXPECT_THAT(Asker().ask(*of_larger, {399}, 2), ElementsAre(1, 2));
  options_.target_vocabulary = 290;
  const auto of_smaller = make_simple_drafter(model_, options_);
  EXPECT_THAT(Asker().ask(*of_smaller, {288}, 2), ElementsAre(289, 0));
}

}  // namespace
}  // namespace cairn
