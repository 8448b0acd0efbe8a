// The central test: whatever is done to sequences, a token's logits have the bits of a cold run
// that takes one token at a time on one thread.

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.h"
#include "oracle/logits.h"
#include "prefix/disk/disk_tier.h"
#include "prefix/disk/slot_file.h"
#include "support/generated_model.h"

namespace cairn {
namespace {

constexpr std::size_t kLongest = 420;
constexpr std::size_t kMostSequences = 6;

// Sequences follow scripts that share prefixes, so forks really diverge.
struct Script {
  std::vector<Token> tokens;
  LogitRows cold;
};

class RandomOperations {
 public:
  RandomOperations(const Program& program, const std::string& instruction_set,
                   const CacheSettings& cache)
      : pool_(CacheLayout(program.state, cache)),
        format_{key_, program.vocabulary_size, key_, pool_.layout()},
        disk_({folder_.path(), PagePool::kUnlimited}, key_, pool_.layout()) {
    for (const std::size_t threads : {1U, 2U, 3U}) {
      backends_.push_back(make_cpu_backend(program, {threads, instruction_set}));
    }
    const auto trunk = random_tokens(kLongest, program.vocabulary_size);
    for (const unsigned shared : {0U, 140U, 420U}) {
      auto tokens = random_tokens(kLongest, program.vocabulary_size, shared + 2);
      std::copy_n(trunk.begin(), shared, tokens.begin());
      scripts_.push_back({tokens, run_tokens(*backends_.front(), tokens, 1, cache)});
    }
  }

  void apply_one() {
    std::erase_if(sequences_, [](const auto& state) { return state.length() == kLongest; });
    const std::size_t choice = below(11);
    if (sequences_.empty() || (choice == 0 && sequences_.size() < kMostSequences)) {
      sequences_.emplace_back();
    } else if (choice <= 2) {
      adopt(sequences_[below(sequences_.size())]);
    } else if (choice == 3) {
      cut();
    } else if (choice == 10) {
      save_and_load(sequences_[below(sequences_.size())]);
    } else {
      append(/*commit=*/choice != 4);
      stray();
    }
  }

  std::size_t checked() const { return checked_; }

 private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  // It takes the place of another when there are many.
  void adopt(SequenceState state) {
    if (sequences_.size() == kMostSequences) {
      sequences_[below(kMostSequences)] = std::move(state);
    } else {
      sequences_.push_back(std::move(state));
    }
  }

  void cut() {
    const SequenceState& state = sequences_[below(sequences_.size())];
    const std::size_t length = state.length() - std::min(state.length(), below(160));
    if (state.holds_prefix(pool_.layout(), length)) {
      adopt(state.prefix(pool_.layout(), length));
    }
  }

  // Through the disk tier or a slot file, beside a relative with which it may share pages.
  void save_and_load(SequenceState& state) {
    if (state.length() == 0) {
      return;
    }
    const AllocateState allocate = [&](std::span<const Token> tokens, const auto& relative) {
      spoil_spare_pages();
      return SequenceState::allocate(pool_, tokens, relative);
    };
    const SequenceState& relative = sequences_[below(sequences_.size())];
    if (below(3) > 0) {
      disk_.write("", state);
      disk_.flush();
      const auto read = disk_.read("", state.tokens(), relative, allocate);
      ASSERT_TRUE(read->wait(std::chrono::minutes(1)));
      state = read->take().value();
      return;
    }
    SavedSlot slot{"", {state.tokens().begin(), state.tokens().end()}, {{state}}};
    if (relative.length() > 0 && relative.length() < state.length() &&
        common_length(relative.tokens(), state.tokens()) == relative.length()) {
      slot.states.insert(slot.states.begin(), {relative});
    }
    const Folder folder = Folder::existing(folder_.path());
    write_slot_file(folder, "slot", slot, format_);
    const LoadedSlot loaded = read_slot_file(folder, "slot", format_, allocate);
    ASSERT_EQ(loaded.shortfall, "");
    state = loaded.slot.states.back().state;
  }

  const Script& script_that_continues(const SequenceState& state) {
    while (true) {
      const Script& script = scripts_[below(scripts_.size())];
      if (std::equal(state.tokens().begin(), state.tokens().end(), script.tokens.begin())) {
        return script;
      }
    }
  }

  std::size_t pick_count(std::size_t length) {
    const std::size_t to_page_edge = kPageTokens - length % kPageTokens;
    const std::vector<std::size_t> counts = {1, 1, 2 + below(10), 12 + below(140),
                                             std::max<std::size_t>(to_page_edge + below(3), 2) - 1};
    return std::min(counts[below(counts.size())], kLongest - length);
  }

