// The controller against simulated machines, on a clock that only the simulation moves.

#include "draft/speculator.h"

#include <gtest/gtest.h>

#include <random>

#include "engine/scheduler_fixture.h"

namespace cairn {
namespace {

struct World {
  double right = 0.8;     // The chance of each drafted token.
  double draft_cost = 0;  // For each level of depth, in plain steps. 0 makes the drafter free.
  std::size_t free_rows = 4;
  double row_cost = 0.2;  // Beyond the free ones.
  std::size_t most = 15;
  std::size_t streams = 1;
  std::size_t unread_pieces = 0;  // Of a prompt. The drafter reads one in a call, in 200 steps.
  std::size_t stalls = 0;         // The next steps with drafts that take 50 times as long.

  double step_time(std::size_t rows) const {
    return 1 + 0.02 * static_cast<double>(rows - 1) +
           row_cost * static_cast<double>(rows - std::min(rows, free_rows));
  }
};

// The truth is always token 0.
class SimulatedDrafter final : public Drafter {
 public:
  SimulatedDrafter(World& world, double& clock) : world_(&world), clock_(&clock) {}

  std::string_view name() const override { return "simulated"; }
  std::size_t most_tokens() const override { return world_->most; }
  bool is_free() const override { return world_->draft_cost == 0; }
  void propose(std::span<Proposal> proposals) override {
    if (world_->unread_pieces > 0) {
      --world_->unread_pieces;
      proposals.front().catches_up = true;
      *clock_ += 200;
      return;
    }
    std::bernoulli_distribution is_right(world_->right);
    std::size_t depth = 0;
    for (Proposal& proposal : proposals) {
      depth = std::max(depth, proposal.most);
      while (proposal.tokens.size() < proposal.most) {
        proposal.tokens.push_back(is_right(random_) ? 0 : 1);
      }
    }
    *clock_ += world_->draft_cost * static_cast<double>(depth);
  }

 private:
  World* world_;
  double* clock_;
  std::mt19937 random_{3};
};

class Simulation {
 public:
  explicit Simulation(const World& start, const DraftOptions& options = {})
      : world(start),
        speculator_(with_drafter(options), backend_, pool_, [this] { return clock_; }),
        tokens_(start.streams, {0}),
        tracks_(start.streams) {}

  // Its speed over `steps` more steps, as a multiple of that without drafts.
  double run(int steps) {
    const double start = clock_;
    std::size_t written = 0;
    for (int index = 0; index < steps; ++index) {
      written += step();
    }
    return static_cast<double>(written) / static_cast<double>(world.streams) *
           world.step_time(world.streams) / (clock_ - start);
  }

  World world;

 private:
  DraftOptions with_drafter(DraftOptions options) {
    options.drafters = {
        [this](Backend&, PagePool&) { return std::make_unique<SimulatedDrafter>(world, clock_); }};
    return options;
  }

  std::size_t step() {
    std::vector<DraftStream> streams(world.streams);
    for (std::size_t index = 0; index < world.streams; ++index) {
      streams[index].subject.tokens = tokens_[index];
      streams[index].track = &tracks_[index];
      streams[index].most = kMostDraftTokens;
    }
    speculator_.draft(streams, kMostDraftTokens, false);
    std::size_t drafts = 0;
    std::size_t accepted = 0;
    for (std::size_t index = 0; index < world.streams; ++index) {
      const std::vector<Token>& drafted = tracks_[index].drafts;
      const auto right = static_cast<std::size_t>(std::ranges::find(drafted, 1) - drafted.begin());
      tokens_[index].resize(tokens_[index].size() + right + 1);
      drafts += drafted.size();
      accepted += right;
    }
    double time = world.step_time(world.streams + drafts) * noise_(random_);
    if (drafts > 0 && world.stalls > 0) {
      --world.stalls;
      time *= 50;
    }
    clock_ += time;
    speculator_.observe(drafts, accepted, time);
    return world.streams + accepted;
  }

