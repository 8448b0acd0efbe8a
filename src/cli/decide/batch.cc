#include "cli/decide/batch.h"

#include <algorithm>

#include "cli/decide/faults.h"
#include "cli/progress_bar.h"
#include "cli/time_left.h"
#include "engine/request.h"

namespace cairn {
namespace {

constexpr std::size_t kUsualBranches = 64;
// A check that ends sooner needs no bar.
constexpr double kSecondsBeforeBar = 1;

void count_tokens(const Batch& batch, bool starts_state, TokenCounts& counts) {
  counts.in_states += starts_state ? batch.encoded.front().branches.front().trunk : 0;
  for (const EncodedQuestion& question : batch.encoded) {
    for (const Branch& branch : question.branches) {
      const std::size_t suffix = branch.tokens.size() - branch.trunk;
      counts.longest_prompt = std::max(counts.longest_prompt, branch.tokens.size());
      counts.longest_suffix = std::max(counts.longest_suffix, suffix);
      counts.in_suffixes += suffix;
    }
  }
}

// Notes only the first of `rows` that fails, since a long state fails them all.
void find_fault(const DecideInput& input, const DecisionEncoder& encoder,
                const DecideInput::Group& group, std::span<const std::size_t> rows,
                const EncodingLimits& limits, Faults& faults) {
  for (const std::size_t& row : rows) {
    try {
      const Batch alone(input, encoder, group, {&row, 1}, limits);
    } catch (const ContextOverflow& overflow) {
      faults.add(input.line(row),
                 fmt::format("'state' and the question of {:?} make a prompt of {} tokens, over "
                             "the limit of {}; shorten them, or raise --max-tokens",
                             input.row(row).id(), overflow.prompt_tokens(), limits.prompt_tokens));
      return;
    } catch (const Error& error) {
      faults.add(input.line(row), fmt::format("{:?}: {}", input.row(row).id(), error.what()));
      return;
    }
  }
  fail(ErrorCode::kIo, "cannot read back the rows of {}; check TMPDIR", input.path());
}

}  // namespace

Batch::Batch(const DecideInput& input, const DecisionEncoder& encoder,
             const DecideInput::Group& group, std::span<const std::size_t> chosen,
             const EncodingLimits& limits)
    : indices(chosen.begin(), chosen.end()) {
  const TimeLeft clock;
  std::vector<Question> questions;
  for (const std::size_t index : indices) {
    rows.push_back(input.row(index));
    questions.push_back(rows.back().named.question);
  }
  encoded = encoder.encode(input.state(group), questions, limits);
  encode_seconds = clock.seconds_spent();
}

std::size_t batch_rows(std::size_t orders, std::size_t parallel) {
  return std::max<std::size_t>(std::max(kUsualBranches, parallel) / orders, 1);
}

TokenCounts check_prompts(const DecideInput& input, const DecisionEncoder& encoder,
                          std::size_t orders, std::size_t most_tokens) {
  const EncodingLimits limits{.prompt_tokens = most_tokens};
  TokenCounts counts;
  Faults faults(input.path());
  ProgressBar bar;
  const TimeLeft clock;
  std::size_t done = 0;
  for (const DecideInput::Group& group : input.groups()) {
    for (std::span<const std::size_t> left = group.rows; !left.empty();) {
      const auto rows = left.first(std::min(left.size(), batch_rows(orders)));
      try {
        count_tokens(Batch(input, encoder, group, rows, limits), left.size() == group.rows.size(),
                     counts);
      } catch (const Error&) {
        find_fault(input, encoder, group, rows, limits, faults);
      }
      left = left.subspan(rows.size());
      done += rows.size();
      if (clock.seconds_spent() >= kSecondsBeforeBar) {
        bar.count("checking", done, input.size(), "rows");
      }
    }
  }
  faults.report();
  return counts;
}

}  // namespace cairn
