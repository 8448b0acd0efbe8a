// Times steps that verify drafts against plain decode steps, in turn.
//
//   verify_cost MODEL [DEPTH [INSTRUCTION_SET]]

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "cpu/cpu_backend.h"
#include "models/registry.h"

namespace cairn {
namespace {

constexpr std::array<std::size_t, 12> kRows = {1, 2, 3, 4, 6, 8, 10, 12, 16, 24, 32, 48};
constexpr int kRounds = 9;

// Half of the drafts are accepted, so a recurrent state is replayed.
double step_milliseconds(Backend& backend, PagePool& pool, const SequenceState& start,
                         std::size_t rows) {
  const std::vector<Token> tokens(rows, 1);
  const auto certain = std::span(tokens).first(1);
  SequenceState state = start;
  // The fork's first step copies what it shares.
  Step first(pool);
  first.add(state, certain, Logits::kNone);
  backend.run(std::move(first));

  const auto began = std::chrono::steady_clock::now();
  Step step(pool);
  step.add_drafts(state, certain, std::span(tokens).subspan(1));
  backend.verify(step);
  step.accept(state, rows / 2);
  backend.settle(std::move(step));
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began)
      .count();
}

void measure(const std::vector<std::string>& arguments) {
  const ModelFile file(arguments.at(0));
  const Program program = load_program(file);
  const std::size_t depth = arguments.size() > 1 ? std::stoul(arguments[1]) : 256;
  const auto backend = make_cpu_backend(program, {0, arguments.size() > 2 ? arguments[2] : ""});
  PagePool pool{CacheLayout(program.state)};
  SequenceState state;
  while (state.length() < depth) {
    Step step(pool);
    step.add(state, std::vector<Token>(std::min<std::size_t>(512, depth - state.length()), 2),
             Logits::kNone);
    backend->run(std::move(step));
  }
  std::array<std::array<double, kRounds>, kRows.size()> times = {};
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t index = 0; index < kRows.size(); ++index) {
      times[index][round] = step_milliseconds(*backend, pool, state, kRows[index]);
    }
  }
  fmt::print("{}, depth {}, the median of {} rounds\n\n", backend->description(), depth, kRounds);
  fmt::print("| Tokens | ms | Decode steps |\n|---|---|---|\n");
  for (std::size_t index = 0; index < kRows.size(); ++index) {
    std::ranges::sort(times[index]);
    const double median = times[index][kRounds / 2];
    fmt::print("| {} | {:.1f} | {:.2f} |\n", kRows[index], median, median / times[0][kRounds / 2]);
  }
}

}  // namespace
}  // namespace cairn

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: verify_cost MODEL [DEPTH [INSTRUCTION_SET]]\n", stderr);
    return 2;
  }
  try {
    cairn::measure({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