  double clock_ = 0;
  std::mt19937 random_{4};
  std::uniform_real_distribution<double> noise_{0.95, 1.05};
  Program program_ = paged_program();
  AlphabetBackend backend_{program_};
  PagePool pool_{CacheLayout(program_.state)};
  Speculator speculator_;
  std::vector<std::vector<Token>> tokens_;
  std::vector<DraftTrack> tracks_;
};

DraftOptions uncontrolled() {
  DraftOptions options;
  options.profit.enabled = false;
  return options;
}

double best_fixed_speed(World world) {
  double best = 1;
  for (const std::size_t most = std::exchange(world.most, 0); ++world.most <= most;) {
    best = std::max(best, Simulation(world, uncontrolled()).run(1500));
  }
  return best;
}

TEST(ProfitController, ComesCloseToTheBestFixedDepth) {
  for (const World& world :
       {World{.right = 0.7, .draft_cost = 0.1}, World{.right = 0.9, .draft_cost = 0.05},
        World{.right = 0.5}, World{.right = 0.98, .free_rows = 8, .row_cost = 0.1, .most = 48},
        World{.right = 0.8, .draft_cost = 0.1, .free_rows = 16, .streams = 4}}) {
    EXPECT_GT(Simulation(world).run(1500), 0.92 * best_fixed_speed(world)) << world.right;
  }
}

TEST(ProfitController, KeepsPlainSpeedWhereDraftsLose) {
  for (const World& world :
       {World{.right = 0, .draft_cost = 0.15}, World{.right = 0},
        World{.right = 0.1, .draft_cost = 0.15}, World{.right = 0.9, .draft_cost = 1.5},
        World{.right = 0.6, .free_rows = 1, .row_cost = 1},
        World{.right = 0.3, .draft_cost = 0.2, .streams = 16}}) {
    EXPECT_LT(Simulation(world, uncontrolled()).run(300), 0.9) << world.right;
    EXPECT_GT(Simulation(world).run(1000), 0.97) << world.right;
  }
}

TEST(ProfitController, DraftsAgainWhenTheDrafterBecomesGood) {
  for (const double draft_cost : {0.0, 0.1}) {
    Simulation simulation({.right = 0, .draft_cost = draft_cost});
    simulation.run(2000);
    simulation.world.right = 0.95;
    simulation.run(60);
    EXPECT_GT(simulation.run(200), 0.85 * best_fixed_speed(simulation.world)) << draft_cost;
  }
}

TEST(ProfitController, DraftsAgainWhenDraftsBecomeCheap) {
  Simulation simulation({.right = 0.7, .free_rows = 1, .row_cost = 1});
  simulation.run(500);
  simulation.world = {.right = 0.7};
  simulation.run(3000);
  EXPECT_GT(simulation.run(500), 0.85 * best_fixed_speed(simulation.world));
}

TEST(ProfitController, TakesNeitherAStallNorReadingAPromptForTheCostOfDrafts) {
  for (const World& world : {World{.stalls = 1}, World{.draft_cost = 0.1, .unread_pieces = 10}}) {
    Simulation simulation(world);
    simulation.run(30);
    EXPECT_GT(simulation.run(100), 0.8 * best_fixed_speed(simulation.world)) << world.stalls;
  }
}

TEST(ProfitController, DraftsDeeperThanItWouldIfShortDraftsAreDiscarded) {
  DraftOptions options;
  options.least_tokens = 8;
  EXPECT_GT(Simulation({.right = 0.8, .row_cost = 0.3}, options).run(500), 1.3);
}

TEST(ProfitController, DraftsBetweenFrequentBaselines) {
  DraftOptions options;
  options.profit.baseline_interval = 3;
  EXPECT_GT(Simulation({}, options).run(500), 1.3);
}

}  // namespace
}  // namespace cairn
