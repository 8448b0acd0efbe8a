#include "gpu/random_operations.h"

#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "prefix/disk/disk_tier.h"

namespace cairn {
namespace {

constexpr std::size_t kLongest = 560;
constexpr std::size_t kMostSequences = 6;
constexpr std::size_t kMostDrafts = 5;

// Sequences follow scripts that share prefixes, so forks really diverge.
struct Script {
  std::vector<Token> tokens;
  LogitRows cold;
};

class RandomOperations {
 public:
  RandomOperations(const Program& program, const Placement& placement, const CacheSettings& cache,
                   const GpuLimits& limits)
      : pool_(CacheLayout(program.state, cache)),
        disk_({folder_.path(), PagePool::kUnlimited}, std::string(32, 'k'), pool_.layout()),
        backend_(make_gpu_backend(program, pool_.layout(), placement, limits, one_thread())) {
    const auto cpu = make_cpu_backend(program, one_thread());
    const auto trunk = random_tokens(kLongest, program.vocabulary_size);
    for (const unsigned shared : {0U, 270U, 560U}) {
      auto tokens = random_tokens(kLongest, program.vocabulary_size, shared + 2);
      std::copy_n(trunk.begin(), shared, tokens.begin());
      scripts_.push_back({tokens, run_tokens(*cpu, tokens, kLongest, cache)});
    }
  }

  void apply_one() {
    std::erase_if(sequences_, [](const auto& state) { return state.length() == kLongest; });
    const std::size_t choice = below(12);
    if (sequences_.empty() || choice == 0) {
      adopt({});
    } else if (choice <= 2) {
      adopt(any_sequence());
    } else if (choice == 3) {
      cut(any_sequence());
    } else if (choice == 4) {
      save_and_load(any_sequence());
    } else {
      run_step();
    }
  }

  double worst = 0;
  std::size_t checked = 0;

 private:
  struct Planned {
    std::vector<const std::vector<float>*> expected;  // For each output; null after a wrong draft.
    std::vector<SequenceState> checkpoints;
    std::vector<std::pair<const SequenceState*, std::size_t>> accepted;
  };

  std::size_t below(std::size_t limit) { return random_() % limit; }
  SequenceState& any_sequence() { return sequences_[below(sequences_.size())]; }

  void adopt(SequenceState state) {
    (sequences_.size() < kMostSequences ? sequences_.emplace_back() : any_sequence()) =
        std::move(state);
  }

  // In place, so that the next step rewrites rows of a page that the device has.
  void cut(SequenceState& state) {
    const std::size_t length = state.length() - std::min(state.length(), below(160));
    if (state.holds_prefix(pool_.layout(), length)) {
      state = state.prefix(pool_.layout(), length);
    }
  }

  void save_and_load(SequenceState& state) {
    if (state.length() == 0) {
      return;
    }
    disk_.write("", state);
    disk_.flush();
    const auto read =
        disk_.read("", state.tokens(), any_sequence(), [&](auto tokens, const auto& relative) {
          return SequenceState::allocate(pool_, tokens, relative);
        });
    ASSERT_TRUE(read->wait(std::chrono::minutes(1)));
    state = read->take().value();
  }

  const Script& script_that_continues(const SequenceState& state) {
    while (true) {
      const Script& script = scripts_[below(scripts_.size())];
      if (std::equal(state.tokens().begin(), state.tokens().end(), script.tokens.begin())) {
        return script;
      }
    }
  }

  std::size_t pick_count(std::size_t length, bool is_small) {
    const std::size_t to_page_edge = kPageTokens - length % kPageTokens;
    const std::array<std::size_t, 5> counts = {
        1, 1 + below(3), 2 + below(10), 12 + below(200),
        std::max<std::size_t>(to_page_edge + below(4), 4) - 3};
    return std::min(counts.at(below(is_small ? 2 : counts.size())), kLongest - length);
  }

  void add_span(Step& step, SequenceState& state, bool is_small, Planned& planned) {
    const Script& script = script_that_continues(state);
    const auto rest = std::span(script.tokens).subspan(state.length());
    const auto tokens = rest.first(pick_count(state.length(), is_small));
    std::size_t end = state.length() + tokens.size();
    std::size_t wrong = 0;
    const std::size_t choice = below(5);
    if (choice == 0) {
      step.add_branch(state, tokens, {});
    } else if (choice <= 2 && end + kMostDrafts <= kLongest) {
      const std::size_t right = below(kMostDrafts);
      wrong = below(kMostDrafts - right) + (right == 0 ? 1 : 0);
      const auto kept = rest.subspan(tokens.size(), right);
      std::vector<Token> drafts(kept.begin(), kept.end());
      drafts.resize(right + wrong, 1);
      step.add_drafts(state, tokens, drafts);
      planned.accepted.emplace_back(&state, right);
      end += right;
    } else {
      step.add(state, tokens, static_cast<Logits>(below(3)));
      for (std::size_t length = state.length(); length < end && below(3) == 0;) {
        length += 1 + below(end - length);
        planned.checkpoints.push_back(step.checkpoint(state, length));
      }
    }
    const std::size_t outputs = step.output_rows().size() - planned.expected.size() - wrong;
    for (std::size_t position = end - outputs; position < end; ++position) {
      planned.expected.push_back(&script.cold[position]);
    }
    planned.expected.resize(step.output_rows().size());
  }

  void run_step() {
    Step step(pool_);
    Planned planned;
    std::ranges::shuffle(sequences_, random_);
    const bool is_small = below(2) == 0;
    for (SequenceState& state : std::span(sequences_).first(1 + below(sequences_.size()))) {
      add_span(step, state, is_small, planned);
    }
    const StepLogits logits = backend_->verify(step);
    ASSERT_EQ(logits.size(), planned.expected.size());
    for (std::size_t row = 0; row < logits.size(); ++row) {
      if (const auto* expected = planned.expected[row]) {
        const double found =
            mean_divergence({*expected}, {{logits[row].begin(), logits[row].end()}});
        ASSERT_FALSE(std::isnan(found));
        worst = std::max(worst, found);
        ++checked;
      }
    }
    for (const auto& [state, count] : planned.accepted) {
      step.accept(*state, count);
    }
    backend_->settle(std::move(step));
    for (SequenceState& checkpoint : planned.checkpoints) {
      adopt(std::move(checkpoint));
    }
  }

  std::mt19937 random_{11};
  PagePool pool_;
  const TemporaryFolder folder_;
  DiskTier disk_;
  std::unique_ptr<Backend> backend_;
  std::vector<Script> scripts_;
  std::vector<SequenceState> sequences_;
};

}  // namespace

double worst_of_random_operations(const Program& program, const Placement& placement,
                                  const CacheSettings& cache, GpuLimits limits, int count) {
  spdlog::set_level(spdlog::level::warn);
  limits.drafts = kMostSequences * kMostDrafts;
  limits.context = kLongest;
  RandomOperations operations(program, placement, cache, limits);
  for (int index = 0; index < count && !testing::Test::HasFatalFailure(); ++index) {
    operations.apply_one();
  }
  EXPECT_GT(operations.checked, count);
  return operations.worst;
}

}  // namespace cairn