  // Pages come back from the pool as they were left, here with NaN in every float type.
  void spoil_spare_pages() {
    std::vector<PageRef> pages;
    for (const PageKind kind : pool_.layout().kinds()) {
      for (int count = 0; count < 8 && pool_.layout().page_bytes(kind) > 0; ++count) {
        const PageRef& page = pages.emplace_back(pool_.take_page(kind));
        std::memset(page->data(), 0xff, page->size());
      }
    }
    for (int count = 0; count < 2 && pool_.layout().recurrent_bytes() > 0; ++count) {
      const PageRef& memory = *pages.insert(pages.begin(), pool_.take_recurrent());
      std::memset(memory->data(), 0xff, memory->size());
    }
  }

  // A fork takes tokens of no script and is dropped. Forks that keep to one script write equal
  // rows, which would hide a write to a shared page.
  void stray() {
    SequenceState fork = sequences_[below(sequences_.size())];
    Step step(pool_);
    step.add(fork, std::vector<Token>(3, 1), Logits::kNone);
    backends_.front()->run(std::move(step));
  }

  // All but the first of `count` tokens are drafts, which go wrong at some point or never. Returns
  // how many to accept.
  std::size_t add_drafts(Step& step, SequenceState& state, const Script& script, std::size_t count,
                         std::vector<const std::vector<float>*>& expected) {
    const auto tokens = std::span(script.tokens).subspan(state.length(), count);
    std::vector<Token> drafts(tokens.begin() + 1, tokens.end());
    const std::size_t right = below(count);
    for (Token& draft : std::span(drafts).subspan(right)) {
      draft = draft == 1 ? 2 : 1;
    }
    for (std::size_t row = 0; row < count; ++row) {
      expected.push_back(row <= right ? &script.cold[state.length() + row] : nullptr);
    }
    step.add_drafts(state, tokens.first(1), drafts);
    return right;
  }

  void append(bool commit) {
    spoil_spare_pages();
    Step step(pool_);
    std::vector<const std::vector<float>*> expected;
    std::vector<SequenceState> checkpoints;
    std::vector<std::pair<const SequenceState*, std::size_t>> acceptances;
    std::ranges::shuffle(sequences_, random_);
    for (SequenceState& state : std::span(sequences_).first(1 + below(sequences_.size()))) {
      const Script& script = script_that_continues(state);
      const std::size_t count = pick_count(state.length());
      if (count > 1 && below(3) == 0) {
        acceptances.emplace_back(&state, add_drafts(step, state, script, count, expected));
        continue;
      }
      const auto wanted = static_cast<Logits>(below(3));
      step.add(state, std::span(script.tokens).subspan(state.length(), count), wanted);
      const std::size_t end = state.length() + count;
      for (std::size_t length = state.length(); length < end && below(3) == 0;) {
        length += 1 + below(end - length);
        checkpoints.push_back(step.checkpoint(state, length));
      }
      const std::size_t outputs = step.output_rows().size() - expected.size();
      for (std::size_t position = end - outputs; position < end; ++position) {
        expected.push_back(&script.cold[position]);
      }
    }
    if (!commit) {
      return;
    }
    Backend& backend = *backends_[below(backends_.size())];
    const StepLogits logits = backend.verify(step);
    ASSERT_EQ(logits.size(), expected.size());
    for (std::size_t row = 0; row < logits.size(); ++row) {
      if (expected[row] != nullptr) {
        ASSERT_EQ(std::memcmp(logits[row].data(), expected[row]->data(), logits[row].size_bytes()),
                  0);
        ++checked_;
      }
    }
    for (const auto& [state, accepted] : acceptances) {
      step.accept(*state, accepted);
    }
    backend.settle(std::move(step));
    for (SequenceState& checkpoint : checkpoints) {
      adopt(std::move(checkpoint));
    }
  }

