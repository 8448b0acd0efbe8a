#include "gpu_check/speed.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>

#include "oracle/logits.h"

namespace cairn {
namespace {

constexpr std::size_t kMostDecodeSteps = 2 * kPageTokens;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

GpuLimits limits_of(const SpeedPlan& plan) {
  const std::size_t context = plan.depths.back() + std::max(plan.step_rows, 2 * kMostDecodeSteps);
  const std::size_t branches = plan.step_rows / kBranchTokens;
  return {.step_rows = plan.step_rows,
          .outputs = branches,
          .context = context,
          .cache_tokens = std::max(context, plan.depths.front() + (branches + 1) * kPageTokens),
          .sequences = branches};
}

CacheLayout layout_of(const CheckModel& model, CacheType cache, const SpeedPlan& plan) {
  return CacheLayout(model.program.state, cache_of(cache, plan.tail_tokens),
                     limits_of(plan).context);
}

std::size_t free_bytes(const Device& device) {
  return describe_device(device.handle).value_or(device).free_bytes;
}

class Bench {
 public:
  Bench(const CheckModel& model, CacheType cache, const SpeedPlan& plan)
      : plan_(&plan),
        tokens_(random_tokens(limits_of(plan).context, model.program.vocabulary_size)),
        pool_(layout_of(model, cache, plan)) {
    Step step(pool_);
    step.add(seed_, first(2 * kPageTokens), Logits::kNone);
    make_cpu_backend(model.program)->run(std::move(step));
  }

  const CacheLayout& layout() const { return pool_.layout(); }

  void time_prefill(Backend& backend, Speeds& speeds) {
    for (std::size_t rows = kBranchTokens; rows <= plan_->step_rows; rows *= 4) {
      const double seconds = seconds_each([&] {
        SequenceState state;
        Step step(pool_);
        step.add(state, first(rows), Logits::kLast);
        backend.run(std::move(step));
      });
      speeds.prefill_rows = rows;
      speeds.prefill = static_cast<double>(rows) / seconds;
      // The fan-out takes as long again.
      if (!has_time(2 * 4 * seconds)) {
        return;
      }
    }
  }

  void time_fan_out(Backend& backend, Speeds& speeds) {
    speeds.branches = speeds.prefill_rows / kBranchTokens;
    const std::vector<SequenceState> forks(speeds.branches, deep_state(plan_->depths.front()));
    const double seconds = seconds_each([&] {
      Step step(pool_);
      for (std::size_t branch = 0; branch < speeds.branches; ++branch) {
        step.add_branch(forks[branch], first((branch + 1) * kBranchTokens).last(kBranchTokens), {});
      }
      backend.run(std::move(step));
    });
    speeds.branches_a_second = static_cast<double>(speeds.branches) / seconds;
  }

  void time_decode(Backend& backend, Speeds& speeds) {
    for (const std::size_t depth : plan_->depths) {
      if (!speeds.decode.empty()) {
        const std::size_t growth = depth / plan_->depths[speeds.decode.size() - 1];
        if (!has_time(static_cast<double>(growth) / speeds.decode.back())) {
          return;
        }
      }
      SequenceState state = deep_state(depth);
      speeds.decode.push_back(1 / seconds_each([&] {
                                Step step(pool_);
                                step.add(state, first(state.length() + 1).last(1), Logits::kLast);
                                backend.run(std::move(step));
                              }));
    }
  }

 private:
  std::span<const Token> first(std::size_t count) const { return std::span(tokens_).first(count); }

  // Whether a test that takes this long can run twice, with as much again to spare.
  bool has_time(double seconds) const { return clock_.seconds() + 4 * seconds < plan_->seconds; }

  // The first run compiles shaders and sends pages to the device, and does not count.
  double seconds_each(const std::function<void()>& test) const {
    test();
    const Stopwatch watch;
    std::size_t runs = 0;
    while (runs == 0 || (runs < kMostDecodeSteps && watch.seconds() < plan_->sample_seconds)) {
      test();
      ++runs;
    }
    return watch.seconds() / static_cast<double>(runs);
  }

  // Each page is a copy of a real one, which spares reading that many tokens.
  SequenceState deep_state(std::size_t depth) {
    SequenceState state = SequenceState::allocate(pool_, first(depth), {});
    for (const PageKind kind : state.kinds()) {
      for (const PageRef& page : state.pages(kind)) {
        if (page) {
          std::memcpy(page->data(), seed_.pages(kind).back()->data(), layout().page_bytes(kind));
        }
      }
    }
    return state;
  }

  const SpeedPlan* plan_;
  Stopwatch clock_;
  std::vector<Token> tokens_;
  PagePool pool_;
  SequenceState seed_;
};

}  // namespace

DeviceBytes bytes_needed(const CheckModel& model, const Device& device, CacheType cache,
                         const SpeedPlan& plan) {
  return gpu_memory(model.program, layout_of(model, cache, plan), model.wholly_on(device),
                    limits_of(plan))
      .devices.front();
}

Speeds measure_speeds(const CheckModel& model, const Device& device, CacheType cache,
                      const SpeedPlan& plan) {
  Bench bench(model, cache, plan);
  Speeds speeds;
  GpuLimits alone = limits_of(plan);
  alone.sequences = 1;
  alone.cache_tokens = alone.context;
  speeds.reserved =
      gpu_memory(model.program, bench.layout(), model.wholly_on(device), alone).devices.front();
  speeds.planned_bytes = bytes_needed(model, device, cache, plan).total();
  const std::size_t free_before = free_bytes(device);
  const auto backend =
      make_gpu_backend(model.program, bench.layout(), model.wholly_on(device), limits_of(plan));
  bench.time_decode(*backend, speeds);
  bench.time_prefill(*backend, speeds);
  bench.time_fan_out(*backend, speeds);
  speeds.taken_bytes = free_before - std::min(free_before, free_bytes(device));
  return speeds;
}

}  // namespace cairn
