#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "draft/acceptance.h"
#include "draft/draft_options.h"
#include "draft/drafter.h"
#include "draft/profit_controller.h"

namespace cairn {

// One request's part of a Speculator, which alone changes it.
struct DraftTrack {
  struct Lane {
    std::unique_ptr<DraftMemory> memory;
    Guess guess;
  };

  std::vector<Lane> lanes;    // One for each drafter.
  std::vector<Token> drafts;  // For the coming step.
};

// A request that is generating.
struct DraftStream {
  DraftSubject subject;  // Without a memory.
  DraftTrack* track = nullptr;
  std::size_t most = 0;  // The drafts that it could use.
};

double steady_seconds();

// Decides what each step drafts: it asks the drafters, follows how their guesses fare, and lets
// the ProfitController set the depths. Only the engine's thread calls it.
class Speculator {
 public:
  using Clock = std::function<double()>;

  Speculator(const DraftOptions& options, Backend& target, PagePool& pool,
             Clock clock = steady_seconds);

  bool is_enabled() const { return !drafters_.empty(); }
  double now() const { return clock_(); }

  // Sets each track's drafts, of at most `rows` in all. The controller drafts nothing beside prompt
  // rows, since such a step is bound by arithmetic and its time says nothing of decoding.
  void draft(std::span<const DraftStream> streams, std::size_t rows, bool beside_prompts);
  // Call if that step ran.
  void observe(std::size_t drafts, std::size_t accepted, double seconds);
  // Leaves the track empty.
  void leave(const DraftStream& stream);

 private:
  struct Source {
    std::unique_ptr<Drafter> drafter;
    Acceptance acceptance;
    bool has_warned = false;
  };
  // A stream's draft, whose tokens come last if they need a model.
  struct Choice {
    std::optional<std::size_t> source;
    std::vector<Token> tokens;
    std::size_t depth = 0;
  };

  static DraftSubject subject_for(const DraftStream& stream, std::size_t source);
  void catch_up(const DraftStream& stream);
  std::vector<std::vector<Token>> ask(std::size_t source, std::span<const DraftStream> streams,
                                      std::span<const std::size_t> depths);
  std::vector<Choice> choose_sources(std::span<const DraftStream> streams);
  void choose_depths(std::span<const DraftStream> streams, std::size_t rows,
                     std::span<Choice> choices);
  void ask_model(std::span<const DraftStream> streams, std::span<Choice> choices);
  double first_chance(const DraftStream& stream, std::size_t source) const;

  DraftOptions options_;
  Clock clock_;
  std::size_t vocabulary_size_;
  std::vector<Source> drafters_;
  std::optional<std::size_t> model_;  // The drafter that is not free.
  ProfitController controller_;
  std::optional<ProfitController::Outcome> timed_;  // So far, in a step that the controller began.
  std::size_t steps_ = 0;
};

}  // namespace cairn