  std::mt19937 random_{7};
  PagePool pool_;
  const TemporaryFolder folder_;
  const std::string key_ = std::string(32, 'k');
  const SlotFormat format_;
  DiskTier disk_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::vector<Script> scripts_;
  std::vector<SequenceState> sequences_;
  std::size_t checked_ = 0;
};

void expect_same_bits(const ModelRecipe& recipe, const CacheSettings& cache, int operation_count) {
  spdlog::set_level(spdlog::level::warn);
  const TemporaryFolder folder;
  write_generated_model(recipe, folder.path() / "model.gguf");
  const ModelFile file(folder.path() / "model.gguf");
  const Program program = load_program(file);
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    RandomOperations operations(program, instruction_set, cache);
    for (int index = 0; index < operation_count; ++index) {
      ASSERT_NO_FATAL_FAILURE(operations.apply_one()) << instruction_set << " operation " << index;
    }
    EXPECT_GT(operations.checked(), 500);
  }
}

class SameBits : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(SameBits, AcrossStepSizesThreadsForksAndBatchMates) {
  const auto& [architecture, tag] = GetParam();
  ModelRecipe recipe = tiny_recipe(architecture);
  recipe.quantization = tag;
  recipe.ffn_width = tag == "Q4_K_M" ? 256 : recipe.ffn_width;
  expect_same_bits(recipe, {}, 120);
}

INSTANTIATE_TEST_SUITE_P(
    Cpu, SameBits,
    testing::Combine(testing::Values("llama", "qwen2", "qwen3", "qwen35", "qwen3moe", "qwen35moe",
                                     "qwen4exp", "gemma3", "gemma4"),
                     testing::Values("F16", "Q4_K_M")),
    [](const auto& test) { return std::get<0>(test.param) + "_" + std::get<1>(test.param); });

ModelRecipe narrow_recipe(const char* architecture) {
  ModelRecipe recipe = tiny_recipe(architecture);
  recipe.width = recipe.ffn_width = 32;
  recipe.heads = 2;
  recipe.kv_heads = 1;
  recipe.head_size = 64;
  recipe.delta_value_heads = 2;
  return recipe;
}

class SameBitsForEachCacheType : public testing::TestWithParam<CacheTypeInfo> {};

TEST_P(SameBitsForEachCacheType, WithAndWithoutATail) {
  ModelRecipe recipe = narrow_recipe("llama");
  recipe.layers = 1;
  const CacheType type = GetParam().type;
  expect_same_bits(recipe, {{{type, type}}}, 60);
  // Tails from a single token to more than a page.
  const std::size_t tail = 1 + static_cast<std::size_t>(type) % 4 * 50;
  expect_same_bits(recipe, {{{type, type}}, tail}, 60);
}

INSTANTIATE_TEST_SUITE_P(Cpu, SameBitsForEachCacheType,
                         testing::ValuesIn(cache_types().begin(), cache_types().end()),
                         [](const auto& test) { return std::string(test.param.name); });

TEST(SameBitsForMixedCaches, OnAHybridModel) {
  using enum CacheType;
  expect_same_bits(narrow_recipe("qwen35"), {{{kF16, kKvarn3}, {kKvarn5, kQ41}}, 256, kBf16}, 120);
  expect_same_bits(narrow_recipe("qwen35"), {{{kQ80, kF32}, {kBf16, kQ30}}, 0, kF16, true}, 120);
}

// A tail of 50 cuts through a block, and a budget of 200 through the pages.
TEST(SameBitsWithSparseAttention, InKvarnAndBlockTypes) {
  using enum CacheType;
  ModelRecipe recipe = narrow_recipe("qwen4exp");
  recipe.expert_width = 32;
  expect_same_bits(recipe, {{{kKvarn4, kKvarn4}}}, 80);
  recipe.selected_tokens = 200;
  recipe.block_tokens = 8;
  expect_same_bits(recipe, {{{kQ40, kQ51}}, 50}, 80);
}

// Its windows are smaller than a page, and two of its layers read the others' cache.
TEST(SameBitsWithWindows, InBlockTypes) {
  using enum CacheType;
  ModelRecipe recipe = tiny_recipe("gemma4");
  recipe.width = recipe.ffn_width = 32;
  recipe.layers = 4;
  expect_same_bits(recipe, {{{kQ40, kQ51}}}, 80);
  expect_same_bits(
      recipe,
      {.layers = {{kKvarn3, kKvarn3}}, .window_types = {{kQ80, kQ30}}, .window_tail_tokens = 7},
      80);
}

// Its keys and values come from one projection, and its heads are the largest that KVarN stores.
TEST(SameBitsWithWindows, InKvarn) {
  using enum CacheType;
  ModelRecipe recipe = tiny_recipe("gemma4-moe");
  recipe.width = recipe.ffn_width = recipe.expert_width = 32;
  recipe.layers = 2;
  recipe.head_size = 512;
  recipe.window = 200;
  expect_same_bits(recipe, {.layers = {{kKvarn4, kKvarn4}}, .window_types = {{kKvarn5, kKvarn2}}},
                   100);
}

// With few KV heads, decoding takes pages in several waves of tasks.
TEST(SameBitsAtDepth, WhenThreadsShareOneHeadsPages) {
  ModelRecipe recipe = tiny_recipe("llama");
  recipe.layers = 1;
  recipe.heads = 48;
  recipe.kv_heads = 1;
  recipe.head_size = 8;
  const TemporaryFolder folder;
  write_generated_model(recipe, folder.path() / "model.gguf");
  const ModelFile file(folder.path() / "model.gguf");
  const Program program = load_program(file);
  const auto tokens = random_tokens(700, recipe.vocabulary_size);
  EXPECT_TRUE(run_tokens(*make_cpu_backend(program, {1, ""}), tokens) ==
              run_tokens(*make_cpu_backend(program, {2, ""}), tokens, 13));
}

}  // namespace
}  // namespace cairn
